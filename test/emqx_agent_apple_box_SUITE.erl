%% A real model inspects boxes. The photos are those of the demo's page.
-module(emqx_agent_apple_box_SUITE).

-compile([export_all, nowarn_export_all]).

-include_lib("stdlib/include/assert.hrl").

-import(emqx_agent_test_demo, [ended/2, rest/4]).

all() -> [a_good_box_is_approved, a_bad_box_is_rejected_with_an_alert, an_empty_box_gets_a_verdict].

suite() -> [{timetrap, {minutes, 5}}].

init_per_suite(Config) -> emqx_agent_test_demo:start("demo_apple_box_init.py", Config).

end_per_suite(Config) -> emqx_agent_test_demo:stop(Config).

a_good_box_is_approved(Config) ->
    ?assertMatch({<<"approved">>, _}, inspect(Config, <<"box-1">>, "good.jpg")).

a_bad_box_is_rejected_with_an_alert(Config) ->
    {Status, Called} = inspect(Config, <<"box-2">>, "bad.jpg"),
    ?assertEqual(<<"rejected">>, Status),
    ?assert(lists:member(<<"message__publish@box-alert">>, Called)).

an_empty_box_gets_a_verdict(Config) ->
    {Status, _} = inspect(Config, <<"box-3">>, "empty.jpg"),
    ?assert(lists:member(Status, [<<"approved">>, <<"rejected">>])).

%% Returns the status in the box's row, and the tools that the model called with success.
inspect(Config, Box, File) ->
    {ok, Photo} = file:read_file(filename:join(proplists:get_value(data_dir, Config), File)),
    #{<<"MQTT_PORT">> := Port} = proplists:get_value(variables, Config),
    Answer = #{image_url => <<"data:image/jpeg;base64,", (base64:encode(Photo))/binary>>},
    emqx_agent_test_camera:start_link(
        binary_to_integer(Port), <<"box/shot/", Box/binary>>, json:encode(Answer)
    ),
    Event = #{box_id => Box, conveyor_id => <<"conv-1">>},
    Run = rest(Config, post, "/pipelines/apple-box-inspection/trigger", #{event => Event}),
    #{<<"steps">> := [#{<<"tool_calls">> := Calls} | _]} = Ended = ended(Config, Run),
    ?assertMatch(#{<<"status">> := <<"completed">>}, maps:with([<<"status">>, <<"reason">>], Ended)),
    Called = [Tool || #{<<"tool">> := Tool, <<"output">> := #{<<"status">> := <<"ok">>}} <- Calls],
    ?assert(lists:member(<<"message__request@box-shot">>, Called)),
    #{<<"result">> := #{<<"rows">> := [#{<<"box_id">> := Box, <<"status">> := Status} | _]}} =
        rest(Config, post, "/tools/postgresql__query/box-recent/invoke", #{args => #{}}),
    {Status, Called}.
