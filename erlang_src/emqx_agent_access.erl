%% Applies the core's access rules to clients. It only ever narrows what EMQX allows.
-module(emqx_agent_access).

-export([on_authorize/5, on_subscribed/4, on_resumed/3, on_delivered/3, enforce/1]).

-type filter() :: binary() | {share, Group :: binary(), binary()}.

%% EMQX has removed any `$share', `$exclusive' or `$delayed' prefix, and asks for wills too.
-spec on_authorize(map(), map(), binary(), map(), emqx_agent_nif:agent()) -> ok | {stop, map()}.
on_authorize(ClientInfo, #{action_type := Action}, Topic, _Result, Agent) ->
    case permits(Agent, emqx_agent_client:describe(ClientInfo), Action, Topic) of
        true -> ok;
        false -> {stop, #{result => deny, from => emqx_agent, is_cacheable => false}}
    end.

%% Not every subscription is authorized as it is made: some are rewritten afterwards, and some are
%% made on the client's behalf.
-spec on_subscribed(map(), filter(), map(), emqx_agent_nif:agent()) -> ok.
on_subscribed(ClientInfo, Filter, _Options, Agent) ->
    case vet(Agent, self(), emqx_agent_client:describe(ClientInfo), ClientInfo, Filter) of
        kept -> emqx_agent_listeners:subscribed(unshare(Filter));
        removed -> ok
    end.

%% Whoever resumes a session inherits its subscriptions, but not the standing of their maker.
-spec on_resumed(map(), map(), emqx_agent_nif:agent()) -> ok.
on_resumed(ClientInfo, SessionInfo, Agent) ->
    maps:foreach(
        fun(Filter, Options) -> on_subscribed(ClientInfo, Filter, Options, Agent) end,
        maps:get(subscriptions, SessionInfo, #{})
    ).

%% The last guard, for what was queued before its subscription was removed. A hook cannot drop a
%% delivery, so the client gets an empty message on a topic that says nothing.
-spec on_delivered(map(), Message, emqx_agent_nif:agent()) -> ok | {ok, Message}.
on_delivered(ClientInfo, Message, Agent) ->
    case emqx_message:topic(Message) of
        %% Events are many, and no rule covers them.
        <<"$evt/", _/binary>> ->
            ok;
        <<"$", _/binary>> = Topic ->
            Client = emqx_agent_client:describe(ClientInfo),
            case emqx_agent_nif:permits(Agent, Client, subscribe, Topic) of
                true -> ok;
                false -> {ok, withhold(Message)}
            end;
        _ ->
            ok
    end.

withhold(Message) ->
    #{headers := Headers} = Fields = emqx_message:to_map(Message),
    emqx_message:from_map(Fields#{
        topic := <<"$withheld">>, payload := <<>>, headers := Headers#{properties => #{}}
    }).

%% Removes the subscriptions on this node that the rules do not permit: those made while the plugin
%% was stopped, or under other settings.
-spec enforce(emqx_agent_nif:agent()) -> ok.
enforce(Agent) ->
    lists:foreach(
        fun({ClientId, Pid, Filter}) ->
            case emqx_agent_client:describe(ClientId, Pid) of
                {ok, Client, ClientInfo} -> vet(Agent, Pid, Client, ClientInfo, Filter);
                undefined -> kept
            end
        end,
        subscriptions() ++ durable_subscriptions()
    ).

subscriptions() ->
    StartsWithDollar = [{'>=', '$1', <<"$">>}, {'<', '$1', <<"%">>}],
    ets:select(emqx_suboption, [
        {{{Filter, '$2'}, #{subid => '$3'}}, StartsWithDollar, [{{'$3', '$2', Result}}]}
     || {Filter, Result} <- [{'$1', '$1'}, {{share, '$4', '$1'}, {{share, '$4', '$1'}}}]
    ]).

durable_subscriptions() ->
    [
        {ClientId, Pid, Filter}
     || <<"$", _/binary>> = Topic <- lists:usort(emqx_agent_routes:durable_filters()),
        {ClientId, Filter} <- emqx_agent_routes:durable_subscribers(Topic),
        Pid <- emqx_cm:lookup_channels(local, ClientId)
    ].

vet(Agent, Pid, Client, ClientInfo, Filter) ->
    case permits(Agent, Client, subscribe, unshare(Filter)) of
        true ->
            kept;
        false ->
            Mountpoint = maps:get(mountpoint, ClientInfo, undefined),
            Pid ! {unsubscribe, [{emqx_mountpoint:unmount(Mountpoint, Filter), #{}}]},
            removed
    end.

unshare({share, _Group, Filter}) -> Filter;
unshare(Filter) -> Filter.

permits(Agent, Client, subscribe, <<"$", _/binary>> = Filter) ->
    Permits = fun(Source) -> emqx_agent_nif:permits(Agent, Client, subscribe, Source) end,
    lists:all(Permits, sources(Filter));
permits(Agent, Client, publish, <<"$", _/binary>> = Topic) ->
    emqx_agent_nif:permits(Agent, Client, publish, Topic);
permits(_Agent, _Client, _Action, _Topic) ->
    true.

%% The filters whose messages a subscription yields. One that names a stream or a queue reads it if
%% it exists, and otherwise creates it with the filter that follows the name.
sources(<<"$stream/", Named/binary>>) -> named_sources(emqx_streams_registry, Named);
sources(<<"$queue/", Named/binary>>) -> named_sources(emqx_mq_registry, Named);
sources(<<"$s/", AtOffset/binary>>) -> tl(binary:split(AtOffset, <<"/">>));
sources(<<"$q/", Filter/binary>>) -> [Filter];
sources(Filter) -> [Filter].

named_sources(Registry, Named) ->
    [Name | Given] = binary:split(Named, <<"/">>),
    try Registry:find(Name) of
        {ok, #{topic_filter := Existing}} -> [Existing | Given];
        _ -> Given
    catch
        %% The feature is not running.
        _:_ -> Given
    end.
