%% Owns the native agent: starts it, connects it to the broker, and stops it.
-module(emqx_agent_runtime).

-behaviour(gen_server).

-export([start_link/0, await_start/1, shut_down/0, agent/0, health/0]).
-export([init/1, handle_continue/2, handle_call/3, handle_cast/2, handle_info/2, terminate/2]).

%% A persistent term, so that REST and health checks never wait for this process.
-define(STATUS, {?MODULE, status}).

-define(RETRY_INTERVAL, 5000).
-define(READY_INTERVAL, 100).
%% After a minute, runs resume anyway, and those that need what is missing fail visibly.
-define(READY_ATTEMPTS, 600).
%% Which agents we host decides who may subscribe to what, and the core loads them in its own time.
-define(ENFORCE_DELAY, 1000).

-type status() :: #{agent => emqx_agent_nif:agent(), problem => binary()}.
-type state() :: #{started := ok | {error, binary()}, enforcing := boolean()}.

-spec start_link() -> gen_server:start_ret().
start_link() ->
    gen_server:start_link({local, ?MODULE}, ?MODULE, [], []).

%% Also `ok' if the start is still under way after the time-out.
-spec await_start(timeout()) -> ok | {error, term()}.
await_start(Timeout) ->
    try
        gen_server:call(?MODULE, started, Timeout)
    catch
        exit:{timeout, _} -> ok;
        exit:{Reason, _} -> {error, Reason}
    end.

%% The hooks outlast the drain, during which runs still trigger each other and await answers.
-spec shut_down() -> ok.
shut_down() ->
    ok = emqx_agent_cli:remove(),
    ok = emqx_agent_prometheus:detach(),
    case agent() of
        undefined -> ok;
        Agent -> emqx_agent_nif:stop(Agent)
    end,
    ok = emqx_agent_hooks:remove(),
    ok = emqx_agent_hearing:close(),
    _ = persistent_term:erase(?STATUS),
    ok.

-spec agent() -> emqx_agent_nif:agent() | undefined.
agent() ->
    maps:get(agent, status(), undefined).

-spec health() -> ok | {error, binary()}.
health() ->
    case status() of
        #{problem := Problem} -> {error, Problem};
        #{agent := Agent} -> emqx_agent_nif:health(Agent)
    end.

-spec status() -> status().
status() ->
    persistent_term:get(?STATUS, #{problem => <<"the plugin is starting">>}).

-spec init([]) -> {ok, state(), {continue, start}}.
init([]) ->
    process_flag(trap_exit, true),
    {ok, #{started => ok, enforcing => false}, {continue, start}}.

-spec handle_continue(start, state()) -> {noreply, state()}.
handle_continue(start, State) ->
    {noreply, State#{started := start()}}.

-spec handle_call(started, gen_server:from(), state()) -> {reply, ok | {error, binary()}, state()}.
handle_call(started, _From, #{started := Started} = State) ->
    {reply, Started, State}.

-spec handle_cast(term(), state()) -> {noreply, state()}.
handle_cast(_Request, State) ->
    {noreply, State}.

-spec handle_info(term(), state()) -> {noreply, state()}.
handle_info(start, State) ->
    handle_continue(start, State);
handle_info(_Info, #{started := {error, _}} = State) ->
    {noreply, State};
handle_info({mnesia_table_event, _}, #{enforcing := Enforcing} = State) ->
    ok = emqx_agent_nif:definitions_changed(agent()),
    Enforcing orelse later(?ENFORCE_DELAY, enforce),
    {noreply, State#{enforcing := true}};
handle_info(enforce, State) ->
    ok = emqx_agent_access:enforce(agent()),
    {noreply, State#{enforcing := false}};
handle_info(upgrade, State) ->
    upgrade(agent()),
    {noreply, State};
handle_info({resume, Attempts}, State) ->
    resume(agent(), Attempts),
    {noreply, State};
handle_info(_Info, State) ->
    {noreply, State}.

-spec terminate(term(), state()) -> ok.
terminate(_Reason, _State) ->
    shut_down().

start() ->
    ok = shut_down(),
    ok = emqx_agent_store:open(),
    ok = emqx_agent_hearing:open(),
    DataDir = unicode:characters_to_binary(filename:join(emqx:data_dir(), "emqx_agent")),
    #{peers := Peers} = Processes = emqx_agent_sup:processes(),
    case emqx_agent_nif:start(emqx_agent_upgrade:config(), node(), DataDir, Processes) of
        {ok, Agent} ->
            persistent_term:put(?STATUS, maps:put(agent, Agent, status())),
            ok = emqx_agent_peers:attach(Peers, Agent),
            ok = emqx_agent_hooks:add(Agent),
            ok = emqx_agent_access:enforce(Agent),
            ok = emqx_agent_cli:add(),
            upgrade(Agent),
            resume(Agent, ?READY_ATTEMPTS);
        {error, Problem} ->
            persistent_term:put(?STATUS, #{problem => Problem}),
            logger:error(#{msg => "agent_start_failed", reason => Problem}),
            later(?RETRY_INTERVAL, start),
            {error, Problem}
    end.

upgrade(Agent) ->
    case emqx_agent_upgrade:run(Agent) of
        ok ->
            persistent_term:put(?STATUS, #{agent => Agent});
        {error, Problem} ->
            Status = #{agent => Agent, problem => Problem},
            Status =:= status() orelse
                logger:error(#{msg => "agent_upgrade_failed", reason => Problem}),
            persistent_term:put(?STATUS, Status),
            later(?RETRY_INTERVAL, upgrade)
    end.

resume(Agent, Attempts) ->
    case Attempts =:= 0 orelse is_broker_ready() of
        true ->
            ok = emqx_agent_prometheus:attach(),
            emqx_agent_nif:resume(Agent);
        false ->
            later(?READY_INTERVAL, {resume, Attempts - 1})
    end.

%% EMQX does not order plugins after the applications that hold providers, metrics and streams.
is_broker_ready() ->
    Needed = lists:filter(
        fun emqx_machine_features:is_umbrella_application_enabled/1,
        [emqx_ai_completion, emqx_prometheus, emqx_streams]
    ),
    try application:which_applications(1000) of
        Running ->
            Needed -- [App || {App, _, _} <- Running] =:= [] andalso emqx_agent_streams:is_settled()
    catch
        %% The application controller does not answer while it waits for this plugin to stop.
        exit:{timeout, _} -> false
    end.

later(Delay, Message) ->
    _ = erlang:send_after(Delay, self(), Message),
    ok.
