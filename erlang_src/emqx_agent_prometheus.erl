%% Adds the agent's metrics to EMQX's own scrape, as a collector of its `prometheus' library.
-module(emqx_agent_prometheus).

-export([attach/0, detach/0]).
-export([collect_mf/2, deregister_cleanup/1]).

-define(REGISTRY, default).
-define(ATTACHED, {?MODULE, attached}).

%% EMQX can be run without its Prometheus feature.
-spec attach() -> ok.
attach() ->
    case whereis(prometheus_sup) of
        undefined ->
            ok;
        _ ->
            persistent_term:put(?ATTACHED, true),
            prometheus_registry:register_collector(?REGISTRY, ?MODULE)
    end.

-spec detach() -> ok.
detach() ->
    case persistent_term:erase(?ATTACHED) andalso is_pid(whereis(prometheus_sup)) of
        true -> prometheus_registry:deregister_collector(?REGISTRY, ?MODULE);
        false -> ok
    end.

-spec collect_mf(atom(), fun((tuple()) -> term())) -> ok.
collect_mf(_Registry, Callback) ->
    lists:foreach(
        fun({Name, Help, Type, Samples}) ->
            Callback(prometheus_model_helpers:create_mf(Name, Help, Type, Samples))
        end,
        families(emqx_agent_runtime:agent())
    ).

families(undefined) -> [];
families(Agent) -> emqx_agent_nif:metrics(Agent).

%% EMQX removes every collector but its own whenever its Prometheus settings change.
-spec deregister_cleanup(atom()) -> ok.
deregister_cleanup(_Registry) ->
    case persistent_term:get(?ATTACHED, false) of
        true -> attach();
        false -> ok
    end.
