%% The callbacks that EMQX calls on a plugin.
-module(emqx_agent_app).

-behaviour(application).

-export([start/2, stop/1]).
-export([on_config_changed/2, on_health_check/1, on_handle_api_call/4]).

%% EMQX gives a plugin 10 s to start. A slower start goes on in the background.
-define(START_TIMEOUT, 8000).

-spec start(application:start_type(), term()) -> {ok, pid()} | {error, term()}.
start(_Type, _Args) ->
    case emqx_agent_nif:load() of
        ok -> start_supervisor();
        {error, _} = Error -> Error
    end.

start_supervisor() ->
    {ok, Supervisor} = emqx_agent_sup:start_link(),
    case emqx_agent_runtime:await_start(?START_TIMEOUT) of
        ok ->
            {ok, Supervisor};
        {error, _} = Error ->
            unlink(Supervisor),
            ok = proc_lib:stop(Supervisor),
            Error
    end.

%% Finds something to do only if the supervisor or the runtime's process was killed.
-spec stop(term()) -> ok.
stop(_State) ->
    emqx_agent_runtime:shut_down().

%% Also called while the plugin is stopped, and before it has ever started.
-spec on_config_changed(map(), map()) -> ok | {error, binary()}.
on_config_changed(Old, New) ->
    Agent = emqx_agent_runtime:agent(),
    Steps = [
        fun emqx_agent_nif:load/0,
        fun() -> emqx_agent_nif:configure(undefined, New) end,
        fun() -> emqx_agent_upgrade:safeguard(Old) end,
        fun() -> apply_config(Agent, New) end
    ],
    lists:foldl(
        fun
            (Step, ok) -> Step();
            (_Step, Error) -> Error
        end,
        ok,
        Steps
    ).

apply_config(undefined, _Config) ->
    ok;
apply_config(Agent, Config) ->
    ok = emqx_agent_nif:configure(Agent, Config),
    ok = emqx_authz_cache:drain_cache(),
    emqx_agent_access:enforce(Agent).

-spec on_health_check(map()) -> ok | {error, binary()}.
on_health_check(_Options) ->
    emqx_agent_runtime:health().

-spec on_handle_api_call(atom(), [binary()], map(), map()) -> emqx_agent_rest:response().
on_handle_api_call(Method, Path, Request, Context) ->
    emqx_agent_rest:handle(emqx_agent_runtime:agent(), Method, Path, Request, Context).
