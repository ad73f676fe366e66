%% Takes Mnesia's log to the disk of every core node, once for all who wait for that.
%%
%% Mnesia buffers its log for seconds, and replays it at a start. A kill therefore loses the latest
%% changes of a `disc_copies' table, and puts older values over the latest ones in RocksDB.
-module(emqx_agent_flusher).

-export([start_link/0, flush/0, flush_alone/0]).

-define(TIMEOUT, 3000).

-spec start_link() -> {ok, pid()}.
start_link() ->
    Pid = proc_lib:spawn_link(fun loop/0),
    true = register(?MODULE, Pid),
    {ok, Pid}.

%% Covers the changes that had returned when it was called.
-spec flush() -> boolean().
flush() ->
    Tag = monitor(process, ?MODULE, [{alias, reply_demonitor}]),
    ?MODULE ! {flush, Tag},
    receive
        {Tag, IsFlushed} -> IsFlushed;
        {'DOWN', Tag, _, _, _} -> false
    end.

%% The same, without this process, so also while the plugin is stopped.
-spec flush_alone() -> boolean().
flush_alone() ->
    Cores = lists:usort([node() | mria_membership:running_core_nodelist()]),
    %% A transaction on tables of two kinds counts only once its decision is in the log, and returns
    %% as soon as it has asked this server to put it there.
    _ = erpc:multicall(Cores, mnesia_recover, sync, [], ?TIMEOUT),
    lists:member({ok, ok}, erpc:multicall(Cores, mnesia, sync_log, [], ?TIMEOUT)).

loop() ->
    Tags = waiting(infinity),
    IsFlushed = flush_alone(),
    lists:foreach(fun(Tag) -> Tag ! {Tag, IsFlushed} end, Tags),
    loop().

waiting(Timeout) ->
    receive
        {flush, Tag} -> [Tag | waiting(0)]
    after Timeout -> []
    end.
