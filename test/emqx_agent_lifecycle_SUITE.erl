%% Starting, stopping, configuring and upgrading the plugin.
-module(emqx_agent_lifecycle_SUITE).

-compile([export_all, nowarn_export_all]).

-include_lib("stdlib/include/assert.hrl").

-import(emqx_agent_test_node, [run/2]).
-import(emqx_agent_test_client, [
    configure/1, eventually/1, forward/2, name_vsn/0, rest/3
]).

all() -> emqx_agent_test_node:all().

groups() ->
    Everywhere = [
        stop_leaves_nothing_behind,
        a_killed_supervisor_leaves_nothing_behind,
        a_killed_process_restarts_the_agent_with_its_definitions,
        settings_are_checked_while_stopped,
        a_body_keeps_big_integers_and_is_refused_when_too_deep,
        definitions_of_1_0_0_move_out_of_the_configuration
    ],
    InEmqx = [
        every_function_that_the_shell_calls_exists,
        the_package_can_be_installed_again
    ],
    [{stand_in, [], Everywhere}, {emqx, [], Everywhere ++ InEmqx}].

init_per_group(Kind, Config) -> emqx_agent_test_node:start(Kind, Config).

end_per_group(_Kind, Config) -> emqx_agent_test_node:stop(Config).

stop_leaves_nothing_behind(Config) ->
    run(Config, fun() ->
        ?assertMatch(#{threads := [_ | _], hooks := [_ | _], terms := [_ | _]}, traces()),
        maps:get(reporter, emqx_agent_sup:processes()) ! {alarm, <<"agent_test">>, <<"raised">>},
        eventually(fun() -> maps:get(alarms, traces()) =/= [] end),
        ok = application:stop(emqx_agent),
        ?assertEqual(#{threads => [], hooks => [], terms => [], alarms => []}, traces()),
        ok = application:start(emqx_agent)
    end).

a_killed_supervisor_leaves_nothing_behind(Config) ->
    run(Config, fun() ->
        exit(whereis(emqx_agent_sup), kill),
        eventually(fun() -> not lists:keymember(emqx_agent, 1, application:which_applications()) end),
        ?assertEqual(#{threads => [], hooks => [], terms => [], alarms => []}, traces()),
        ok = application:start(emqx_agent)
    end).

a_killed_process_restarts_the_agent_with_its_definitions(Config) ->
    run(Config, fun() ->
        forward(<<"kept">>, #{}),
        Before = emqx_agent_runtime:agent(),
        exit(whereis(emqx_agent_runtime), kill),
        eventually(fun() ->
            emqx_agent_runtime:agent() =/= Before andalso emqx_agent_app:on_health_check(#{}) =:= ok
        end),
        ?assertMatch({error, _}, emqx_agent_nif:health(Before)),
        ?assertMatch({200, _}, rest(get, [<<"pipelines">>, <<"kept">>], none))
    end).

settings_are_checked_while_stopped(Config) ->
    run(Config, fun() ->
        ok = application:stop(emqx_agent),
        Limit = fun(Runs) -> #{<<"limits">> => #{<<"max_runs">> => Runs}} end,
        {error, Message} = emqx_agent_app:on_config_changed(#{}, Limit(-1)),
        ?assertNotEqual(nomatch, string:find(Message, "limits.max_runs")),
        ?assertEqual(ok, configure(Limit(100))),
        ok = application:start(emqx_agent)
    end).

a_body_keeps_big_integers_and_is_refused_when_too_deep(Config) ->
    run(Config, fun() ->
        forward(<<"exact">>, #{}),
        Args = #{topic => serial, payload => 123456789012345678901234567890},
        Step = #{id => send, type => call_tool, tool => <<"message__publish@exact">>, args => Args},
        Pipeline = #{pipeline_id => big, trigger => #{topic => <<"$evt/big">>}, steps => [Step]},
        {201, _} = rest(post, [<<"pipelines">>], Pipeline),
        {200, Stored} = rest(get, [<<"pipelines">>, <<"big">>], none),
        ?assertNotEqual(nomatch, string:find(Stored, ":123456789012345678901234567890")),
        Deep = lists:foldl(fun(_, Inner) -> [Inner] end, [], lists:seq(1, 100000)),
        ?assertMatch({400, _}, rest(post, [<<"pipelines">>], Deep))
    end).

definitions_of_1_0_0_move_out_of_the_configuration(Config) ->
    run(Config, fun() ->
        ok = application:stop(emqx_agent),
        ok = configure(legacy()),
        ok = application:start(emqx_agent),
        ?assertEqual(ok, emqx_agent_app:on_health_check(#{})),
        ?assertMatch({200, _}, rest(get, [<<"tools">>, <<"http">>, <<"orders">>], none)),
        ?assertEqual([], maps:get(<<"tools">>, emqx_plugins:get_config(name_vsn(), #{}), [])),
        Folder = filename:join([emqx:data_dir(), "plugins", "emqx_agent"]),
        Modes = [
            {filename:extension(File), element(8, Info) band 8#777}
         || File <- filelib:wildcard(filename:join(Folder, "*")),
            {ok, Content} <- [file:read_file(File)],
            filename:extension(File) =:= ".json" orelse string:find(Content, "made-up") =/= nomatch,
            {ok, Info} <- [file:read_file_info(File)]
        ],
        ?assertEqual([{".bak", 8#600}, {".json", 8#600}], lists:usort(Modes))
    end).

every_function_that_the_shell_calls_exists(Config) ->
    run(Config, fun() ->
        {ok, Modules} = application:get_key(emqx_agent, modules),
        Missing = [
            Call
         || Module <- Modules,
            {ok, {_, [{imports, Calls}]}} <- [beam_lib:chunks(code:which(Module), [imports])],
            {M, F, Arity} = Call <- Calls,
            not erlang:function_exported(M, F, Arity) andalso not erlang:is_builtin(M, F, Arity)
        ],
        ?assertEqual([], Missing)
    end).

the_package_can_be_installed_again(Config) ->
    run(Config, fun() ->
        Name = name_vsn(),
        forward(<<"reinstalled">>, #{}),
        ok = emqx_plugins:ensure_stopped(Name),
        ok = emqx_plugins:ensure_uninstalled(Name),
        ok = emqx_plugins:ensure_installed(Name, fresh_install),
        ?assertEqual(ok, emqx_mgmt_api_plugins:put_plugin_config(Name, #{})),
        ok = emqx_plugins:ensure_started(Name),
        ?assertMatch({200, _}, rest(get, [<<"pipelines">>, <<"reinstalled">>], none))
    end).

legacy() ->
    Tool = #{
        <<"type">> => <<"http">>,
        <<"id">> => <<"orders">>,
        <<"desc">> => <<"Opens an order">>,
        <<"method">> => <<"post">>,
        <<"url">> => <<"http://127.0.0.1:1/orders">>,
        <<"input_schema">> => <<"{\"type\":\"object\"}">>,
        <<"headers">> => [#{<<"name">> => <<"authorization">>, <<"value">> => <<"made-up">>}]
    },
    #{<<"tools">> => [#{<<"Http">> => Tool}]}.

%% What the plugin has put into the node.
traces() ->
    Points = [
        'client.authenticate',
        'client.authorize',
        'client.connected',
        'client.disconnected',
        'message.delivered',
        'message.puback',
        'message.publish',
        'session.resumed',
        'session.subscribed'
    ],
    IsOurs = fun(Module) ->
        is_atom(Module) andalso lists:prefix("emqx_agent", atom_to_list(Module))
    end,
    Actions = [emqx_hooks:callback_action(H) || Point <- Points, H <- emqx_hooks:lookup(Point)],
    Threads = [file:read_file(File) || File <- filelib:wildcard("/proc/self/task/*/comm")],
    #{
        threads => [Name || {ok, Name} <- Threads, re:run(Name, "agent|fjall|journal") =/= nomatch],
        hooks => [Module || {Module, _, _} <- Actions, IsOurs(Module)],
        terms => [Module || {{Module, _}, _} <- persistent_term:get(), IsOurs(Module)],
        alarms => [
            Name
         || #{name := <<"agent", _/binary>> = Name} <- emqx_alarm:get_alarms(activated)
        ]
    }.
