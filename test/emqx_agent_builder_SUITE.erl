%% A real model builds a pipeline from a description.
-module(emqx_agent_builder_SUITE).

-compile([export_all, nowarn_export_all]).

-include_lib("stdlib/include/assert.hrl").

-import(emqx_agent_test_demo, [ended/2, rest/3, rest/4]).

all() -> [a_description_becomes_a_draft_that_only_the_user_activates].

suite() -> [{timetrap, {minutes, 20}}].

init_per_suite(Config) -> emqx_agent_test_demo:start("demo_builder_init.py", Config).

end_per_suite(Config) -> emqx_agent_test_demo:stop(Config).

a_description_becomes_a_draft_that_only_the_user_activates(Config) ->
    ask(Config, <<
        "Build a pipeline with the id crate-check. It starts on $evt/conveyor/+/box/done, whose "
        "payload has box_id and conveyor_id. A model asks the camera for a photo on "
        "box/shot/<box_id>, raises an alert on box/alert/<box_id> if any apple is bad, and approves "
        "or rejects the box with a reason. Then record the verdict in the table "
        "apple_box_inspections, and publish it on box/status/<box_id>. Ask me nothing."
    >>),
    #{<<"trigger">> := #{<<"topic">> := Topic}, <<"steps">> := Steps} =
        rest(Config, get, "/pipelines/crate-check"),
    Filter = re:replace(Topic, "{\\w+}", "+", [global, {return, binary}]),
    ?assertEqual(<<"$evt/conveyor/+/box/done">>, Filter),
    ForModel = [Tool || #{<<"type">> := <<"llm_loop">>, <<"tools">> := All} <- Steps, Tool <- All],
    ?assertEqual([], [<<"message__request">>, <<"message__publish">>] -- types(ForModel)),
    Called = [Tool || #{<<"tool">> := Tool} <- Steps],
    ?assertEqual([], [<<"postgresql__query">>, <<"message__publish">>] -- types(Called)),

    ask(Config, <<"Now activate it.">>),
    ?assertMatch(#{<<"active">> := false}, rest(Config, get, "/pipelines/crate-check")).

ask(Config, Message) ->
    Run = rest(Config, post, "/pipelines/pipeline-builder/trigger", #{event => #{message => Message}}),
    ?assertMatch(
        #{
            <<"status">> := <<"completed">>,
            <<"context">> := #{<<"build_result">> := #{<<"summary">> := <<_, _/binary>>}}
        },
        maps:with([<<"status">>, <<"reason">>, <<"context">>], ended(Config, Run))
    ).

types(Tools) -> [hd(binary:split(Tool, <<"@">>)) || Tool <- Tools].
