%% The other nodes on which the agent runs, and the messages to and from them.
%%
%% This process takes its name only once its agent runs. It greets a peer before it sends it
%% anything else, so the peer's agent knows the sender of every message.
-module(emqx_agent_peers).

-behaviour(gen_server).

-export([start_link/0, attach/2]).
-export([init/1, handle_call/3, handle_cast/2, handle_info/2]).

-define(LOOKUP_TIMEOUT, 2000).

-type state() :: #{agent := emqx_agent_nif:agent() | undefined, peers := #{binary() => pid()}}.

-spec start_link() -> gen_server:start_ret().
start_link() ->
    gen_server:start_link(?MODULE, [], []).

%% Returns when the agent knows its peers.
-spec attach(pid(), emqx_agent_nif:agent()) -> ok.
attach(Server, Agent) ->
    gen_server:call(Server, {attach, Agent}, infinity).

-spec init([]) -> {ok, state()}.
init([]) ->
    {ok, #{agent => undefined, peers => #{}}}.

-spec handle_call({attach, emqx_agent_nif:agent()}, gen_server:from(), state()) ->
    {reply, ok, state()}.
handle_call({attach, Agent}, _From, State) ->
    true = register(?MODULE, self()),
    ok = net_kernel:monitor_nodes(true),
    Nodes = emqx:running_nodes() -- [node()],
    Found = erpc:multicall(Nodes, erlang, whereis, [?MODULE], ?LOOKUP_TIMEOUT),
    %% A node that has just booted is connected to replicants that it does not list yet.
    lists:foreach(fun(Node) -> greet({?MODULE, Node}) end, nodes()),
    Pids = [Pid || {ok, Pid} <- Found, is_pid(Pid)],
    {reply, ok, lists:foldl(fun meet/2, State#{agent := Agent}, Pids)}.

-spec handle_cast(term(), state()) -> {noreply, state()}.
handle_cast(_Request, State) ->
    {noreply, State}.

-spec handle_info(term(), state()) -> {noreply, state()}.
handle_info({send, Peer, Message}, #{peers := Peers} = State) ->
    _ = is_map_key(Peer, Peers) andalso send(maps:get(Peer, Peers), {message, node(), Message}),
    {noreply, State};
handle_info({message, Node, Message}, #{agent := Agent} = State) ->
    ok = emqx_agent_nif:peer_message(Agent, Node, Message),
    {noreply, State};
handle_info({hello, Pid, Cores}, State) ->
    case is_same_cluster(node(Pid), Cores, emqx:cluster_nodes(cores)) of
        true -> {noreply, meet(Pid, State)};
        false -> {noreply, State}
    end;
handle_info({nodeup, Node}, State) ->
    greet({?MODULE, Node}),
    {noreply, State};
handle_info({'DOWN', _, process, Pid, _}, #{peers := Peers} = State) ->
    {noreply, update(maps:filter(fun(_, Known) -> Known =/= Pid end, Peers), State)};
handle_info(_Info, State) ->
    {noreply, State}.

%% A node that has left the cluster can still be connected to it. A core node lists all cores of its
%% cluster, and a replicant those that it last saw running.
is_same_cluster(Node, Theirs, Ours) ->
    case {lists:member(Node, Theirs), lists:member(node(), Ours)} of
        {true, _} -> Ours -- Theirs =:= [];
        {false, true} -> Theirs -- Ours =:= [];
        {false, false} -> Theirs -- Ours =/= Theirs
    end.

meet(Pid, #{peers := Peers} = State) ->
    Name = atom_to_binary(node(Pid)),
    case Peers of
        #{Name := Pid} ->
            State;
        _ ->
            _ = monitor(process, Pid),
            greet(Pid),
            %% A peer that restarted has lost what it held, so the agent first sees it go.
            update(Peers#{Name => Pid}, update(maps:remove(Name, Peers), State))
    end.

update(Peers, #{peers := Peers} = State) ->
    State;
update(Peers, #{agent := Agent} = State) ->
    ok = emqx_agent_nif:set_peers(Agent, [node(Pid) || Pid <- maps:values(Peers)]),
    State#{peers := Peers}.

greet(Peer) ->
    send(Peer, {hello, self(), emqx:cluster_nodes(cores)}).

send(To, Message) ->
    _ = erlang:send(To, Message, [noconnect]),
    ok.
