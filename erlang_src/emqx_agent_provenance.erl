%% On whose authority a message is published. It travels in a header, which clients cannot set.
-module(emqx_agent_provenance).

-export([header/1, publishing/1, stamp/2, of_message/1]).

-export_type([provenance/0, link/0]).

-define(HEADER, emqx_agent_provenance).
-define(LINK, emqx_agent_link).

%% The core's note of where a message stands in a chain of runs. Outside any chain it is 0.
-type link() :: non_neg_integer().
%% A report is for subscribers only.
-type provenance() :: report | {emqx_agent_nif:standing(), link()}.

%% EMQX writes headers as JSON in some places, so the value is not a tuple.
-spec header(provenance()) -> map().
header(report) -> #{?HEADER => report};
header({Standing, Link}) -> #{?HEADER => #{standing => Standing, link => Link}}.

%% Rules run in the publishing process, so what they republish continues this message's chain, and
%% a loop through a rule ends like any other.
-spec publishing(provenance()) -> ok.
publishing(report) -> set_link(0);
publishing({_Standing, Link}) -> set_link(Link).

set_link(Link) ->
    _ = put(?LINK, Link),
    ok.

%% Settles the provenance of a message that another process will publish later.
-spec stamp(emqx_agent_nif:agent(), Message) -> Message.
stamp(Agent, Message) ->
    case of_message(emqx_message:to_map(Message)) of
        report ->
            Message;
        {Sender, Link} ->
            Standing = emqx_agent_nif:standing(Agent, Sender),
            emqx_message:set_headers(header({Standing, Link}), Message)
    end.

%% Must run in the publishing process.
-spec of_message(map()) -> report | {emqx_agent_nif:sender(), link()}.
of_message(#{headers := #{?HEADER := report}}) ->
    report;
of_message(#{headers := #{?HEADER := #{standing := Standing} = Header}}) ->
    {Standing, maps:get(link, Header, 0)};
of_message(#{from := From, headers := Headers}) ->
    case get(?LINK) of
        undefined -> {sender(From, Headers), 0};
        Link -> {sender(From, Headers), Link}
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
