%% Tells the agent of connects and disconnects, with the fields that they have in EMQX's rules.
-module(emqx_agent_client_events).

-export([on_connected/3, on_disconnected/4]).

-spec on_connected(ClientInfo :: map(), ConnInfo :: map(), emqx_agent_nif:agent()) -> ok.
on_connected(ClientInfo, ConnInfo, Agent) ->
    tell(Agent, <<"$events/client/connected">>, ClientInfo, ConnInfo, fun() ->
        #{
            event => 'client.connected',
            mountpoint => maps:get(mountpoint, ClientInfo, undefined),
            is_bridge => maps:get(is_bridge, ClientInfo, false),
            keepalive => maps:get(keepalive, ConnInfo, 0),
            clean_start => maps:get(clean_start, ConnInfo, true),
            receive_maximum => maps:get(receive_maximum, ConnInfo, 0),
            expiry_interval => maps:get(expiry_interval, ConnInfo, 0) div 1000,
            conn_props => properties(conn_props, ConnInfo)
        }
    end).

-spec on_disconnected(ClientInfo :: map(), term(), ConnInfo :: map(), emqx_agent_nif:agent()) -> ok.
on_disconnected(ClientInfo, Reason, ConnInfo, Agent) ->
    tell(Agent, <<"$events/client/disconnected">>, ClientInfo, ConnInfo, fun() ->
        #{
            event => 'client.disconnected',
            reason => reason(Reason),
            disconnected_at => maps:get(disconnected_at, ConnInfo, undefined),
            disconn_props => properties(disconn_props, ConnInfo)
        }
    end).

tell(Agent, Topic, ClientInfo, ConnInfo, OwnFields) ->
    case emqx_agent_nif:screen(Agent, Topic, undefined) of
        wanted ->
            Fields = maps:merge(common_fields(ClientInfo, ConnInfo), OwnFields()),
            Client = emqx_agent_client:describe(ClientInfo),
            emqx_agent_nif:client_event(Agent, Topic, Fields, Client);
        _ ->
            ok
    end.

common_fields(ClientInfo, ConnInfo) ->
    #{
        clientid => maps:get(clientid, ClientInfo, undefined),
        username => maps:get(username, ClientInfo, undefined),
        client_attrs => maps:get(client_attrs, ClientInfo, #{}),
        peername => address(maps:get(peername, ConnInfo, undefined)),
        sockname => address(maps:get(sockname, ConnInfo, undefined)),
        proto_name => maps:get(proto_name, ConnInfo, undefined),
        proto_ver => maps:get(proto_ver, ConnInfo, undefined),
        connected_at => maps:get(connected_at, ConnInfo, undefined),
        timestamp => erlang:system_time(millisecond),
        node => node()
    }.

%% Authentication data is a password by another name.
properties(Name, ConnInfo) ->
    Properties = emqx_utils_maps:printable_props(maps:get(Name, ConnInfo, #{})),
    maps:remove('Authentication-Data', Properties).

address(undefined) -> undefined;
address(Address) -> iolist_to_binary(emqx_utils:ntoa(Address)).

reason({shutdown, Reason}) when is_atom(Reason) -> Reason;
reason({Kind, _Detail}) when is_atom(Kind) -> Kind;
reason(Reason) when is_atom(Reason) -> Reason;
reason(_) -> internal_error.
