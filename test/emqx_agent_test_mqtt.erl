%% The framing of MQTT packets, for the suites' two small clients.
-module(emqx_agent_test_mqtt).

-export([packet/2, string/1, sized/1]).

packet(Header, Body) -> [Header, varint(iolist_size(Body)), Body].

varint(N) when N < 128 -> [N];
varint(N) -> [128 + N rem 128 | varint(N div 128)].

string(Text) -> <<(byte_size(Text)):16, Text/binary>>.

%% The part that a variable-length size announces and what follows it, or else `more'.
sized(Data) -> sized(Data, 0, 0).

sized(<<1:1, N:7, Rest/binary>>, Shift, Sum) ->
    sized(Rest, Shift + 7, Sum + (N bsl Shift));
sized(<<0:1, N:7, Rest/binary>>, Shift, Sum) when byte_size(Rest) >= Sum + (N bsl Shift) ->
    split_binary(Rest, Sum + (N bsl Shift));
sized(_Incomplete, _Shift, _Sum) ->
    more.
