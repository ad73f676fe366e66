%% `emqx ctl agent'.
-module(emqx_agent_cli).

-export([add/0, remove/0, agent/1]).

-spec add() -> ok.
add() ->
    emqx_ctl:register_command(agent, {?MODULE, agent}, []).

-spec remove() -> ok.
remove() ->
    emqx_ctl:unregister_command(agent).

-spec agent([string()]) -> ok | {error, binary()}.
agent(["status"]) ->
    case summary(emqx_agent_runtime:agent()) of
        {ok, Text} ->
            emqx_ctl:print("~ts", [Text]);
        {error, Problem} = Error ->
            emqx_ctl:warning("MQTT Agent: ~ts~n", [Problem]),
            Error
    end;
agent(_Arguments) ->
    emqx_ctl:usage([{"agent status", "Show MQTT Agent's health, and the runs of each pipeline"}]).

summary(undefined) -> {error, <<"the plugin is starting or stopping">>};
summary(Agent) -> emqx_agent_nif:summary(Agent).
