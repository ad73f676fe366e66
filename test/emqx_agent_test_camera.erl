%% An MQTT 5 client that gives one answer to every request on a topic. It runs outside the broker,
%% where EMQX's codec is not at hand.
-module(emqx_agent_test_camera).

-export([start_link/3]).

%% Returns once it has subscribed.
start_link(Port, Topic, Answer) ->
    {ok, Socket} = gen_tcp:connect({127, 0, 0, 1}, Port, [binary, {active, false}]),
    send(Socket, 16#10, [string(<<"MQTT">>), 5, 2, <<0:16>>, 0, string(<<>>)]),
    {16#20, <<_, 0, _/binary>>} = packet(Socket),
    send(Socket, 16#82, [<<1:16>>, 0, string(Topic), 0]),
    {16#90, <<1:16, 0, 0>>} = packet(Socket),
    spawn_link(fun() -> serve(Socket, Answer) end).

serve(Socket, Answer) ->
    case packet(Socket) of
        {16#30, <<Size:16, _Topic:Size/binary, Rest/binary>>} ->
            send(Socket, 16#30, [string(response_topic(skip_length(Rest))), 0, Answer]),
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

skip_length(<<1:1, _:7, Rest/binary>>) -> skip_length(Rest);
skip_length(<<_, Rest/binary>>) -> Rest.

packet(Socket) ->
    case gen_tcp:recv(Socket, 1) of
        {ok, <<Header>>} ->
            {ok, Body} = gen_tcp:recv(Socket, read_length(Socket)),
            {Header, Body};
        {error, _} ->
            closed
    end.

read_length(Socket) ->
    case gen_tcp:recv(Socket, 1) of
        {ok, <<0:1, Low:7>>} -> Low;
        {ok, <<1:1, Low:7>>} -> Low + 128 * read_length(Socket)
    end.

send(Socket, Header, Body) ->
    ok = gen_tcp:send(Socket, [Header, write_length(iolist_size(Body)), Body]).

write_length(Size) when Size < 128 -> [Size];
write_length(Size) -> [128 + Size rem 128 | write_length(Size div 128)].

string(Text) -> [<<(byte_size(Text)):16>>, Text].
