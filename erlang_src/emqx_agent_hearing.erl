%% The first bytes of the topics that can matter to the agent, kept where a hook can look without a
%% native call. Until the agent says otherwise, all can.
-module(emqx_agent_hearing).

-export([open/0, close/0, table/0, hear_only/1, may_matter/2]).

-export_type([table/0]).

-define(HEARD, 0).
-define(IGNORED, 1).

%% One entry for each byte.
-opaque table() :: atomics:atomics_ref().

-spec open() -> ok.
open() ->
    persistent_term:put(?MODULE, atomics:new(256, [])).

-spec close() -> ok.
close() ->
    _ = persistent_term:erase(?MODULE),
    ok.

-spec table() -> table().
table() ->
    persistent_term:get(?MODULE).

-spec hear_only([byte()]) -> ok.
hear_only(Initials) ->
    Table = table(),
    lists:foreach(fun(Byte) -> atomics:put(Table, Byte + 1, ?HEARD) end, Initials),
    Others = lists:seq(0, 255) -- Initials,
    lists:foreach(fun(Byte) -> atomics:put(Table, Byte + 1, ?IGNORED) end, Others).

-spec may_matter(table(), Topic :: binary()) -> boolean().
may_matter(Table, <<Initial, _/binary>>) -> atomics:get(Table, Initial + 1) =:= ?HEARD;
may_matter(_Table, <<>>) -> false.
