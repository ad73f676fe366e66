%% Passes a call of EMQX's plugin API gateway to the core.
-module(emqx_agent_rest).

-export([handle/5]).

-export_type([response/0]).

-type response() :: {ok, Status :: pos_integer(), Headers :: map(), Body :: binary() | map()}.

%% The core answers sooner, unless it stops first.
-define(TIMEOUT, 10000).

-spec handle(emqx_agent_nif:agent() | undefined, atom(), [binary()], map(), map()) -> response().
handle(undefined, _Method, _Path, _Request, _Context) ->
    unavailable();
handle(Agent, Method, Path, #{query_string := Query, headers := Headers, body := Body}, Context) ->
    %% A change may start a run, whose mirrors a rule that was just created should see.
    Method =:= get orelse emqx_agent_listeners:refresh(),
    Request = maps:merge(user(Context), #{
        method => Method,
        %% A segment with a bad escape arrives as an error tuple.
        path => [segment(Segment) || Segment <- Path],
        query => [{Name, Value} || {Name, Values} <- maps:to_list(Query), Value <- values(Values)],
        headers => maps:to_list(Headers),
        body => body(Headers, Body)
    }),
    Tag = make_ref(),
    case emqx_agent_nif:request(Agent, Tag, Request) of
        ok ->
            receive
                %% The gateway's own content-length on a 204 goes out as a zero byte.
                {Tag, 204, _Fields, Content} -> {ok, 204, #{<<"content-length">> => <<"0">>}, Content};
                {Tag, Status, Fields, Content} -> {ok, Status, maps:from_list(Fields), Content}
            after ?TIMEOUT -> unavailable()
            end;
        error ->
            unavailable()
    end.

segment(Segment) when is_binary(Segment) -> Segment;
segment(_Undecodable) -> <<"\x{FFFD}"/utf8>>.

%% A repeated key gives a list, and a key without a value gives `true'.
values(Values) when is_list(Values) -> Values;
values(Value) -> [Value].

%% The gateway decodes JSON and forms, leaves other types as they are, and gives no body as `#{}'.
body(#{<<"content-length">> := <<"0">>}, _Body) ->
    {bytes, <<>>};
body(Headers, _Body) when
    not is_map_key(<<"content-length">>, Headers), not is_map_key(<<"transfer-encoding">>, Headers)
->
    {bytes, <<>>};
body(Headers, Body) when is_binary(Body) ->
    [Type | _] = binary:split(maps:get(<<"content-type">>, Headers, <<>>), <<";">>),
    case string:equal(string:trim(Type), <<"application/json">>, true) of
        true -> {json, Body};
        false -> {bytes, Body}
    end;
body(_Headers, Body) ->
    {json, Body}.

user(Context) ->
    Actor = maps:get(actor, maps:get(auth_meta, Context, #{}), #{}),
    #{
        user => name(maps:get(actor, Actor, <<>>)),
        is_administrator => maps:get(role, Actor, undefined) =:= <<"administrator">>,
        namespace =>
            case maps:get(namespace, Context, global) of
                global -> undefined;
                Namespace -> Namespace
            end
    }.

%% A user of single sign-on is named together with its backend.
name({_Backend, Name}) -> Name;
name(Name) -> Name.

unavailable() ->
    Message = <<"the plugin is starting or stopping">>,
    {ok, 503, #{}, #{code => <<"SERVICE_UNAVAILABLE">>, message => Message}}.
