%% The walk through a topic index finds what reading all of it would.
-module(emqx_agent_routes_SUITE).

-compile([export_all, nowarn_export_all]).

-include_lib("stdlib/include/assert.hrl").

all() -> [the_walk_agrees_with_a_full_scan].

init_per_suite(Config) -> emqx_agent_test_node:start(stand_in, Config).

end_per_suite(Config) -> emqx_agent_test_node:stop(Config).

the_walk_agrees_with_a_full_scan(_Config) ->
    rand:seed(exsss, 1),
    Index = ets:new(emqx_mq_registry_index, [named_table, ordered_set]),
    lists:foreach(
        fun(Round) ->
            Filters = [filter() || _ <- lists:seq(1, Round rem 12)],
            true = ets:delete_all_objects(Index),
            true = ets:insert(Index, [{{key(F), {Id}}, []} || F <- Filters, Id <- [1, <<"id">>]]),
            ?assertEqual(
                mirrored(lists:usort(lists:map(fun emqx_topic:join/1, Filters))),
                mirrored(lists:sort(emqx_agent_routes:observers()))
            )
        end,
        lists:seq(1, 2000)
    ).

mirrored(Filters) ->
    lists:filter(fun emqx_agent_routes:is_mirrored/1, Filters).

filter() ->
    Roots = [
        '+', <<>>, <<"$a">>, <<"$cap">>, <<"$cap!">>, <<"$evt">>, <<"$pipe">>, <<"$sess">>, <<"z">>
    ],
    [pick(Roots) | pick([[], ['#'], [<<"a">>], ['+', <<"b">>], [<<>>]])].

pick(Choices) ->
    lists:nth(rand:uniform(length(Choices)), Choices).

%% As EMQX indexes it: by its levels if it has a wildcard.
key(Levels) ->
    case lists:any(fun erlang:is_atom/1, Levels) of
        true -> Levels;
        false -> emqx_topic:join(Levels)
    end.
