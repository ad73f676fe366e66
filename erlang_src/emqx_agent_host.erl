%% Answers the agent's requests, each in a process of its own.
-module(emqx_agent_host).

-export([start_link/0, describe/2]).

-spec start_link() -> {ok, pid()}.
start_link() ->
    {ok, proc_lib:spawn_link(fun loop/0)}.

loop() ->
    receive
        {call, Call, Request} ->
            _ = spawn(fun() -> emqx_agent_nif:reply(Call, answer(Request)) end),
            loop()
    after 1000 ->
        %% Lets go of the last requests, which also fails one whose process was killed.
        proc_lib:hibernate(erlang, apply, [fun loop/0, []])
    end.

-spec answer(term()) -> emqx_agent_nif:answer().
answer(Request) ->
    try
        perform(Request)
    catch
        Class:Reason -> {error, describe(Class, Reason)}
    end.

perform({hear_only, Initials}) ->
    {ok, emqx_agent_hearing:hear_only(Initials)};
perform({provider, Name}) ->
    provider(Name);
perform(providers) ->
    {200, Providers} = emqx_ai_completion_api:'/ai/providers'(get, #{}),
    {ok, Providers};
perform(websockets) ->
    {ok, [
        {port(Bind), unicode:characters_to_binary(Path), Type =:= wss}
     || Type <- [ws, wss],
        #{enable := true, bind := Bind, websocket := #{mqtt_path := Path}} <-
            maps:values(emqx:get_config([listeners, Type], #{}))
    ]};
perform({read, Table, Key}) ->
    emqx_agent_store:read(Table, Key);
perform({scan, Table, Prefix, After, Limit}) ->
    emqx_agent_store:scan(Table, Prefix, After, Limit);
perform({write, Table, Condition, Changes}) ->
    emqx_agent_store:write(Table, Condition, Changes);
perform({retained, Filter, Limit}) ->
    {ok, _HasMore, Messages} = emqx_retainer:page_read(Filter, 1, Limit),
    {ok, [{emqx_message:topic(M), emqx_utils_conv:bin(emqx_message:from(M))} || M <- Messages]};
perform({stream_kind, Name}) ->
    emqx_agent_streams:is_last_value(Name);
perform({stream_write, Name, Key, Payload}) ->
    emqx_agent_streams:write(Name, Key, Payload);
perform({stream_read, Name, Key, From, Limit}) ->
    emqx_agent_streams:read(Name, Key, From, Limit);
perform({stream_delete, Name, Key}) ->
    emqx_agent_streams:delete(Name, Key).

port({_Address, Port}) -> Port;
port(Port) -> Port.

%% Read for every request, because EMQX does not announce changes.
provider(Name) ->
    case emqx_ai_completion_config:get_provider(Name) of
        {ok, #{type := Type, base_url := BaseUrl, api_key := Secret} = Provider} ->
            Version = maps:get(anthropic_version, Provider, undefined),
            try iolist_to_binary(emqx_secret:unwrap(Secret)) of
                Key -> {ok, {Type, BaseUrl, Key, Version}}
            catch
                _:_ -> {error, <<"the file that holds the provider's api_key cannot be read">>}
            end;
        not_found ->
            {ok, undefined}
    end.

%% A failure inside EMQX, as text for an operator. It keeps only the atoms of the reason, because
%% the rest may quote a payload or a stored secret.
-spec describe(atom(), term()) -> binary().
describe(Class, Reason) ->
    Names = [atom_to_binary(Name) || Name <- lists:sublist(atoms(Reason), 8)],
    iolist_to_binary(["EMQX failed with ", atom_to_binary(Class), ": " | lists:join(", ", Names)]).

atoms(Atom) when is_atom(Atom) -> [Atom];
atoms(Tuple) when is_tuple(Tuple) -> atoms(tuple_to_list(Tuple));
atoms(Map) when is_map(Map) -> atoms(maps:to_list(Map));
atoms([Head | Tail]) -> atoms(Head) ++ atoms(Tail);
atoms(_Other) -> [].
