%% Publishes the agent's messages, a batch at a time and in order, and confirms each batch.
-module(emqx_agent_publisher).

-export([start_link/0]).

-spec start_link() -> {ok, pid()}.
start_link() ->
    {ok, proc_lib:spawn_opt(fun loop/0, [link, {min_heap_size, 32768}])}.

loop() ->
    receive
        {publish, Batch} ->
            Publications = emqx_agent_nif:publications(Batch),
            emqx_agent_nif:confirm(Batch, lists:map(fun publish/1, Publications));
        %% Other hooks run in this process, and may leave a late reply behind.
        _Other ->
            ok
    after 1000 ->
        %% Lets go of the last payloads.
        proc_lib:hibernate(erlang, apply, [fun loop/0, []])
    end,
    loop().

publish({Topic, Payload, QoS, Properties, Provenance}) ->
    Headers = maps:put(properties, Properties, emqx_agent_provenance:header(Provenance)),
    Flags = #{dup => false, retain => false},
    ok = emqx_agent_provenance:publishing(Provenance),
    Message = emqx_message:make(emqx_agent, QoS, Topic, Payload, Flags, Headers),
    try emqx_broker:publish(Message, #{hook_prohibition_as_error => true}) of
        Deliveries when is_list(Deliveries) -> ok;
        {blocked, Blocked} -> blocked(Topic, emqx_message:topic(Blocked));
        disconnect -> <<"the broker refused the message">>
    catch
        Class:Reason -> emqx_agent_host:describe(Class, Reason)
    end.

%% Delayed publishing takes a message by blocking it and removing its prefix.
blocked(<<"$delayed/", _/binary>> = Topic, Stripped) when Stripped =/= Topic -> ok;
blocked(_Topic, _Blocked) -> <<"the broker refused the message">>.
