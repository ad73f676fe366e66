%% Stands in for the modules of EMQX that the plugin calls, so that the suites run where there is no
%% EMQX. Storage is a real Mnesia. The same cases run in a real node when EMQX_HOME is set.
-module(emqx_agent_stand_in).

-export([start/1, stop/0, call/3, run/2, fold/3]).

-define(MODULES, [
    emqx,
    emqx_ai_completion_api,
    emqx_ai_completion_config,
    emqx_alarm,
    emqx_authn_chains,
    emqx_authz_cache,
    emqx_broker,
    emqx_cluster_rpc,
    emqx_cm,
    emqx_config,
    emqx_ctl,
    emqx_hooks,
    emqx_listeners,
    emqx_machine_features,
    emqx_message,
    emqx_mgmt_api_plugins,
    emqx_mountpoint,
    emqx_mq_registry,
    emqx_persistent_message,
    emqx_plugins,
    emqx_router,
    emqx_streams_controller,
    emqx_streams_registry,
    emqx_topic,
    emqx_utils_json,
    mria,
    mria_membership,
    mria_rlog
]).

start(DataDir) ->
    lists:foreach(fun define/1, ?MODULES),
    Caller = self(),
    Owner = spawn(fun() ->
        [ets:new(Name, [named_table, public, ordered_set]) || Name <- [?MODULE, emqx_suboption]],
        Caller ! ready,
        timer:sleep(infinity)
    end),
    receive
        ready -> ets:insert(?MODULE, [{owner, Owner}, {data_dir, DataDir}, {config, #{}}])
    end,
    ok = application:set_env(mnesia, dir, filename:join(DataDir, "mnesia")),
    ok = mnesia:create_schema([node()]),
    ok = mnesia:start().

stop() ->
    stopped = mnesia:stop(),
    [code:delete(Module) andalso code:purge(Module) || Module <- ?MODULES],
    Monitor = monitor(process, value(owner)),
    exit(value(owner), kill),
    receive
        {'DOWN', Monitor, _, _, _} -> ok
    end.

%% Every call to the module becomes one to `call/3'.
define(Module) ->
    Source = io_lib:format(
        "-module(~s). -export(['$handle_undefined_function'/2]). "
        "'$handle_undefined_function'(F, A) -> ~s:call(~s, F, A).",
        [Module, ?MODULE, Module]
    ),
    {ok, _} = merl:compile_and_load(merl:quote(lists:flatten(Source))).

value(Key) ->
    ets:lookup_element(?MODULE, Key, 2).

call(emqx, data_dir, []) -> value(data_dir);
call(emqx, get_config, [_Path, Default]) -> Default;
call(emqx, running_nodes, []) -> [node()];
call(emqx_ai_completion_api, '/ai/providers', [get, _]) -> {200, []};
call(emqx_ai_completion_config, get_provider, [_]) -> not_found;
call(emqx_alarm, safe_activate, [Name, _, _]) -> ets:insert(?MODULE, {{alarm, Name}, true});
call(emqx_alarm, safe_deactivate, [Name]) -> ets:delete(?MODULE, {alarm, Name});
call(emqx_alarm, get_alarms, [activated]) -> [#{name => N} || [N] <- match({{alarm, '$1'}, '_'})];
call(emqx_authn_chains, list_chains, []) -> {ok, []};
call(emqx_authz_cache, drain_cache, []) -> ok;
call(emqx_broker, publish, [Message | _]) -> publish(fold('message.publish', [], Message));
call(emqx_cluster_rpc, latest_tnx_id, []) -> 0;
call(emqx_cm, do_get_chan_info, [_, Pid]) -> emqx_agent_stand_in_connection:info(Pid);
call(emqx_config, get_listener_conf, [tcp, default, [proxy_protocol], _]) -> false;
call(emqx_ctl, _, _) -> ok;
call(emqx_hooks, Function, Args) -> hooks(Function, Args);
call(emqx_listeners, parse_listener_id, ['tcp:default']) -> {ok, #{type => tcp, name => default}};
call(emqx_machine_features, is_umbrella_application_enabled, [_]) -> false;
call(emqx_message, Function, Args) -> message(Function, Args);
call(emqx_mgmt_api_plugins, put_plugin_config, [_, Config]) -> put_config(Config);
call(emqx_mountpoint, unmount, [undefined, Filter]) -> Filter;
call(emqx_mq_registry, find, [_]) -> not_found;
call(emqx_persistent_message, is_persistence_enabled, []) -> false;
call(emqx_plugins, get_config, [_, _]) -> value(config);
call(emqx_router, topics, []) -> [Filter || {Filter, _} <- subscriptions()];
call(emqx_router, lookup_routes, [Filter]) -> [S || {F, _} = S <- subscriptions(), F =:= Filter];
call(emqx_streams_controller, status, []) -> stopped;
call(emqx_streams_registry, find, [_]) -> not_found;
call(emqx_topic, join, [Levels]) -> iolist_to_binary(lists:join("/", [level(L) || L <- Levels]));
call(emqx_utils_json, encode, [Term]) -> io_lib:format("~w", [Term]);
call(mria, Function, Args) -> mria(Function, Args);
call(mria_rlog, role, []) -> core;
call(mria_membership, running_core_nodelist, []) -> [node()].

match(Pattern) ->
    ets:match(?MODULE, Pattern).

level(Level) when is_atom(Level) -> atom_to_binary(Level);
level(Level) -> Level.

hooks(put, [Point, {M, F, _} = Action, Priority]) ->
    true = ets:insert(?MODULE, {{hook, Point, -Priority, {M, F}}, Action}),
    ok;
hooks(del, [Point, Id]) ->
    true = ets:match_delete(?MODULE, {{hook, Point, '_', Id}, '_'}),
    ok;
hooks(lookup, [Point]) ->
    [Action || [Action] <- match({{hook, Point, '_', '_'}, '$1'})];
hooks(callback_action, [Action]) ->
    Action.

run(Point, Args) ->
    [apply(M, F, Args ++ Extra) || {M, F, Extra} <- hooks(lookup, [Point])].

fold(Point, Args, Acc) ->
    fold_over(hooks(lookup, [Point]), Args, Acc).

fold_over([], _Args, Acc) ->
    Acc;
fold_over([{M, F, Extra} | Rest], Args, Acc) ->
    case apply(M, F, Args ++ [Acc | Extra]) of
        {stop, Result} -> Result;
        {ok, Next} -> fold_over(Rest, Args, Next);
        _ -> fold_over(Rest, Args, Acc)
    end.

message(make, [From, QoS, Topic, Payload, Flags, Headers]) ->
    #{
        id => rand:bytes(16),
        from => From,
        qos => QoS,
        topic => Topic,
        payload => Payload,
        flags => Flags,
        headers => Headers,
        timestamp => erlang:system_time(millisecond)
    };
message(set_headers, [New, #{headers := Old} = Message]) ->
    Message#{headers := maps:merge(Old, New)};
message(Conversion, [Message]) when Conversion =:= to_map; Conversion =:= from_map ->
    Message;
message(Field, [Message]) ->
    maps:get(Field, Message).

publish(#{headers := #{should_disconnect := true}}) ->
    disconnect;
publish(#{headers := #{allow_publish := false}} = Message) ->
    {blocked, Message};
publish(#{topic := <<"$delayed/", Delayed/binary>>} = Message) ->
    [_Seconds, Topic] = binary:split(Delayed, <<"/">>),
    spawn(emqx_broker, publish, [Message#{topic := Topic}]),
    {blocked, Message#{topic := Topic}};
publish(#{topic := Topic} = Message) ->
    [Pid ! {deliver, Message} || {F, Pid} <- subscriptions(), matches(levels(F), levels(Topic))].

subscriptions() ->
    [{unshare(Filter), Pid} || {{Filter, Pid}, _} <- ets:tab2list(emqx_suboption)].

unshare({share, _Group, Filter}) -> Filter;
unshare(Filter) -> Filter.

levels(Topic) ->
    binary:split(Topic, <<"/">>, [global]).

matches([<<"#">>], _) ->
    true;
matches([F | Filter], [T | Topic]) ->
    (F =:= T orelse F =:= <<"+">>) andalso matches(Filter, Topic);
matches(Filter, Topic) ->
    Filter =:= Topic.

put_config(Config) ->
    Path = filename:join([value(data_dir), "plugins", "emqx_agent", "config.hocon"]),
    case emqx_agent_app:on_config_changed(value(config), Config) of
        ok ->
            ok = filelib:ensure_dir(Path),
            _ = file:rename(Path, lists:concat([Path, ".", erlang:system_time(), ".bak"])),
            ok = file:write_file(Path, io_lib:format("~p", [Config])),
            true = ets:insert(?MODULE, {config, Config}),
            ok;
        Error ->
            {error, {bad_config, [Error]}}
    end.

mria(create_table, [Name, Options]) ->
    Common = proplists:delete(storage, proplists:delete(rlog_shard, Options)),
    case mnesia:create_table(Name, [{disc_copies, [node()]} | Common]) of
        {atomic, ok} -> ok;
        {aborted, {already_exists, Name}} -> ok
    end;
mria(wait_for_tables, [Names]) ->
    mnesia:wait_for_tables(Names, infinity);
mria(ro_transaction, [_Shard, Function]) ->
    mnesia:transaction(Function);
mria(sync_transaction, [_Shard, Function, Args, _Timeout]) ->
    mnesia:transaction(Function, Args).
