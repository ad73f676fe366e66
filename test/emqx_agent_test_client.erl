%% What the cases do as MQTT clients and REST callers, in a real node or among the stand-ins.
-module(emqx_agent_test_client).

-export([operator/1, device/1, subscribe/2, publish/2, acknowledgements/2, close/1, closed/1]).
-export([received/1, received/2, subscriptions/1, eventually/1]).
-export([rest/3, forward/2, emit/2, configure/1, name_vsn/0, stream/3]).

-define(PATIENCE, 30000).

%% An unauthenticated client is an operator on 127.0.0.1, and on no other address.
operator(Options) -> connect(Options#{address => {127, 0, 0, 1}}).
device(Options) -> connect(Options#{address => {127, 0, 0, 2}}).

connect(Options) ->
    Id = integer_to_binary(erlang:unique_integer([positive])),
    Defaults = #{id => Id, username => <<"anyone">>, password => <<"none">>, version => 5},
    Connection =
        case erlang:module_loaded(emqx_channel) of
            true -> emqx_agent_mqtt_connection;
            false -> emqx_agent_stand_in_connection
        end,
    Client = Connection:start_link(maps:merge(Defaults, Options)),
    receive
        {Client, connack} -> Client
    after ?PATIENCE -> error(no_connack)
    end.

subscribe(Client, Filter) ->
    Client ! {subscribe, Filter},
    receive
        {Client, {suback, Code}} -> Code
    after ?PATIENCE -> error(no_suback)
    end.

%% Sends `{QoS, Topic, Payload}' messages at once, with packet ids from 1.
publish(Client, Messages) ->
    Numbered = [{Id, QoS, Topic, Data} || {Id, {QoS, Topic, Data}} <- lists:enumerate(Messages)],
    Client ! {publish, Numbered},
    ok.

acknowledgements(Client, Count) ->
    [
        receive
            {Client, {puback, PacketId, Code}} -> {PacketId, Code};
            {Client, {pubrec, PacketId}} -> {PacketId, received}
        after ?PATIENCE -> error(no_acknowledgement)
        end
     || _ <- lists:seq(1, Count)
    ].

%% Without a DISCONNECT, so that the will is published.
close(Client) ->
    Client ! close,
    closed(Client).

closed(Client) ->
    receive
        {Client, closed} -> ok
    after ?PATIENCE -> error(not_closed)
    end.

received(Client, Count) ->
    [
        receive
            {Client, {publish, Topic, Payload}} -> {Topic, Payload}
        after ?PATIENCE -> error({received_only, N - 1})
        end
     || N <- lists:seq(1, Count)
    ].

%% Whatever else arrives within a short while.
received(Client) ->
    receive
        {Client, {publish, Topic, Payload}} -> [{Topic, Payload} | received(Client)]
    after 300 -> []
    end.

subscriptions(ClientId) ->
    [Filter || {{Filter, _}, #{subid := Id}} <- ets:tab2list(emqx_suboption), Id =:= ClientId].

eventually(Condition) ->
    eventually(Condition, ?PATIENCE div 50).

eventually(Condition, Attempts) ->
    case Condition() of
        true -> ok;
        false when Attempts =:= 0 -> error({never, Condition});
        false -> timer:sleep(50) =:= ok andalso eventually(Condition, Attempts - 1)
    end.

%% A call as the gateway makes it, with the body already decoded.
rest(Method, Path, Body) ->
    Headers =
        case Body of
            none -> #{};
            _ -> #{<<"content-type">> => <<"application/json">>, <<"content-length">> => <<"1">>}
        end,
    Actor = #{actor => <<"admin">>, role => <<"administrator">>},
    {ok, Status, _, Answer} = emqx_agent_app:on_handle_api_call(
        Method,
        Path,
        #{query_string => #{}, headers => Headers, body => Body},
        #{namespace => global, auth_meta => #{auth_type => api_key, actor => Actor}}
    ),
    {Status, Answer}.

%% Defines a pipeline that publishes each event of `$evt/NAME' on `out/NAME'.
%% `Options' may hold another `prefix', a `qos', and more of the `trigger'.
forward(Name, Options) ->
    {201, _} = rest(post, [<<"tools">>], #{
        type => message__publish,
        id => Name,
        desc => <<"Forwards an event">>,
        topic_prefix => maps:get(prefix, Options, <<"out/">>),
        payload_schema => #{}
    }),
    Args = #{topic => Name, payload => <<"$.event">>, qos => maps:get(qos, Options, 0)},
    Step = #{
        id => send, type => call_tool, tool => <<"message__publish@", Name/binary>>, args => Args
    },
    Trigger = maps:put(topic, <<"$evt/", Name/binary>>, maps:get(trigger, Options, #{})),
    {201, _} = rest(post, [<<"pipelines">>], #{
        pipeline_id => Name, trigger => Trigger, steps => [Step]
    }),
    ok.

%% Publishes as a part of the broker.
emit(Topic, Payload) ->
    emqx_broker:publish(emqx_message:make(?MODULE, 1, Topic, Payload, #{}, #{})).

configure(Config) ->
    emqx_mgmt_api_plugins:put_plugin_config(name_vsn(), Config).

name_vsn() ->
    {ok, Version} = application:get_key(emqx_agent, vsn),
    iolist_to_binary(["emqx_agent-", Version]).

%% Only in a real node.
stream(Name, Filter, IsLastValue) ->
    {ok, KeyExpression} = emqx_variform:compile(<<"message.topic">>),
    emqx_streams_registry:create(#{
        name => Name,
        topic_filter => Filter,
        is_lastvalue => IsLastValue,
        key_expression => KeyExpression,
        limits => #{max_shard_message_count => infinity, max_shard_message_bytes => infinity},
        data_retention_period => timer:hours(1),
        read_max_unacked => 100
    }).
