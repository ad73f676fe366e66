%% Events in, publications and acknowledgements out, and mirrors for whoever listens.
-module(emqx_agent_messages_SUITE).

-compile([export_all, nowarn_export_all]).

-include_lib("stdlib/include/assert.hrl").

-import(emqx_agent_test_node, [run/2]).
-import(emqx_agent_test_client, [
    acknowledgements/2,
    close/1,
    closed/1,
    configure/1,
    device/1,
    emit/2,
    eventually/1,
    forward/2,
    operator/1,
    publish/2,
    received/1, received/2,
    subscribe/2
]).

all() -> emqx_agent_test_node:all().

groups() ->
    Everywhere = [
        an_event_is_taken_and_its_result_published,
        deferred_and_immediate_acknowledgements_keep_their_order,
        a_refused_event_is_neither_acknowledged_as_a_success_nor_delivered,
        a_journaled_chain_ends_at_the_depth_limit,
        mirrors_are_published_only_while_someone_listens
    ],
    InEmqx = [
        the_next_event_is_mirrored_for_a_new_rule_stream_or_trace,
        a_loop_through_a_rule_ends_too
    ],
    [{stand_in, [], Everywhere}, {emqx, [], Everywhere ++ InEmqx}].

init_per_group(Kind, Config) -> emqx_agent_test_node:start(Kind, Config).

end_per_group(_Kind, Config) -> emqx_agent_test_node:stop(Config).

an_event_is_taken_and_its_result_published(Config) ->
    run(Config, fun() ->
        forward(<<"one">>, #{}),
        Reader = reader(<<"out/one">>),
        Device = device(#{}),
        publish(Device, [{QoS, <<"$evt/one">>, integer_to_binary(QoS)} || QoS <- [0, 1, 2]]),
        ?assertEqual([{2, 16#00}, {3, received}], lists:sort(acknowledgements(Device, 2))),
        ?assertEqual([<<"0">>, <<"1">>, <<"2">>], lists:sort([P || {_, P} <- received(Reader, 3)]))
    end).

deferred_and_immediate_acknowledgements_keep_their_order(Config) ->
    run(Config, fun() ->
        forward(<<"order">>, #{}),
        Reader = reader(<<"out/order">>),
        Device = device(#{}),
        Codes = lists:append(lists:duplicate(300, [16#00, 16#10])),
        Topics = #{16#00 => <<"$evt/order">>, 16#10 => <<"nobody/listens">>},
        publish(Device, [{1, maps:get(Code, Topics), <<"1">>} || Code <- Codes]),
        ?assertEqual(lists:enumerate(Codes), acknowledgements(Device, 600)),
        received(Reader, 300)
    end).

a_refused_event_is_neither_acknowledged_as_a_success_nor_delivered(Config) ->
    run(Config, fun() ->
        forward(<<"big">>, #{}),
        ok = configure(#{<<"limits">> => #{<<"max_payload_bytes">> => 2048}}),
        Reader = reader(<<"$evt/big">>),
        Event = fun(QoS) -> [{QoS, <<"$evt/big">>, binary:copy(<<"x">>, 4096)}] end,
        Device = device(#{}),
        publish(Device, Event(1)),
        ?assertEqual([{1, 16#97}], acknowledgements(Device, 1)),
        publish(Device, Event(2)),
        closed(Device),
        Old = device(#{version => 4}),
        publish(Old, Event(1)),
        closed(Old),
        ?assertEqual([], received(Reader)),
        ok = configure(#{})
    end).

a_journaled_chain_ends_at_the_depth_limit(Config) ->
    run(Config, fun() ->
        forward(<<"loop">>, #{prefix => <<"$evt/">>, qos => 1}),
        Events = reader(<<"$evt/loop">>),
        emit(<<"$evt/loop">>, <<"1">>),
        received(Events, 16),
        ?assert(length(received(Events)) =< 1)
    end).

mirrors_are_published_only_while_someone_listens(Config) ->
    run(Config, fun() ->
        forward(<<"seen">>, #{}),
        Results = reader(<<"out/seen">>),
        IsUnmirrored = fun() -> mirrors(<<"seen">>, Results) =:= [] end,
        eventually(IsUnmirrored),
        Listener = reader(<<"$cap/#">>),
        ?assertMatch([_, _], mirrors(<<"seen">>, Results)),
        received(Listener, 2),
        close(Listener),
        eventually(IsUnmirrored)
    end).

the_next_event_is_mirrored_for_a_new_rule_stream_or_trace(Config) ->
    run(Config, fun() ->
        forward(<<"watched">>, #{}),
        Results = reader(<<"out/watched">>),
        Rule = #{<<"sql">> => <<"SELECT * FROM \"$cap/#\"">>},
        Trace = #{name => <<"audit">>, filter => {topic, <<"$cap/#">>}},
        Observers = [
            {
                fun() -> emqx_conf:update([rule_engine, rules, audit], Rule, #{}) end,
                fun() -> emqx_conf:remove([rule_engine, rules, audit], #{}) end
            },
            {
                fun() -> emqx_agent_test_client:stream(<<"audit">>, <<"$cap/#">>, false) end,
                fun() -> emqx_streams_registry:delete(<<"audit">>) end
            },
            {fun() -> emqx_trace:create(Trace) end, fun() -> emqx_trace:delete(<<"audit">>) end}
        ],
        lists:foreach(
            fun({Create, Delete}) ->
                eventually(fun() -> mirrors(<<"watched">>, Results) =:= [] end),
                {ok, _} = Create(),
                ?assertMatch([_, _ | _], mirrors(<<"watched">>, Results)),
                Delete()
            end,
            Observers
        )
    end).

a_loop_through_a_rule_ends_too(Config) ->
    run(Config, fun() ->
        forward(<<"ruled">>, #{}),
        Args = #{<<"topic">> => <<"$evt/ruled">>, <<"payload">> => <<"1">>},
        Action = #{<<"function">> => <<"republish">>, <<"args">> => Args},
        Rule = #{<<"sql">> => <<"SELECT * FROM \"out/ruled\"">>, <<"actions">> => [Action]},
        {ok, _} = emqx_conf:update([rule_engine, rules, back], Rule, #{}),
        Results = reader(<<"out/ruled">>),
        emit(<<"$evt/ruled">>, <<"1">>),
        received(Results, 16),
        ?assert(length(received(Results)) =< 1)
    end).

reader(Filter) ->
    Client = operator(#{}),
    0 = subscribe(Client, Filter),
    Client.

%% The `$cap' and `$pipe' messages of one run, seen by a hook, which does not count as a listener.
mirrors(Name, Results) ->
    ok = emqx_hooks:put('message.publish', {?MODULE, on_publish, [self()]}, 500),
    emit(<<"$evt/", Name/binary>>, <<"1">>),
    received(Results, 1),
    Topics = [Topic || {Topic, _} <- received(self())],
    ok = emqx_hooks:del('message.publish', {?MODULE, on_publish}),
    [Topic || Topic <- Topics, emqx_agent_routes:is_mirrored(Topic)].

on_publish(Message, Case) ->
    Case ! {Case, {publish, emqx_message:topic(Message), <<>>}},
    ok.
