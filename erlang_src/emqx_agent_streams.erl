%% EMQX Streams, as the stream and key-value tools use them.
-module(emqx_agent_streams).

-export([is_settled/0, is_last_value/1, write/3, read/4, delete/2]).
%% Runs on the node that leads the stream's shard.
-export([oldest/5]).

-define(READ_TIMEOUT, 30000).
-define(READ_BATCH, 100).

-type key() :: binary() | undefined.
%% A read ends with the record that takes the payloads past the size.
-type limit() :: {Count :: non_neg_integer(), Bytes :: non_neg_integer()}.
-type record() :: {TimeUs :: integer(), Key :: binary(), Payload :: binary()}.

%% Whether streams have started, or are not going to.
-spec is_settled() -> boolean().
is_settled() ->
    case emqx_streams_controller:status() of
        stopped -> emqx:get_config([streams, enable], false) =/= true;
        Status -> Status =:= started
    end.

-spec is_last_value(binary()) -> emqx_agent_nif:answer().
is_last_value(Name) ->
    with_stream(Name, fun(Stream) -> {ok, emqx_streams_prop:is_lastvalue(Stream)} end).

%% At QoS 1, the write returns only when it is stored.
-spec write(binary(), binary(), binary()) -> emqx_agent_nif:answer().
write(Name, Key, Payload) ->
    with_stream(Name, fun(#{topic_filter := Filter} = Stream) ->
        Topic = binary:replace(Filter, [<<"+">>, <<"#">>], <<"agent">>, [global]),
        Message = emqx_message:make(<<"emqx_agent">>, 1, Topic, Payload, #{}, #{}),
        outcome(emqx_streams_message_db:insert(Stream, Key, Message))
    end).

-spec delete(binary(), key()) -> emqx_agent_nif:answer().
delete(Name, Key) ->
    with_stream(Name, fun(Stream) ->
        outcome(emqx_streams_message_db:delete_key(Stream, level(Key)))
    end).

%% EMQX's own readers load every match, and from a replica that may lag behind a returned write.
%% This reads the storage under them, on the leader, and no more of it than the limit needs.
-spec read(binary(), key(), integer(), limit()) -> emqx_agent_nif:answer().
read(Name, Key, FromUs, Limit) ->
    with_stream(Name, fun(#{id := Id, topic_filter := Filter} = Stream) ->
        Database =
            case emqx_streams_prop:is_append_only(Stream) of
                true -> streams_message_regular;
                false -> streams_message_lastvalue
            end,
        Shard = emqx_ds:shard_of(Database, Id),
        Topic = [<<"topic">>, Filter, Id, <<"key">>, level(Key)],
        Args = [Database, Shard, Topic, max(0, FromUs), Limit],
        case leader(Database, Shard) of
            Node when Node =:= node() -> {ok, apply(?MODULE, oldest, Args)};
            Node -> {ok, erpc:call(Node, ?MODULE, oldest, Args, ?READ_TIMEOUT)}
        end
    end).

leader(Database, Shard) ->
    case emqx:running_nodes() of
        [_Alone] -> node();
        _ -> element(2, hd(emqx_ds_builtin_raft_shard:servers(Database, Shard, leader_preferred)))
    end.

%% The storage splits a stream into parts, each of which is in time order.
-spec oldest(atom(), binary(), [binary() | '#'], non_neg_integer(), limit()) -> [record()].
oldest(Database, Shard, Topic, FromUs, Limit) ->
    {Parts, []} = emqx_ds:get_streams(Database, Topic, FromUs, #{shard => Shard}),
    Merge = fun({_Slab, Part}, Oldest) ->
        {ok, Iterator} = emqx_ds:make_iterator(Database, Part, Topic, FromUs),
        within(Limit, lists:keymerge(1, Oldest, take(Database, Iterator, Limit)))
    end,
    lists:foldl(Merge, [], Parts).

take(Database, Iterator, {Count, Bytes} = Limit) when Count > 0, Bytes >= 0 ->
    case emqx_ds:next(Database, Iterator, min(Count, ?READ_BATCH)) of
        {ok, end_of_stream} ->
            [];
        {ok, _Iterator, []} ->
            [];
        {ok, Next, Batch} ->
            Records = [{Time, lists:last(Levels), payload(Data)} || {Levels, Time, Data} <- Batch],
            Records ++ take(Database, Next, lists:foldl(fun spend/2, Limit, Records))
    end;
take(_Database, _Iterator, _Spent) ->
    [].

within({Count, Bytes} = Limit, [Record | Records]) when Count > 0, Bytes >= 0 ->
    [Record | within(spend(Record, Limit), Records)];
within(_Limit, _Records) ->
    [].

spend({_Time, _Key, Payload}, {Count, Bytes}) ->
    {Count - 1, Bytes - byte_size(Payload)}.

payload(Stored) ->
    iolist_to_binary(emqx_message:payload(emqx_streams_message_db:decode_message(Stored))).

level(undefined) -> '#';
level(Key) -> Key.

with_stream(Name, Use) ->
    case emqx_streams_controller:status() =:= started andalso emqx_streams_registry:find(Name) of
        {ok, Stream} -> Use(Stream);
        not_found -> {error, not_found};
        false -> {error, disabled}
    end.

outcome(ok) -> {ok, ok};
outcome({error, Reason}) -> {error, emqx_agent_host:describe(error, Reason)}.
