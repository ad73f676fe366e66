%% Hands published messages to the agent, and acknowledges them as its verdict says.
%% Both hooks run in the publishing process, and the first tells the second through its dictionary.
-module(emqx_agent_intake).

-export([on_publish/4, on_puback/5]).

-define(VERDICT, emqx_agent_verdict).
-define(LAST_TICKET, emqx_agent_last_ticket).

-define(SUCCESS, 16#00).
-define(NOT_AUTHORIZED, 16#87).
-define(QUOTA_EXCEEDED, 16#97).

-define(VERDICT_TIMEOUT, 30000).

-spec on_publish(
    Message, emqx_agent_hearing:table(), emqx_agent_nif:agent(), emqx_agent_listeners:watch()
) -> ok | {ok | stop, Message}.
on_publish(Message, Hearing, Agent, Listeners) ->
    Topic = emqx_message:topic(Message),
    case emqx_agent_hearing:may_matter(Hearing, Topic) of
        true -> screen(Topic, Message, Agent, Listeners);
        false -> ok
    end.

screen(<<"$delayed/", _/binary>>, Message, Agent, _Listeners) ->
    {ok, emqx_agent_provenance:stamp(Agent, Message)};
screen(Topic, Message, Agent, Listeners) ->
    case emqx_agent_nif:screen(Agent, Topic, emqx_message:payload(Message)) of
        ignored -> ok;
        taken -> turn_down(emqx_message:qos(Message), Message);
        wanted -> offer(Message, Agent, Listeners)
    end.

turn_down(1, Message) -> act(taken, puback(emqx_message:to_map(Message)), Message);
turn_down(_QoS, _Message) -> ok.

offer(Message, Agent, Listeners) ->
    Fields = emqx_message:to_map(Message),
    case {Fields, emqx_agent_provenance:of_message(Fields)} of
        {#{headers := #{allow_publish := false}}, _BlockedByAnEarlierHook} ->
            ok;
        {_, report} ->
            ok;
        {_, Provenance} ->
            ok = emqx_agent_listeners:check(Listeners),
            Verdict = emqx_agent_nif:accept(Agent, Fields, Provenance, last_ticket(Agent)),
            act(Verdict, puback(Fields), Message)
    end.

%% The MQTT version of the PUBACK that this process will send for the message, if it sends one.
%% A will has no version, and a delayed message is published by another process.
puback(#{qos := 1, from := From, headers := #{protocol := mqtt, proto_ver := Version}}) ->
    case emqx_agent_client:current() of
        {From, _, _, _, _} -> Version;
        _ -> none
    end;
puback(_Fields) ->
    none.

act(ignored, _Puback, _Message) ->
    ok;
act({reading, Tag}, Puback, Message) ->
    act(verdict(Tag), Puback, Message);
act({pending, Ticket}, none, Message) ->
    act(await(Ticket), none, Message);
act(refused, Puback, Message) when Puback =/= 5 ->
    %% Nothing can carry a reason code to this publisher, and silence would pass for success.
    IsAcknowledged = emqx_message:qos(Message) > 0,
    {stop, block(emqx_message:set_headers(#{should_disconnect => IsAcknowledged}, Message))};
act(Verdict, Puback, Message) ->
    _ = Puback =/= none andalso put(?VERDICT, {emqx_message:id(Message), Verdict, Puback}),
    case Verdict =:= refused orelse Verdict =:= forbidden of
        true -> {stop, block(Message)};
        false -> ok
    end.

block(Message) ->
    emqx_message:set_headers(#{allow_publish => false}, Message).

await(Ticket) ->
    Tag = make_ref(),
    ok = emqx_agent_nif:notify(Ticket, Tag),
    verdict(Tag).

verdict(Tag) ->
    receive
        {Tag, Verdict} -> Verdict
    after ?VERDICT_TIMEOUT -> refused
    end.

%% `undefined' holds the PUBACK back. The connection sends it on receiving a `puback' message.
-spec on_puback(pos_integer(), term(), list(), byte() | undefined, emqx_agent_nif:agent()) ->
    ok | {ok, byte() | undefined}.
on_puback(_PacketId, _Message, _Result, undefined, _Agent) ->
    ok;
on_puback(PacketId, Message, _Result, Code, Agent) ->
    Id = emqx_message:id(Message),
    case erase(?VERDICT) of
        {Id, {pending, Ticket}, Version} -> defer(PacketId, Ticket, Version, Agent);
        {Id, taken, _} -> in_order(PacketId, ?SUCCESS, Agent);
        {Id, refused, _} -> in_order(PacketId, ?QUOTA_EXCEEDED, Agent);
        {Id, forbidden, _} -> in_order(PacketId, ?NOT_AUTHORIZED, Agent);
        _ -> in_order(PacketId, Code, Agent)
    end.

defer(PacketId, Ticket, Version, Agent) ->
    IfLost =
        case Version of
            5 -> ?QUOTA_EXCEEDED;
            _ -> undefined
        end,
    ok = emqx_agent_nif:acknowledge(Ticket, PacketId, ?SUCCESS, IfLost),
    put(?LAST_TICKET, {Agent, Ticket}),
    {ok, undefined}.

%% MQTT keeps acknowledgements in order. A deferred one may still be with the journal or in this
%% process's mailbox, so all later ones of the connection take the same way.
in_order(PacketId, Code, Agent) ->
    case last_ticket(Agent) of
        undefined ->
            {ok, Code};
        Ticket ->
            ok = emqx_agent_nif:acknowledge(Ticket, PacketId, Code, Code),
            {ok, undefined}
    end.

last_ticket(Agent) ->
    case get(?LAST_TICKET) of
        {Agent, Ticket} -> Ticket;
        _ -> undefined
    end.
