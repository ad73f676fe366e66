%% Who is an operator, and what a device is kept from.
-module(emqx_agent_access_SUITE).

-compile([export_all, nowarn_export_all]).

-include_lib("stdlib/include/assert.hrl").

-import(emqx_agent_test_node, [run/2]).
-import(emqx_agent_test_client, [
    acknowledgements/2,
    close/1,
    configure/1,
    device/1,
    emit/2,
    eventually/1,
    forward/2,
    operator/1,
    publish/2,
    received/1, received/2,
    subscribe/2,
    subscriptions/1
]).

all() -> emqx_agent_test_node:all().

groups() ->
    Everywhere = [
        a_device_reaches_no_reserved_topic_by_any_spelling,
        only_a_proven_username_makes_an_operator,
        subscriptions_made_while_stopped_are_removed,
        wills_and_delayed_publishes_keep_their_senders_standing
    ],
    InEmqx = [
        a_stream_is_as_closed_as_its_filter,
        a_device_that_resumes_an_operators_session_learns_nothing,
        a_client_that_connected_while_stopped_is_proven_only_by_an_older_authenticator
    ],
    [{stand_in, [], Everywhere}, {emqx, [], Everywhere ++ InEmqx}].

init_per_group(Kind, Config) -> emqx_agent_test_node:start(Kind, Config).

end_per_group(_Kind, Config) -> emqx_agent_test_node:stop(Config).

a_device_reaches_no_reserved_topic_by_any_spelling(Config) ->
    run(Config, fun() ->
        Device = device(#{}),
        Filters = [
            <<"$pipe/#">>,
            <<"$share/group/$cap/#">>,
            <<"$stream/name/$sess/#">>,
            <<"$s/earliest/$pipe/#">>,
            <<"$queue/name/$pipe/#">>,
            <<"$q/$pipe/#">>
        ],
        [
            ?assertEqual({Filter, 16#87}, {Filter, subscribe(Device, Filter)})
         || Filter <- Filters -- share_aliases()
        ],
        publish(Device, [
            {1, <<"$sess/in/s/">>, <<"{}">>}, {1, <<"$delayed/1/$sess/in/s/">>, <<"{}">>}
        ]),
        ?assertEqual([{1, 16#87}, {2, 16#87}], acknowledgements(Device, 2)),
        ?assertEqual(0, subscribe(Device, <<"$evt/#">>)),
        ?assertEqual(0, subscribe(operator(#{}), <<"$pipe/#">>))
    end).

only_a_proven_username_makes_an_operator(Config) ->
    run(Config, fun() ->
        ok = configure(operators([<<"lead">>])),
        ok = emqx_hooks:put('client.authenticate', {?MODULE, authenticate, []}, 980),
        Proven = device(#{id => <<"proven">>, username => <<"lead">>, password => <<"right">>}),
        ?assertEqual(0, subscribe(Proven, <<"$pipe/#">>)),
        ?assertEqual(16#87, subscribe(device(#{username => <<"lead">>}), <<"$pipe/#">>)),
        ?assertEqual(16#87, subscribe(operator(#{password => <<"right">>}), <<"$pipe/#">>)),
        restart(fun() -> ok end),
        ?assertEqual([<<"$pipe/#">>], subscriptions(<<"proven">>)),
        ok = configure(operators([])),
        eventually(fun() -> subscriptions(<<"proven">>) =:= [] end),
        ok = emqx_hooks:del('client.authenticate', {?MODULE, authenticate})
    end).

subscriptions_made_while_stopped_are_removed(Config) ->
    run(Config, fun() ->
        restart(fun() ->
            Device = device(#{id => <<"early">>}),
            [0 = subscribe(Device, F) || F <- [<<"$pipe/#">>, <<"$share/g/$cap/#">>, <<"$evt/x">>]],
            0 = subscribe(operator(#{id => <<"auditor">>}), <<"$pipe/#">>)
        end),
        eventually(fun() -> subscriptions(<<"early">>) =:= [<<"$evt/x">>] end),
        ?assertEqual([<<"$pipe/#">>], subscriptions(<<"auditor">>))
    end).

wills_and_delayed_publishes_keep_their_senders_standing(Config) ->
    run(Config, fun() ->
        forward(<<"guarded">>, #{trigger => #{from => operators}}),
        Reader = operator(#{}),
        0 = subscribe(Reader, <<"out/guarded">>),
        lists:foreach(
            fun({Connect, Will, Delayed}) ->
                Client = Connect(#{will => {<<"$evt/guarded">>, Will}}),
                publish(Client, [{1, <<"$delayed/1/$evt/guarded">>, Delayed}]),
                acknowledgements(Client, 1),
                close(Client)
            end,
            [
                {fun emqx_agent_test_client:device/1, <<"1">>, <<"2">>},
                {fun emqx_agent_test_client:operator/1, <<"3">>, <<"4">>}
            ]
        ),
        emit(<<"$evt/guarded">>, <<"5">>),
        Payloads = [Payload || {_, Payload} <- received(Reader, 3) ++ received(Reader)],
        ?assertEqual([<<"3">>, <<"4">>, <<"5">>], lists:sort(Payloads))
    end).

a_stream_is_as_closed_as_its_filter(Config) ->
    run(Config, fun() ->
        {ok, _} = emqx_agent_test_client:stream(<<"runs">>, <<"$pipe/#">>, false),
        Device = device(#{}),
        ?assertEqual(16#87, subscribe(Device, <<"$stream/runs">>)),
        ?assertEqual(16#87, subscribe(Device, <<"$stream/runs/harmless">>)),
        ?assertEqual(0, subscribe(operator(#{}), <<"$stream/runs">>))
    end).

a_device_that_resumes_an_operators_session_learns_nothing(Config) ->
    run(Config, fun() ->
        Session = #{id => <<"shared">>, version => 4, resume => true},
        Operator = operator(Session),
        0 = subscribe(Operator, <<"$pipe/secret">>),
        close(Operator),
        eventually(fun() ->
            maps:get(conn_state, emqx_cm:get_chan_info(<<"shared">>)) =/= connected
        end),
        emit(<<"$pipe/secret">>, <<"queued">>),
        Device = device(Session),
        eventually(fun() -> subscriptions(<<"shared">>) =:= [] end),
        ?assertEqual([{<<"$withheld">>, <<>>}], received(Device))
    end).

a_client_that_connected_while_stopped_is_proven_only_by_an_older_authenticator(Config) ->
    run(Config, fun() ->
        ok = configure(operators([<<"lead">>])),
        Lead = #{username => <<"lead">>, password => <<"right">>},
        Authenticator = #{
            <<"mechanism">> => <<"password_based">>, <<"backend">> => <<"built_in_database">>
        },
        [Claimed, Proven] = restart(fun() ->
            Before = device(Lead),
            {ok, _} = emqx_conf:update([authentication], [Authenticator], #{}),
            User = #{user_id => <<"lead">>, password => <<"right">>},
            {ok, _} = emqx_authn_chains:add_user(
                'mqtt:global', <<"password_based:built_in_database">>, User
            ),
            timer:sleep(1000),
            [Before, device(Lead)]
        end),
        ?assertEqual(16#87, subscribe(Claimed, <<"$pipe/#">>)),
        ?assertEqual(0, subscribe(Proven, <<"$pipe/#">>)),
        ?assertEqual(0, subscribe(device(Lead), <<"$pipe/#">>))
    end).

%% While message queues are off, EMQX reads `$queue/FILTER' as a shared subscription to FILTER.
share_aliases() ->
    [<<"$queue/name/$pipe/#">> || erlang:module_loaded(emqx_channel)].

operators(Usernames) ->
    #{<<"operators">> => #{<<"usernames">> => Usernames}}.

authenticate(#{password := <<"right">>}, _Result) -> {stop, {ok, #{is_superuser => false}}};
authenticate(_Credential, _Result) -> ok.

restart(WhileStopped) ->
    ok = application:stop(emqx_agent),
    Result = WhileStopped(),
    ok = application:start(emqx_agent),
    Result.
