%% The two tables that every node shares. Their keys and values mean nothing here.
-module(emqx_agent_store).

-behaviour(emqx_db_backup).

-export([open/0, read/2, scan/4, write/3]).
-export([backup_tables/0, on_backup_table_imported/2]).
%% Transactions, which a replicant sends to a core node.
-export([commit/3, rewrite/1]).

-define(SHARD, emqx_agent_shard).
-define(DEFINITIONS, emqx_agent_definitions).
-define(STATE, emqx_agent_state).
-define(MARKS, emqx_agent_marks).
-define(REPLICATION_TIMEOUT, 15000).

-type table() :: definitions | state.
%% `undefined' stands for an absent key.
-type entry() :: {binary(), binary() | undefined}.

%% From here on, the caller gets a `mnesia_table_event' for each change of a definition.
-spec open() -> ok.
open() ->
    ok = create(?DEFINITIONS, disc_copies),
    ok = create(?STATE, rocksdb_copies),
    ok = create(?MARKS, ram_copies),
    ok = mria:wait_for_tables([?DEFINITIONS, ?STATE, ?MARKS]),
    case mnesia:subscribe({table, ?DEFINITIONS, simple}) of
        {ok, _} -> ok;
        {error, {already_exists, _}} -> ok
    end.

create(Name, Storage) ->
    mria:create_table(Name, [
        {type, ordered_set},
        {rlog_shard, ?SHARD},
        {storage, Storage},
        {record_name, Name},
        {attributes, [key, value]}
    ]).

-spec read(table(), binary()) -> emqx_agent_nif:answer().
read(Table, Key) ->
    case Table =:= state andalso is_alone() of
        true -> {ok, value(mnesia:dirty_read(?STATE, Key))};
        false -> view(Table, fun(Name) -> value(mnesia:read(Name, Key)) end)
    end.

%% With no other node to keep in step, a write has been applied when it returns. Locks, which cost
%% several times as much as the storage, are then needed only for a condition.
is_alone() ->
    nodes() =:= [] andalso mria_rlog:role() =:= core.

-spec scan(table(), binary(), binary(), non_neg_integer()) -> emqx_agent_nif:answer().
scan(Table, Prefix, After, Limit) ->
    view(Table, fun(Name) ->
        ok = mnesia:read_lock_table(Name),
        entries(Name, first(Name, Prefix, After), Prefix, Limit)
    end).

first(_Name, Prefix, After) when After < Prefix -> Prefix;
first(Name, _Prefix, After) -> mnesia:dirty_next(Name, After).

entries(Name, Key, Prefix, Limit) when
    Limit > 0, binary_part(Key, 0, byte_size(Prefix)) =:= Prefix
->
    Found = [{Key, Value} || {_, _, Value} <- mnesia:dirty_read(Name, Key)],
    Found ++ entries(Name, mnesia:dirty_next(Name, Key), Prefix, Limit - length(Found));
entries(_Name, _Key, _Prefix, _Limit) ->
    [].

%% Mnesia announces a change, and answers its writer on another node, before it applies it here. A
%% reader's lock waits for the whole transaction.
view(Table, Read) ->
    outcome(mria:ro_transaction(?SHARD, fun() -> {ok, Read(name(Table))} end)).

name(definitions) -> ?DEFINITIONS;
name(state) -> ?STATE.

-spec write(table(), entry() | undefined, [entry()]) -> emqx_agent_nif:answer().
write(Table, Condition, Changes) ->
    Answer =
        case Table =:= state andalso Condition =:= undefined andalso is_alone() of
            true -> {ok, lists:foreach(fun write_unlocked/1, Changes)};
            false -> transaction(fun ?MODULE:commit/3, [name(Table), Condition, Changes])
        end,
    flushed(Answer, fun emqx_agent_flusher:flush/0).

write_unlocked({Key, undefined}) -> mnesia:dirty_delete(?STATE, Key);
write_unlocked({Key, Value}) -> mnesia:dirty_write({?STATE, Key, Value}).

transaction(Function, Args) ->
    outcome(mria:sync_transaction(?SHARD, Function, Args, ?REPLICATION_TIMEOUT)).

outcome({atomic, Answer}) -> Answer;
outcome({aborted, condition_failed}) -> {error, condition_failed};
outcome(Failure) -> {error, emqx_agent_host:describe(error, Failure)}.

flushed({ok, _} = Answer, Flush) ->
    case Flush() of
        true -> Answer;
        false -> {error, <<"the change was made, but could not be written to disk">>}
    end;
flushed(Error, _Flush) ->
    Error.

-spec commit(atom(), entry() | undefined, [entry()]) -> {ok, ok}.
commit(Name, {Key, Expected}, Changes) ->
    value(mnesia:read(Name, Key, write)) =:= Expected orelse mnesia:abort(condition_failed),
    commit(Name, undefined, Changes);
commit(Name, undefined, Changes) ->
    Apply = fun
        ({Key, undefined}) -> mnesia:delete({Name, Key});
        ({Key, Value}) -> mnesia:write({Name, Key, Value})
    end,
    %% Mria sends replicants a transaction of several changes only if one is outside RocksDB, so
    %% each also deletes from a table that is always empty.
    ok = mnesia:delete({?MARKS, self()}),
    {ok, lists:foreach(Apply, Changes)}.

value([{_, _, Value}]) -> Value;
value([]) -> undefined.

%% EMQX also asks a plugin that is installed but has never started.
-spec backup_tables() -> {binary(), [atom()]}.
backup_tables() ->
    {<<"emqx_agent">>, [Name || Name <- mnesia:system_info(tables), Name =:= ?DEFINITIONS]}.

%% A restore bypasses the table's subscribers. Writing every record again reaches them on all nodes.
-spec on_backup_table_imported(atom(), map()) -> ok | {error, atom() | binary()}.
on_backup_table_imported(Name, _Options) ->
    Answer = transaction(fun ?MODULE:rewrite/1, [Name]),
    case flushed(Answer, fun emqx_agent_flusher:flush_alone/0) of
        {ok, _} -> ok;
        {error, _} = Error -> Error
    end.

-spec rewrite(atom()) -> {ok, ok}.
rewrite(Name) ->
    {ok, lists:foreach(fun mnesia:write/1, mnesia:match_object(Name, {Name, '_', '_'}, write))}.
