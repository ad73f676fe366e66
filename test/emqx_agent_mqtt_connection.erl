%% A client's connection to a real EMQX, from inside it. Unlike a client library, it sends several
%% packets in one segment, and reports acknowledgements in the order in which they arrive.
-module(emqx_agent_mqtt_connection).

-export([start_link/1]).

-import(emqx_agent_test_mqtt, [packet/2, sized/1, string/1]).

%% The caller gets `{Pid, Packet}' for each packet. See `emqx_agent_test_client' for the commands.
start_link(#{address := Address, version := Version} = Options) ->
    Owner = self(),
    spawn_link(fun() ->
        {Host, Port} = emqx:get_config([listeners, tcp, default, bind]),
        {ok, Socket} = gen_tcp:connect(Host, Port, [binary, {ip, Address}]),
        ok = gen_tcp:send(Socket, connect(Options)),
        loop(Owner, Socket, Version, <<>>)
    end).

loop(Owner, Socket, Version, Buffer) ->
    receive
        {tcp, Socket, Data} ->
            loop(Owner, Socket, Version, read(Owner, Version, <<Buffer/binary, Data/binary>>));
        {subscribe, Filter} ->
            Body = [<<1:16>>, no_properties(Version), string(Filter), 0],
            ok = gen_tcp:send(Socket, packet(16#82, Body)),
            loop(Owner, Socket, Version, Buffer);
        {publish, Messages} ->
            ok = gen_tcp:send(Socket, [publish(Message, Version) || Message <- Messages]),
            loop(Owner, Socket, Version, Buffer);
        _Closed ->
            ok = gen_tcp:close(Socket),
            Owner ! {self(), closed}
    end.

connect(#{id := Id, username := Username, password := Password, version := Version} = Options) ->
    {WillFlags, Will} =
        case Options of
            #{will := {Topic, Text}} ->
                {16#0C, [no_properties(Version), string(Topic), string(Text)]};
            _ ->
                {0, []}
        end,
    %% MQTT 3 keeps a session unless it is asked for a clean one.
    Flags =
        16#C0 bor WillFlags bor
            (if
                is_map_key(resume, Options) -> 0;
                true -> 2
            end),
    Header = [string(<<"MQTT">>), Version, Flags, <<0:16>>, no_properties(Version)],
    packet(16#10, [Header, string(Id), Will, string(Username), string(Password)]).

publish({PacketId, QoS, Topic, Payload}, Version) ->
    Body = [string(Topic), [<<PacketId:16>> || QoS > 0], no_properties(Version), Payload],
    packet(16#30 bor (QoS bsl 1), Body).

no_properties(Version) -> [0 || Version =:= 5].

read(Owner, Version, <<Type:4, _:4, Rest/binary>> = Buffer) ->
    case sized(Rest) of
        {Body, Next} ->
            Owner ! {self(), decode(Type, Version, Body)},
            read(Owner, Version, Next);
        more ->
            Buffer
    end;
read(_Owner, _Version, <<>>) ->
    <<>>.

decode(2, _, <<_, 0, _/binary>>) ->
    connack;
decode(3, 5, <<N:16, Topic:N/binary, Rest/binary>>) ->
    {publish, Topic, element(2, sized(Rest))};
decode(3, _, <<N:16, Topic:N/binary, Payload/binary>>) ->
    {publish, Topic, Payload};
decode(4, _, <<PacketId:16>>) ->
    {puback, PacketId, 0};
decode(4, _, <<PacketId:16, Code, _/binary>>) ->
    {puback, PacketId, Code};
decode(5, _, <<PacketId:16, _/binary>>) ->
    {pubrec, PacketId};
decode(9, _, Body) ->
    {suback, binary:last(Body)};
decode(14, _, _) ->
    disconnect.
