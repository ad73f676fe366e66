%% What the broker knows about a client, in the form from which the core derives its standing.
%%
%% The facts are kept in the dictionary of the client's connection process, so they end with the
%% connection and outlast a restart or an upgrade of the plugin.
-module(emqx_agent_client).

-export([describe/1, describe/2, current/0]).
-export([note_authenticators/0, forget_authenticators/0]).
-export([before_authenticators/2, after_authenticators/2]).

-define(CHECKED, emqx_agent_checked).
-define(CLIENT, emqx_agent_client).
-define(AUTHENTICATORS, {?MODULE, authenticators}).

%% An authenticator that decides ends the hook chain, so only an unchecked client meets both hooks.
%% Nothing else in EMQX tells a proven username from a claimed one.
-spec before_authenticators(map(), term()) -> ok.
before_authenticators(_Credential, _Result) ->
    _ = put(?CHECKED, true),
    ok.

-spec after_authenticators(map(), term()) -> ok.
after_authenticators(_Credential, _Result) ->
    _ = put(?CHECKED, false),
    ok.

%% Describes the client of the calling connection, and remembers it for `current/0'.
-spec describe(ClientInfo :: map()) -> emqx_agent_nif:client().
describe(ClientInfo) ->
    case get(?CLIENT) of
        {ClientInfo, Client} ->
            Client;
        _ ->
            Client = client(ClientInfo, self(), get(?CHECKED)),
            put(?CLIENT, {ClientInfo, Client}),
            Client
    end.

%% Describes the client of another connection on this node.
-spec describe(ClientId :: binary(), pid()) -> {ok, emqx_agent_nif:client(), map()} | undefined.
describe(ClientId, Pid) ->
    case {emqx_cm:do_get_chan_info(ClientId, Pid), process_info(Pid, dictionary)} of
        {#{clientinfo := ClientInfo}, {dictionary, Dictionary}} ->
            case lists:keyfind(?CLIENT, 1, Dictionary) of
                {_, {ClientInfo, Client}} ->
                    {ok, Client, ClientInfo};
                _ ->
                    Checked = proplists:get_value(?CHECKED, Dictionary),
                    {ok, client(ClientInfo, Pid, Checked), ClientInfo}
            end;
        _ ->
            undefined
    end.

-spec current() -> emqx_agent_nif:client() | undefined.
current() ->
    case get(?CLIENT) of
        {_ClientInfo, Client} -> Client;
        undefined -> undefined
    end.

client(#{enable_authn := false} = ClientInfo, _Pid, _Checked) ->
    client(ClientInfo, false);
client(ClientInfo, Pid, undefined) ->
    client(ClientInfo, was_checked(ClientInfo, Pid));
client(ClientInfo, _Pid, Checked) ->
    client(ClientInfo, Checked).

%% A client that may or may not have been checked gets the benefit of neither its name nor its
%% address.
client(ClientInfo, Checked) ->
    {
        binary_or(<<>>, maps:get(clientid, ClientInfo, undefined)),
        binary_or(undefined, maps:get(username, ClientInfo, undefined)),
        maps:get(is_superuser, ClientInfo, false) =:= true,
        Checked =:= true,
        case Checked of
            unknown -> undefined;
            _ -> tcp_address(ClientInfo)
        end
    }.

binary_or(_Default, Value) when is_binary(Value) -> Value;
binary_or(Default, _Value) -> Default.

tcp_address(#{protocol := mqtt, listener := Listener, peerhost := Address}) ->
    case emqx_listeners:parse_listener_id(Listener) of
        {ok, #{type := Type, name := Name}} when Type =:= tcp; Type =:= ssl ->
            case emqx_config:get_listener_conf(Type, Name, [proxy_protocol], true) of
                false -> Address;
                _ -> undefined
            end;
        _ ->
            undefined
    end;
tcp_address(_ClientInfo) ->
    undefined.

%% Clients connect while the plugin is stopped, and at boot before it starts. For them, notes which
%% chains have an enabled authenticator, and since when that has been so.
-spec note_authenticators() -> ok.
note_authenticators() ->
    IsEnabled = fun(#{enable := Enable}) -> Enable end,
    Checking = maps:from_list([
        {Name, lists:any(IsEnabled, Authenticators)}
     || #{name := Name, authenticators := Authenticators} <- chains()
    ]),
    Since = last_reconfigured(emqx_cluster_rpc:latest_tnx_id(), erlang:system_time(millisecond)),
    persistent_term:put(?AUTHENTICATORS, {Checking, Since}).

%% At boot the plugin may start before authentication does, and until then EMQX admits nobody.
chains() ->
    try emqx_authn_chains:list_chains() of
        {ok, Chains} -> Chains
    catch
        error:badarg -> []
    end.

-spec forget_authenticators() -> ok.
forget_authenticators() ->
    _ = persistent_term:erase(?AUTHENTICATORS),
    ok.

was_checked(#{protocol := mqtt, listener := Listener, clientid := ClientId}, Pid) ->
    {Checking, Since} = persistent_term:get(?AUTHENTICATORS),
    IsChecking = maps:get(Listener, Checking, maps:get('mqtt:global', Checking, false)),
    case IsChecking andalso emqx_cm:do_get_chan_info(ClientId, Pid) of
        false -> false;
        #{conninfo := #{connected_at := At}} when At >= Since -> true;
        _ -> unknown
    end;
was_checked(_GatewayClient, _Pid) ->
    unknown.

%% Walks back through EMQX's log of configuration changes, whose oldest entries are pruned.
last_reconfigured(Id, _Later) when Id < 1 ->
    0;
last_reconfigured(Id, Later) ->
    case emqx_cluster_rpc:query(Id) of
        {atomic, #{mfa := {_, _, Args}, created_at := LocalTime}} ->
            case concerns_authentication(Args) of
                true -> end_of_second(LocalTime);
                false -> last_reconfigured(Id - 1, end_of_second(LocalTime))
            end;
        _ ->
            Later
    end.

concerns_authentication([[Root | _] | _]) ->
    lists:member(Root, [authentication, <<"authentication">>, listeners, <<"listeners">>]);
concerns_authentication(_Args) ->
    false.

end_of_second(LocalTime) ->
    Second = calendar:datetime_to_gregorian_seconds(erlang:localtime_to_universaltime(LocalTime)),
    Epoch = calendar:datetime_to_gregorian_seconds({{1970, 1, 1}, {0, 0, 0}}),
    (Second - Epoch + 1) * 1000.
