%% The native library holds the pids of these processes, so they restart together. The runtime
%% comes last: it stops first, and the others serve it while it drains.
-module(emqx_agent_sup).

-behaviour(supervisor).

-export([start_link/0, processes/0, init/1]).

-spec start_link() -> supervisor:startlink_ret().
start_link() ->
    supervisor:start_link({local, ?MODULE}, ?MODULE, []).

-spec processes() -> emqx_agent_nif:processes().
processes() ->
    %% With a time-out: a supervisor that is waiting for the caller to stop does not answer.
    Listed = erpc:call(node(), supervisor, which_children, [?MODULE], 3000),
    Children = [{Id, Pid} || {Id, Pid, _, _} <- Listed, is_pid(Pid)],
    Named = maps:with([host, peers, reporter], maps:from_list(Children)),
    Named#{publishers => [Pid || {{publisher, _}, Pid} <- Children]}.

-spec init([]) -> {ok, {supervisor:sup_flags(), [supervisor:child_spec()]}}.
init([]) ->
    %% Publishing can block on a stream or a rule's action, so even a small machine has several.
    Publishers = lists:seq(1, max(4, min(16, erlang:system_info(schedulers_online)))),
    Runtime = child(runtime, emqx_agent_runtime),
    Children =
        [child({publisher, N}, emqx_agent_publisher) || N <- Publishers] ++
            [
                child(reporter, emqx_agent_reporter),
                child(flusher, emqx_agent_flusher),
                child(host, emqx_agent_host),
                child(peers, emqx_agent_peers),
                child(listeners, emqx_agent_listeners),
                Runtime#{shutdown => 20000}
            ],
    {ok, {#{strategy => one_for_all, intensity => 3, period => 60}, Children}}.

child(Id, Module) ->
    #{id => Id, start => {Module, start_link, []}}.
