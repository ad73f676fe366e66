%% A client's connection to the stand-in broker. It runs the hooks in the order that EMQX does.
-module(emqx_agent_stand_in_connection).

-export([start_link/1, info/1]).

-import(emqx_agent_stand_in, [run/2, fold/3]).

%% The caller gets `{Pid, Packet}' for each packet. See `emqx_agent_test_client' for the commands.
start_link(#{id := Id, username := Username, address := Address} = Options) ->
    Owner = self(),
    spawn_link(fun() ->
        ClientInfo = #{
            clientid => Id,
            username => Username,
            peerhost => Address,
            protocol => mqtt,
            listener => 'tcp:default',
            enable_authn => true,
            is_superuser => false
        },
        _ = fold(
            'client.authenticate', [maps:merge(ClientInfo, maps:with([password], Options))], ok
        ),
        put(?MODULE, #{clientinfo => ClientInfo}),
        Owner ! {self(), connack},
        loop(Options#{owner => Owner, info => ClientInfo})
    end).

info(Pid) ->
    case process_info(Pid, dictionary) of
        {dictionary, Dictionary} -> proplists:get_value(?MODULE, Dictionary);
        undefined -> undefined
    end.

loop(State) ->
    receive
        close -> close(State);
        {disconnect, _, _, _} -> close(State);
        Command -> handle(Command, State)
    end,
    loop(State).

handle({subscribe, Filter}, #{id := Id, info := ClientInfo} = State) ->
    {Subscription, Bare} =
        case binary:split(Filter, <<"/">>) of
            [<<"$share">>, Rest] ->
                [Group, Shared] = binary:split(Rest, <<"/">>),
                {{share, Group, Shared}, Shared};
            _ ->
                {Filter, Filter}
        end,
    case is_allowed(ClientInfo, subscribe, Bare) of
        true ->
            true = ets:insert(emqx_suboption, {{Subscription, self()}, #{subid => Id}}),
            run('session.subscribed', [ClientInfo, Subscription, #{}]),
            out({suback, 0}, State);
        false ->
            out({suback, 16#87}, State)
    end;
handle({unsubscribe, [{Subscription, _}]}, _State) ->
    ets:delete(emqx_suboption, {Subscription, self()});
handle({publish, Messages}, State) ->
    lists:foreach(fun(Message) -> publish(Message, State) end, Messages);
handle({puback, PacketId, _, Code}, State) ->
    out({puback, PacketId, Code}, State);
handle({deliver, Message}, #{info := ClientInfo} = State) ->
    #{topic := Topic, payload := Payload} = fold('message.delivered', [ClientInfo], Message),
    out({publish, Topic, Payload}, State).

publish({PacketId, QoS, Topic, Payload}, #{id := Id, info := ClientInfo} = State) ->
    Known = maps:with([username, peerhost, protocol], ClientInfo),
    Headers = Known#{proto_ver => maps:get(version, State), properties => #{}},
    Message = emqx_message:make(Id, QoS, Topic, Payload, #{}, Headers),
    case {is_allowed(ClientInfo, publish, Topic) andalso emqx_broker:publish(Message), QoS} of
        {disconnect, _} ->
            close(State);
        {_, 0} ->
            ok;
        {false, _} ->
            out({puback, PacketId, 16#87}, State);
        {_, 2} ->
            out({pubrec, PacketId}, State);
        {Result, 1} ->
            Default =
                if
                    is_list(Result), Result =/= [] -> 0;
                    true -> 16#10
                end,
            Code = fold('message.puback', [PacketId, Message, Result], Default),
            Code =:= undefined orelse out({puback, PacketId, Code}, State)
    end.

close(#{id := Id, info := ClientInfo} = State) ->
    true = ets:match_delete(emqx_suboption, {{'_', self()}, '_'}),
    [
        emqx_broker:publish(emqx_message:make(Id, 1, Topic, Payload, #{}, #{properties => #{}}))
     || #{will := {Topic, Payload}} <- [State], is_allowed(ClientInfo, publish, Topic)
    ],
    out(closed, State),
    exit(normal).

is_allowed(ClientInfo, Action, <<"$delayed/", Delayed/binary>>) ->
    is_allowed(ClientInfo, Action, lists:last(binary:split(Delayed, <<"/">>)));
is_allowed(ClientInfo, Action, Topic) ->
    Args = [ClientInfo, #{action_type => Action}, Topic],
    maps:get(result, fold('client.authorize', Args, #{result => allow})) =:= allow.

out(Packet, #{owner := Owner}) ->
    Owner ! {self(), Packet}.
