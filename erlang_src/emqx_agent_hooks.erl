%% Where the plugin sits in EMQX's hook chains.
-module(emqx_agent_hooks).

-export([add/1, remove/0]).

%% EMQX's own priorities run from 0 to 1000.
-define(FIRST, 1001).
-define(LAST, -1).
%% After rewrite (980), validation (945) and transformation (943). Before queues (931), the
%% retainer (930), rules (900) and delayed publishing (860).
-define(PUBLISH, 935).

%% Each step counts on those before it.
-spec add(emqx_agent_nif:agent()) -> ok.
add(Agent) ->
    ok = put_all(authentication(), []),
    ok = emqx_agent_client:note_authenticators(),
    ok = put_all(guards(), [Agent]),
    %% Subscriptions are watched from here on, so the search for older ones misses none.
    Listeners = emqx_agent_listeners:attach(Agent),
    %% A client is known from its next authorization on, which a cached result would skip.
    ok = emqx_authz_cache:drain_cache(),
    ok = put_all(client_events(), [Agent]),
    put_all(intake(), [emqx_agent_hearing:table(), Agent, Listeners]).

-spec remove() -> ok.
remove() ->
    lists:foreach(
        fun({Point, Module, Function, _}) -> emqx_hooks:del(Point, {Module, Function}) end,
        lists:reverse(authentication() ++ guards() ++ client_events() ++ intake())
    ),
    emqx_agent_client:forget_authenticators().

%% The first hook alone would take every client for a checked one, so it is added second.
authentication() ->
    [
        {'client.authenticate', emqx_agent_client, after_authenticators, ?LAST},
        {'client.authenticate', emqx_agent_client, before_authenticators, ?FIRST}
    ].

guards() ->
    [
        {'client.authorize', emqx_agent_access, on_authorize, ?FIRST},
        {'session.subscribed', emqx_agent_access, on_subscribed, ?FIRST},
        {'session.resumed', emqx_agent_access, on_resumed, ?FIRST},
        {'message.delivered', emqx_agent_access, on_delivered, ?LAST},
        {'message.puback', emqx_agent_intake, on_puback, ?LAST}
    ].

client_events() ->
    [
        {'client.connected', emqx_agent_client_events, on_connected, ?LAST},
        {'client.disconnected', emqx_agent_client_events, on_disconnected, ?LAST}
    ].

intake() ->
    [{'message.publish', emqx_agent_intake, on_publish, ?PUBLISH}].

put_all(Hooks, Args) ->
    lists:foreach(
        fun({Point, Module, Function, Priority}) ->
            ok = emqx_hooks:put(Point, {Module, Function, Args}, Priority)
        end,
        Hooks
    ).
