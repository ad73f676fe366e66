%% An MQTT 5 client that gives one answer to every request on a topic. It runs outside the broker,
%% where EMQX's codec is not at hand.
-module(emqx_agent_test_camera).

-export([start_link/3]).

-import(emqx_agent_test_mqtt, [packet/2, sized/1, string/1]).

%% Returns once it has subscribed.
start_link(Port, Topic, Answer) ->
    {ok, Socket} = gen_tcp:connect({127, 0, 0, 1}, Port, [binary, {active, false}]),
    send(Socket, 16#10, [string(<<"MQTT">>), 5, 2, <<0:16>>, 0, string(<<>>)]),
    {16#20, <<_, 0, _/binary>>} = next(Socket, <<>>),
    send(Socket, 16#82, [<<1:16>>, 0, string(Topic), 0]),
    {16#90, <<1:16, 0, 0>>} = next(Socket, <<>>),
    spawn_link(fun() -> serve(Socket, Answer) end).

serve(Socket, Answer) ->
    case next(Socket, <<>>) of
        {16#30, <<Size:16, _Topic:Size/binary, Rest/binary>>} ->
            {Properties, _Payload} = sized(Rest),
            send(Socket, 16#30, [string(response_topic(Properties)), 0, Answer]),
            serve(Socket, Answer);
        closed ->
            ok
    end.

%% Skips the properties that may come before it: format, expiry, content type, correlation data
%% and the user's own.
response_topic(<<16#08, Size:16, Topic:Size/binary, _/binary>>) ->
    Topic;
response_topic(<<16#01, _, Rest/binary>>) ->
    response_topic(Rest);
response_topic(<<16#02, _:32, Rest/binary>>) ->
    response_topic(Rest);
response_topic(<<16#26, K:16, _:K/binary, V:16, _:V/binary, Rest/binary>>) ->
    response_topic(Rest);
response_topic(<<Id, Size:16, _:Size/binary, Rest/binary>>) when Id =:= 16#03; Id =:= 16#09 ->
    response_topic(Rest).

%% The next packet, of which `Start' has arrived, or else `closed'.
next(Socket, Start) ->
    case gen_tcp:recv(Socket, 1) of
        {ok, Byte} ->
            <<Header, Rest/binary>> = SoFar = <<Start/binary, Byte/binary>>,
            case sized(Rest) of
                {Body, <<>>} -> {Header, Body};
                more -> next(Socket, SoFar)
            end;
        {error, _} ->
            closed
    end.

send(Socket, Header, Body) ->
    ok = gen_tcp:send(Socket, packet(Header, Body)).
