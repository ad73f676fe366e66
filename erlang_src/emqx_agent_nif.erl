%% The functions of the native library, which `native/nif' implements.
-module(emqx_agent_nif).

-export([load/0]).
-export([start/4, stop/1, configure/2, health/1, import_legacy/2, resume/1]).
-export([screen/3, accept/4, client_event/4, acknowledge/4, notify/2]).
-export([standing/2, permits/4, request/3]).
-export([set_listeners/2, add_listener/2, definitions_changed/1, set_peers/2, peer_message/3]).
-export([publications/1, confirm/2, reply/2, metrics/1, summary/1]).

-export_type([agent/0, ticket/0, standing/0, client/0, sender/0, verdict/0, answer/0, processes/0]).

-type agent() :: reference().
-type ticket() :: {Book :: reference(), pos_integer()}.
-type standing() :: operator | device.
-type client() :: {
    Id :: binary(),
    Username :: binary() | undefined,
    IsSuperuser :: boolean(),
    IsAuthenticated :: boolean(),
    TcpAddress :: inet:ip_address() | undefined
}.
-type sender() :: client() | standing().
-type verdict() :: ignored | taken | {pending, ticket()} | refused | forbidden.
-type publication() :: {
    Topic :: binary(),
    Payload :: binary(),
    QoS :: 0..2,
    Properties :: map(),
    emqx_agent_provenance:provenance()
}.
-type answer() :: {ok, term()} | {error, atom() | binary()}.
-type processes() :: #{host := pid(), publishers := [pid()], peers := pid(), reporter := pid()}.

-define(NATIVE, erlang:nif_error(not_loaded)).

%% More could hold a scheduler for a millisecond, and goes to a dirty one.
-define(MAX_COPIED_BYTES, 262144).
-define(MAX_COPIED_PROPERTIES, 1024).
-define(MAX_PARSED_BYTES, 8192).

%% Not an `-on_load' function: a reinstall loads this module while its old code still holds a
%% library, and the VM would ask that library to upgrade. The file's name holds a hash of its
%% content, because the system's loader never reads one path twice.
-spec load() -> ok | {error, binary()}.
load() ->
    [Architecture | _] = string:split(erlang:system_info(system_architecture), "-"),
    Folder = filename:join([filename:dirname(code:which(?MODULE)), "..", "priv", "native"]),
    case filelib:wildcard("emqx_agent_nif-" ++ Architecture ++ "-*.so", Folder) of
        [File] ->
            _ = code:purge(?MODULE),
            case erlang:load_nif(filename:join(Folder, filename:rootname(File)), 0) of
                ok -> ok;
                {error, {reload, _}} -> ok;
                {error, {_, Text}} -> {error, unicode:characters_to_binary(Text)}
            end;
        _ ->
            {error, iolist_to_binary(["this package has no library for ", Architecture])}
    end.

-spec start(Config :: map(), node(), DataDir :: binary(), processes()) ->
    {ok, agent()} | {error, binary()}.
start(_Config, _Node, _DataDir, _Processes) -> ?NATIVE.

%% Drains the agent and joins its threads. Afterwards the other functions do nothing.
-spec stop(agent()) -> ok.
stop(_Agent) -> ?NATIVE.

-spec configure(agent() | undefined, Config :: map()) -> ok | {error, binary()}.
configure(_Agent, _Config) -> ?NATIVE.

-spec health(agent()) -> ok | {error, binary()}.
health(_Agent) -> ?NATIVE.

%% The samples are in the form that `prometheus_model_helpers' takes for their type.
-spec metrics(agent()) ->
    [{Name :: binary(), Help :: binary(), counter | gauge | histogram, Samples :: [tuple()]}].
metrics(_Agent) -> ?NATIVE.

-spec summary(agent()) -> {ok, Text :: binary()} | {error, binary()}.
summary(_Agent) -> ?NATIVE.

-spec import_legacy(agent(), Config :: map()) -> {ok, map() | undefined} | {error, binary()}.
import_legacy(_Agent, _Config) -> ?NATIVE.

-spec resume(agent()) -> ok.
resume(_Agent) -> ?NATIVE.

%% Unless the payload is a binary, the topic alone decides.
-spec screen(agent(), Topic :: binary(), Payload :: term()) -> ignored | taken | wanted.
screen(_Agent, _Topic, _Payload) -> ?NATIVE.

%% A message that is costly to read is read on another thread, which sends `{Tag, verdict()}'.
%% A new ticket goes into the book of `Previous', an earlier ticket of the caller.
-spec accept(
    agent(),
    Message :: map(),
    {sender(), emqx_agent_provenance:link()},
    Previous :: ticket() | undefined
) -> verdict() | {reading, Tag :: reference()}.
accept(Agent, Message, Provenance, Previous) ->
    case is_large(Message) of
        false -> accept_small(Agent, Message, Provenance, Previous);
        true -> accept_large(Agent, Message, Provenance, Previous)
    end.

is_large(#{headers := #{properties := #{'User-Property' := Pairs}}}) when
    length(Pairs) > ?MAX_COPIED_PROPERTIES
->
    true;
is_large(#{payload := Payload}) ->
    iolist_size(Payload) > ?MAX_COPIED_BYTES.

accept_small(_Agent, _Message, _Provenance, _Previous) -> ?NATIVE.
accept_large(_Agent, _Message, _Provenance, _Previous) -> ?NATIVE.

-spec client_event(agent(), Topic :: binary(), Fields :: map(), client()) -> ok.
client_event(_Agent, _Topic, _Fields, _Client) -> ?NATIVE.

%% Once the ticket's event is journaled or lost, has the calling connection send a PUBACK with one
%% of the two reason codes, or without a code disconnect. For one book, the calls keep their order.
-spec acknowledge(ticket(), PacketId :: pos_integer(), byte(), IfLost :: byte() | undefined) -> ok.
acknowledge(_Ticket, _PacketId, _IfKept, _IfLost) -> ?NATIVE.

%% The same, but sends the caller `{Tag, taken | refused}'.
-spec notify(ticket(), Tag :: reference()) -> ok.
notify(_Ticket, _Tag) -> ?NATIVE.

-spec standing(agent(), sender()) -> standing().
standing(_Agent, _Sender) -> ?NATIVE.

-spec permits(agent(), client(), publish | subscribe, Topic :: binary()) -> boolean().
permits(_Agent, _Client, _Action, _Topic) -> ?NATIVE.

%% After `ok', the caller gets `{Tag, Status, Headers, Body}'.
-spec request(agent(), Tag :: reference(), Request :: map()) -> ok | error.
request(_Agent, _Tag, _Request) -> ?NATIVE.

-spec set_listeners(agent(), Filters :: [binary()]) -> ok.
set_listeners(_Agent, _Filters) -> ?NATIVE.

-spec add_listener(agent(), Filter :: binary()) -> ok.
add_listener(_Agent, _Filter) -> ?NATIVE.

-spec definitions_changed(agent()) -> ok.
definitions_changed(_Agent) -> ?NATIVE.

-spec set_peers(agent(), [node()]) -> ok.
set_peers(_Agent, _Nodes) -> ?NATIVE.

-spec peer_message(agent(), node(), binary()) -> ok.
peer_message(Agent, Node, Message) when byte_size(Message) > ?MAX_PARSED_BYTES ->
    large_peer_message(Agent, Node, Message);
peer_message(Agent, Node, Message) ->
    small_peer_message(Agent, Node, Message).

small_peer_message(_Agent, _Node, _Message) -> ?NATIVE.
large_peer_message(_Agent, _Node, _Message) -> ?NATIVE.

-spec publications(Batch :: reference()) -> [publication()].
publications(_Batch) -> ?NATIVE.

-spec confirm(Batch :: reference(), Outcomes :: [ok | binary()]) -> ok.
confirm(_Batch, _Outcomes) -> ?NATIVE.

-spec reply(Call :: reference(), answer()) -> ok.
reply(_Call, _Answer) -> ?NATIVE.
