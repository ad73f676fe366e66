%% Tells the agent who could see `$cap', `$sess' and `$pipe' messages, so that it builds no others.
%%
%% A listener is added before anything can depend on it: a subscription before its SUBACK, and a
%% rule, stream, queue or trace before the next event. A look once a second finds the rest, and what
%% has gone. All changes pass through this process, so an older view never overwrites a newer one.
-module(emqx_agent_listeners).

-behaviour(gen_server).

-export([start_link/0, attach/1, subscribed/1, check/1, refresh/0]).
-export([init/1, handle_call/3, handle_cast/2, handle_info/2]).

-export_type([watch/0]).

-define(INTERVAL, 1000).
%% How many looks a subscription is believed without a route, which may still be replicating.
-define(GRACE, 10).

%% Holds a hash of the observers that the agent knows of.
-opaque watch() :: atomics:atomics_ref().

-type state() :: #{
    agent := emqx_agent_nif:agent() | undefined,
    watch := watch(),
    subscriptions := #{binary() => Grace :: non_neg_integer()},
    told := [binary()] | outdated
}.

-spec start_link() -> gen_server:start_ret().
start_link() ->
    gen_server:start_link({local, ?MODULE}, ?MODULE, [], []).

-spec attach(emqx_agent_nif:agent()) -> watch().
attach(Agent) ->
    gen_server:call(?MODULE, {attach, Agent}, infinity).

-spec subscribed(binary()) -> ok.
subscribed(Filter) ->
    case emqx_agent_routes:is_mirrored(Filter) of
        true -> gen_server:call(?MODULE, {subscribed, Filter}, infinity);
        false -> ok
    end.

%% EMQX announces no new rule, stream, queue or trace, so every event looks for them.
-spec check(watch()) -> ok.
check(Watch) ->
    case erlang:phash2(emqx_agent_routes:observers(), 1 bsl 32) =:= atomics:get(Watch, 1) of
        true -> ok;
        false -> refresh()
    end.

-spec refresh() -> ok.
refresh() ->
    gen_server:call(?MODULE, refresh, infinity).

-spec init([]) -> {ok, state()}.
init([]) ->
    {ok, #{agent => undefined, watch => atomics:new(1, []), subscriptions => #{}, told => []}}.

-spec handle_call(term(), gen_server:from(), state()) -> {reply, ok | watch(), state()}.
handle_call({attach, Agent}, _From, #{watch := Watch} = State) ->
    Filters = emqx_agent_routes:subscriptions(),
    announce(Filters),
    _ = erlang:send_after(?INTERVAL, self(), look),
    {reply, Watch, tell(believe(Filters, State#{agent := Agent}))};
handle_call({subscribed, Filter}, _From, State) ->
    announce([Filter]),
    {reply, ok, add([Filter], State)};
handle_call(refresh, _From, State) ->
    {reply, ok, tell(State)}.

-spec handle_cast({subscribed, [binary()]}, state()) -> {noreply, state()}.
handle_cast({subscribed, Filters}, State) ->
    {noreply, add(Filters, State)}.

-spec handle_info(term(), state()) -> {noreply, state()}.
handle_info(look, #{subscriptions := Subscriptions} = State) ->
    _ = erlang:send_after(?INTERVAL, self(), look),
    {noreply, tell(State#{subscriptions := maps:filtermap(fun age/2, Subscriptions)})};
handle_info(_Info, State) ->
    {noreply, State}.

%% Routes without a wildcard are in a hash table, which other nodes could search only by reading
%% all of it.
announce(Filters) ->
    abcast = gen_server:abcast(nodes(), ?MODULE, {subscribed, Filters}),
    ok.

add(Filters, #{agent := undefined} = State) ->
    believe(Filters, State);
add(Filters, #{agent := Agent} = State) ->
    lists:foreach(fun(Filter) -> emqx_agent_nif:add_listener(Agent, Filter) end, Filters),
    believe(Filters, State#{told := outdated}).

believe(Filters, #{subscriptions := Subscriptions} = State) ->
    New = maps:from_list([{Filter, grace(Filter)} || Filter <- Filters]),
    State#{subscriptions := maps:merge(Subscriptions, New)}.

grace(Filter) ->
    case emqx_agent_routes:is_routed(Filter) of
        true -> 0;
        false -> ?GRACE
    end.

age(Filter, Grace) ->
    case emqx_agent_routes:is_routed(Filter) of
        true -> {true, 0};
        false -> Grace > 0 andalso {true, Grace - 1}
    end.

tell(#{agent := undefined} = State) ->
    State;
tell(#{agent := Agent, watch := Watch, subscriptions := Subscriptions, told := Told} = State) ->
    Observers = emqx_agent_routes:observers(),
    Subscribed = maps:keys(Subscriptions) ++ emqx_agent_routes:wildcard_subscriptions(),
    Filters = lists:usort(Observers ++ Subscribed),
    Filters =:= Told orelse emqx_agent_nif:set_listeners(Agent, Filters),
    atomics:put(Watch, 1, erlang:phash2(Observers, 1 bsl 32)),
    State#{told := Filters}.
