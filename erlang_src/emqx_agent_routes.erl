%% Looks into EMQX's routing tables and topic indexes for whatever could see a mirrored message.
-module(emqx_agent_routes).

-export([is_mirrored/1, observers/0, wildcard_subscriptions/0, subscriptions/0, is_routed/1]).
-export([durable_filters/0, durable_subscribers/1]).

%% In term order, for the walk below.
-define(ROOTS, [<<"$cap">>, <<"$pipe">>, <<"$sess">>]).
%% An index's keys are `{Levels, {Id}}' for filters with a wildcard and `{Topic, {Id}}' for others.
%% Each of these sorts just before the keys of one root.
-define(STARTS, [[<<"$cap">>], [<<"$pipe">>], [<<"$sess">>] | ?ROOTS]).

-spec is_mirrored(binary()) -> boolean().
is_mirrored(<<"$", _/binary>> = Filter) ->
    lists:member(hd(binary:split(Filter, <<"/">>)), ?ROOTS);
is_mirrored(_Filter) ->
    false.

%% The filters of rules, streams, queues and traces. It runs for every event, and costs one look at
%% each index that is empty and at most six at one that holds only other topics.
-spec observers() -> [binary()].
observers() ->
    indexed(emqx_rule_engine_topic_index) ++
        indexed(emqx_streams_registry_index) ++
        indexed(emqx_mq_registry_index) ++ traced().

traced() ->
    case persistent_term:get(emqx_trace_filter, []) of
        [] -> [];
        _ -> [<<Root/binary, "/#">> || Root <- ?ROOTS]
    end.

%% Those of any process, on any node. The router's table has two names, by its schema's version.
-spec wildcard_subscriptions() -> [binary()].
wildcard_subscriptions() ->
    lists:flatmap(fun indexed/1, [emqx_route_filters_m, emqx_route_filters, emqx_ds_ps_filters]).

%% All of them. This reads every route in the cluster.
-spec subscriptions() -> [binary()].
subscriptions() ->
    lists:usort(lists:filter(fun is_mirrored/1, emqx_router:topics() ++ durable_filters())).

-spec is_routed(binary()) -> boolean().
is_routed(Filter) ->
    emqx_router:lookup_routes(Filter) =/= [] orelse durable_subscribers(Filter) =/= [].

-spec durable_filters() -> [binary()].
durable_filters() ->
    [F || has_durable_sessions(), F <- emqx_persistent_session_ds_router:topics()].

-spec durable_subscribers(binary()) -> [{ClientId :: binary(), Subscription :: term()}].
durable_subscribers(Filter) ->
    [
        case Destination of
            {share_dest, ClientId, Group} -> {ClientId, {share, Group, Filter}};
            ClientId -> {ClientId, Filter}
        end
     || has_durable_sessions(),
        {_, _, Destination} <- emqx_persistent_session_ds_router:lookup_routes(Filter)
    ].

has_durable_sessions() ->
    emqx_persistent_message:is_persistence_enabled().

%% An index is missing when its feature is left out of the broker.
indexed(Index) ->
    try
        seek(Index, ?STARTS)
    catch
        error:badarg -> []
    end.

seek(_Table, []) ->
    [];
seek(Table, [Start | Starts]) ->
    walk(Table, ets:next(Table, {Start, {}}), Start, Starts).

%% `Key' is the first key that has not been seen, and is not below `Start'.
walk(_Table, '$end_of_table', _Start, _Starts) ->
    [];
walk(Table, {Filter, _Id} = Key, Start, Starts) ->
    case {is_under(Start, Filter), Starts} of
        {true, _} ->
            %% A binary sorts after every `{Id}', which skips the other holders of this filter.
            [text(Filter) | walk(Table, ets:next(Table, {Filter, <<>>}), Start, Starts)];
        {false, [Next | Rest]} when Filter >= Next ->
            walk(Table, Key, Next, Rest);
        {false, _} ->
            seek(Table, Starts)
    end.

is_under([Root], [Root | _]) ->
    true;
is_under(Root, Topic) when is_binary(Root), is_binary(Topic) ->
    binary:longest_common_prefix([Root, Topic]) =:= byte_size(Root);
is_under(_Start, _Filter) ->
    false.

text(Topic) when is_binary(Topic) -> Topic;
text(Levels) -> emqx_topic:join(Levels).
