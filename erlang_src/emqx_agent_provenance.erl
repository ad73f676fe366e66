%% On whose authority a message is published. It travels in a header, which clients cannot set.
-module(emqx_agent_provenance).

-export([header/1, publishing/1, stamp/2, of_message/1]).

-export_type([provenance/0]).

-define(HEADER, emqx_agent_provenance).
-define(DEPTH, emqx_agent_depth).

%% A report is for subscribers only.
-type provenance() :: report | {emqx_agent_nif:standing(), Depth :: non_neg_integer()}.

%% EMQX writes headers as JSON in some places, so the value is not a tuple.
-spec header(provenance()) -> map().
header(report) -> #{?HEADER => report};
header({Standing, Depth}) -> #{?HEADER => #{standing => Standing, depth => Depth}}.

%% Rules run in the publishing process, so what they republish continues this message's chain, and
%% a loop through a rule ends like any other.
-spec publishing(provenance()) -> ok.
publishing(report) -> set_depth(0);
publishing({_Standing, Depth}) -> set_depth(Depth).

set_depth(Depth) ->
    _ = put(?DEPTH, Depth),
    ok.

%% Settles the provenance of a message that another process will publish later.
-spec stamp(emqx_agent_nif:agent(), Message) -> Message.
stamp(Agent, Message) ->
    case of_message(emqx_message:to_map(Message)) of
        report ->
            Message;
        {Sender, Depth} ->
            Standing = emqx_agent_nif:standing(Agent, Sender),
            emqx_message:set_headers(header({Standing, Depth}), Message)
    end.

%% Must run in the publishing process.
-spec of_message(map()) -> report | {emqx_agent_nif:sender(), Depth :: non_neg_integer()}.
of_message(#{headers := #{?HEADER := report}}) ->
    report;
of_message(#{headers := #{?HEADER := #{standing := Standing, depth := Depth}}}) ->
    {Standing, Depth};
of_message(#{from := From, headers := Headers}) ->
    case get(?DEPTH) of
        undefined -> {sender(From, Headers), 0};
        Depth -> {sender(From, Headers), Depth}
    end.

sender(_RuleId, #{republish_by := _}) ->
    operator;
%% Parts of the broker name themselves with an atom. So does one gateway, for its devices.
sender(From, _Headers) when is_atom(From), From =/= jt808 ->
    operator;
sender(_From, Headers) ->
    case emqx_agent_client:current() of
        undefined -> absent_sender(Headers);
        Client -> Client
    end.

%% A client's message can outlive its connection: the will of a durable session, a message that was
%% delayed while the plugin was stopped, one from a linked cluster. And some gateways publish
%% without headers or authorization, from a process that logs its peer's address.
absent_sender(Headers) ->
    case {maps:with([username, peerhost, properties], Headers), logger:get_process_metadata()} of
        {_, #{peername := _}} -> device;
        {Marks, _} when map_size(Marks) > 0 -> device;
        _ -> operator
    end.
