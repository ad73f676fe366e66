%% What the shell keeps and looks up for the core: tables, streams and providers.
-module(emqx_agent_host_SUITE).

-compile([export_all, nowarn_export_all]).

-include_lib("stdlib/include/assert.hrl").

-import(emqx_agent_test_node, [run/2]).
-import(emqx_agent_test_client, [
    eventually/1, forward/2, rest/3, stream/3
]).

all() -> emqx_agent_test_node:all().

groups() ->
    Everywhere = [
        a_write_applies_all_changes_or_none,
        a_scan_pages_through_a_prefix_in_key_order,
        a_failure_is_described_without_its_data
    ],
    InEmqx = [
        a_restored_backup_is_live,
        a_stream_reads_oldest_first_up_to_the_limit,
        a_last_value_stream_treats_wildcards_in_keys_as_text,
        providers_are_listed_without_their_keys
    ],
    [{stand_in, [], Everywhere}, {emqx, [], Everywhere ++ InEmqx}].

init_per_group(Kind, Config) -> emqx_agent_test_node:start(Kind, Config).

end_per_group(_Kind, Config) -> emqx_agent_test_node:stop(Config).

a_write_applies_all_changes_or_none(Config) ->
    run(Config, fun() ->
        [
            begin
                Write = fun(Condition, Changes) ->
                    emqx_agent_store:write(Table, Condition, Changes)
                end,
                Both = [{<<"w/a">>, <<"1">>}, {<<"w/b">>, <<"2">>}],
                ?assertEqual({error, condition_failed}, Write({<<"w/a">>, <<"0">>}, Both)),
                ?assertEqual({ok, undefined}, emqx_agent_store:read(Table, <<"w/b">>)),
                ?assertMatch({ok, _}, Write({<<"w/a">>, undefined}, Both)),
                ?assertEqual({error, condition_failed}, Write({<<"w/a">>, undefined}, [])),
                ?assertEqual({ok, <<"2">>}, emqx_agent_store:read(Table, <<"w/b">>)),
                ?assertMatch(
                    {ok, _}, Write({<<"w/a">>, <<"1">>}, [{K, undefined} || {K, _} <- Both])
                ),
                ?assertEqual({ok, []}, emqx_agent_store:scan(Table, <<"w/">>, <<>>, 10))
            end
         || Table <- [definitions, state]
        ]
    end).

a_scan_pages_through_a_prefix_in_key_order(Config) ->
    run(Config, fun() ->
        Keys = [<<"r">>, <<"s">>, <<"s/1">>, <<"s/10">>, <<"s/2">>, <<"s/\x{e9}"/utf8>>, <<"t">>],
        [
            begin
                {ok, _} = emqx_agent_store:write(Table, undefined, [{Key, <<>>} || Key <- Keys]),
                [
                    ?assertEqual(
                        {ok,
                            lists:sublist(
                                [{K, <<>>} || <<"s", _/binary>> = K <- Keys, K > After], Limit
                            )},
                        emqx_agent_store:scan(Table, <<"s">>, After, Limit)
                    )
                 || After <- [<<>>, <<"s/11">> | Keys], Limit <- [0, 2, 10]
                ],
                {ok, _} = emqx_agent_store:write(Table, undefined, [{Key, undefined} || Key <- Keys])
            end
         || Table <- [definitions, state]
        ]
    end).

a_failure_is_described_without_its_data(Config) ->
    run(Config, fun() ->
        ?assertEqual(
            <<"EMQX failed with error: badmatch, error, timeout">>,
            emqx_agent_host:describe(error, {badmatch, {error, [timeout, <<"a secret">>]}})
        )
    end).

a_restored_backup_is_live(Config) ->
    run(Config, fun() ->
        forward(<<"saved">>, #{}),
        {ok, #{filename := Backup}} = emqx_mgmt_data_backup:export(#{}),
        Path = [<<"pipelines">>, <<"saved">>],
        {200, Stored} = rest(get, Path, none),
        {200, _} = rest(put, Path, maps:put(<<"active">>, false, emqx_utils_json:decode(Stored))),
        {204, _} = rest(delete, Path, none),
        {ok, #{db_errors := Errors}} = emqx_mgmt_data_backup:import(filename:basename(Backup)),
        ?assertEqual(#{}, Errors),
        eventually(fun() -> element(1, rest(get, Path, none)) =:= 200 end),
        {200, Restored} = rest(get, Path, none),
        ?assertEqual(emqx_utils_json:decode(Stored), emqx_utils_json:decode(Restored))
    end).

a_stream_reads_oldest_first_up_to_the_limit(Config) ->
    run(Config, fun() ->
        ?assertEqual({error, not_found}, emqx_agent_streams:read(<<"log">>, undefined, 0, {1, 1000})),
        {ok, _} = stream(<<"log">>, <<"log/+">>, false),
        Written = [{integer_to_binary(N rem 7), integer_to_binary(N)} || N <- lists:seq(1, 60)],
        [{ok, _} = emqx_agent_streams:write(<<"log">>, Key, Value) || {Key, Value} <- Written],
        ?assertEqual(lists:sublist(Written, 25), records(<<"log">>, undefined, 0, 25)),
        ?assertEqual([R || {<<"3">>, _} = R <- Written], records(<<"log">>, <<"3">>, 0, 100)),
        {ok, All} = emqx_agent_streams:read(<<"log">>, undefined, 0, {100, 1000}),
        From = element(1, lists:nth(51, All)),
        ?assertEqual(lists:nthtail(50, Written), records(<<"log">>, undefined, From, 100)),
        {ok, _} = emqx_agent_streams:delete(<<"log">>, <<"3">>),
        ?assertEqual(
            [R || {K, _} = R <- Written, K =/= <<"3">>], records(<<"log">>, undefined, 0, 100)
        ),
        {ok, _} = emqx_agent_streams:delete(<<"log">>, undefined),
        ?assertEqual([], records(<<"log">>, undefined, 0, 100))
    end).

a_last_value_stream_treats_wildcards_in_keys_as_text(Config) ->
    run(Config, fun() ->
        {ok, _} = stream(<<"values">>, <<"values/#">>, true),
        ?assertEqual({ok, true}, emqx_agent_streams:is_last_value(<<"values">>)),
        Written = [
            {<<"a">>, <<"old">>}, {<<"#">>, <<"1">>}, {<<"+/b">>, <<"2">>}, {<<"a">>, <<"new">>}
        ],
        [{ok, _} = emqx_agent_streams:write(<<"values">>, Key, Value) || {Key, Value} <- Written],
        ?assertEqual(tl(Written), records(<<"values">>, undefined, 0, 10)),
        {ok, _} = emqx_agent_streams:delete(<<"values">>, <<"#">>),
        ?assertEqual(lists:nthtail(2, Written), records(<<"values">>, undefined, 0, 10))
    end).

providers_are_listed_without_their_keys(Config) ->
    run(Config, fun() ->
        Provider = #{
            <<"name">> => <<"main">>, <<"type">> => <<"openai">>, <<"api_key">> => <<"made-up">>
        },
        ok = emqx_ai_completion_config:update_providers_raw({add, Provider}),
        {200, Listed} = rest(get, [<<"providers">>], none),
        ?assertNotEqual(nomatch, string:find(Listed, "\"main\"")),
        ?assertEqual(nomatch, string:find(Listed, "made-up"))
    end).

records(Stream, Key, From, Limit) ->
    {ok, Records} = emqx_agent_streams:read(Stream, Key, From, {Limit, 1000}),
    [{RecordKey, Payload} || {_Time, RecordKey, Payload} <- Records].
