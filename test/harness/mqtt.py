"""An MQTT client whose calls return once the broker has answered."""

import json
import socket
import threading
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any, Literal, TypeVar

import paho.mqtt.client as paho
from paho.mqtt.enums import CallbackAPIVersion, MQTTProtocolVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties

from harness.api import Json
from harness.broker import Broker
from harness.names import LOOPBACK, unique
from harness.wait import PATIENCE, Inbox, eventually

T = TypeVar("T")

# Loopback too, but not an address that makes a client an operator.
DEVICE_ADDRESS = "127.0.0.2"
NOT_AUTHORIZED, SERVER_BUSY, QUOTA_EXCEEDED = 0x87, 0x89, 0x97


@dataclass(frozen=True)
class Message:
    topic: str
    payload: bytes
    qos: int = 0
    retain: bool = False
    #: By paho's names: `ResponseTopic`, `CorrelationData`, `UserProperty` and so on.
    properties: dict[str, Any] = field(default_factory=dict)

    @property
    def json(self) -> Json:
        return json.loads(self.payload)


class RefusedError(Exception):
    """The broker answered a connection or a subscription with a failure."""

    def __init__(self, code: int) -> None:
        super().__init__(f"reason code {code:#x}")
        self.code = code


@dataclass
class _Subscription:
    topic_filter: str
    qos: int
    receivers: list[Callable[[Message], None]] = field(default_factory=list)


def encode(payload: Json) -> bytes:
    """Bytes and text as they are, anything else as JSON."""
    if isinstance(payload, bytes):
        return payload
    return (payload if isinstance(payload, str) else json.dumps(payload)).encode()


class Client:
    """By default an operator: MQTT 5 over TCP from 127.0.0.1. See also `Client.device`."""

    def __init__(
        self,
        broker: Broker,
        *,
        client_id: str | None = None,
        username: str | None = None,
        password: str | None = None,
        transport: Literal["tcp", "websockets"] = "tcp",
        address: str = LOOPBACK,
        version: Literal[3, 5] = 5,
        will: Message | None = None,
    ) -> None:
        self.id = client_id or unique("client")
        self.broker = broker
        self.disconnected = threading.Event()
        self._port = broker.mqtt_port if transport == "tcp" else broker.ws_port
        self._address = address
        self._is_v5 = version == 5
        self._subscriptions: list[_Subscription] = []
        self._answers: dict[int, Future[int]] = {}
        self._paho = paho.Client(
            CallbackAPIVersion.VERSION2,
            client_id=self.id,
            protocol=MQTTProtocolVersion.MQTTv5 if self._is_v5 else MQTTProtocolVersion.MQTTv311,
            transport=transport,
            reconnect_on_failure=False,
        )
        if username:
            self._paho.username_pw_set(username, password)
        if will:
            self._paho.will_set(will.topic, will.payload, will.qos, will.retain)
        self._listen()
        self.connect()

    @classmethod
    def device(cls, broker: Broker, *, websocket: bool = False, **options: Any) -> "Client":
        if websocket:
            return cls(broker, transport="websockets", **options)
        return cls(broker, address=DEVICE_ADDRESS, **options)

    def connect(self) -> None:
        """Connects, or reconnects after a restart, and renews every subscription."""
        eventually(self._try_to_connect, "the broker to clear the last connection away")
        for subscription in self._subscriptions:
            self._send_subscribe(subscription)

    def _try_to_connect(self) -> bool:
        self.close()
        self.disconnected.clear()
        self._answers.clear()
        self._paho.connect(LOOPBACK, self._port, keepalive=600, bind_address=self._address)
        if isinstance(connection := self._paho.socket(), socket.socket):
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._paho.loop_start()
        code = self._await_answer(0)
        if code >= 0x80 and code != SERVER_BUSY:
            raise RefusedError(code)
        return code != SERVER_BUSY

    def close(self) -> None:
        self._paho.disconnect()
        self._paho.loop_stop()

    def drop(self) -> None:
        """Breaks the connection without a DISCONNECT, so that the broker publishes the will."""
        connection = self._paho.socket()
        assert isinstance(connection, socket.socket), "only a TCP connection can be dropped"
        connection.shutdown(socket.SHUT_RDWR)
        self.disconnected.wait(PATIENCE)

    def publish(
        self, topic: str, payload: Json, *, qos: int = 0, retain: bool = False, **properties: Any
    ) -> int:
        """Returns the acknowledgement's reason code, or 0 at QoS 0."""
        sent = self._paho.publish(
            topic, encode(payload), qos, retain, self._properties(PacketTypes.PUBLISH, properties)
        )
        if sent.rc != paho.MQTT_ERR_SUCCESS:
            raise ConnectionError(paho.error_string(sent.rc))
        return self._await_answer(sent.mid)

    def subscribe(self, topic_filter: str, qos: int = 0) -> Inbox[Message]:
        return self._collect(topic_filter, qos, lambda message: message)

    def subscribe_json(self, topic_filter: str, qos: int = 0) -> Inbox[Json]:
        return self._collect(topic_filter, qos, lambda message: message.json)

    def may_subscribe(self, topic_filter: str) -> bool:
        """Subscribes, and tells whether that was authorized."""
        try:
            self.subscribe(topic_filter)
        except RefusedError as refusal:
            if refusal.code != NOT_AUTHORIZED:
                raise
            return False
        return True

    def on(self, topic_filter: str, receive: Callable[[Message], None], qos: int = 0) -> None:
        """`receive` runs on the network thread, so it must not wait for this client."""
        known = (s for s in self._subscriptions if s.topic_filter == topic_filter)
        subscription = next(known, None)
        if subscription is None:
            subscription = _Subscription(topic_filter, qos)
            self._subscriptions.append(subscription)
        subscription.receivers.append(receive)
        try:
            self._send_subscribe(subscription)
        except RefusedError:
            self._subscriptions.remove(subscription)
            raise

    def _collect(self, topic_filter: str, qos: int, read: Callable[[Message], T]) -> Inbox[T]:
        inbox: Inbox[T] = Inbox(topic_filter)
        self.on(topic_filter, lambda message: inbox.put(read(message)), qos)
        return inbox

    def _send_subscribe(self, subscription: _Subscription) -> None:
        identifier = {"SubscriptionIdentifier": self._subscriptions.index(subscription) + 1}
        _, mid = self._paho.subscribe(
            subscription.topic_filter,
            subscription.qos,
            properties=self._properties(PacketTypes.SUBSCRIBE, identifier),
        )
        if mid is None:
            raise ConnectionError("the client is not connected")
        self._expect_success(mid)

    def _deliver(self, received: paho.MQTTMessage) -> None:
        """Identifiers tell overlapping subscriptions apart; without them the filter decides."""
        properties = dict(vars(received.properties)) if received.properties else {}
        for internal in ("packetType", "types", "names", "properties"):
            properties.pop(internal, None)
        identifiers = properties.pop("SubscriptionIdentifier", None)
        message = Message(
            received.topic, bytes(received.payload), received.qos, received.retain, properties
        )
        for number, subscription in enumerate(self._subscriptions, 1):
            if (
                number in identifiers
                if identifiers
                else paho.topic_matches_sub(subscription.topic_filter, message.topic)
            ):
                for receive in subscription.receivers:
                    receive(message)

    def _listen(self) -> None:
        client = self._paho
        client.on_connect = lambda _c, _u, _f, code, _p: self._answer(0).set_result(code.value)
        client.on_publish = lambda _c, _u, mid, code, _p: self._answer(mid).set_result(code.value)
        client.on_subscribe = lambda _c, _u, mid, codes, _p: self._answer(mid).set_result(
            codes[0].value
        )
        client.on_message = lambda _c, _u, message: self._deliver(message)
        client.on_disconnect = lambda *_: self._lost()

    def _lost(self) -> None:
        self.disconnected.set()
        for answer in list(self._answers.values()):
            if not answer.done():
                answer.set_exception(ConnectionError("the broker closed the connection"))

    def _answer(self, mid: int) -> Future[int]:
        return self._answers.setdefault(mid, Future())

    def _await_answer(self, mid: int) -> int:
        answer = self._answer(mid)
        if self.disconnected.is_set() and not answer.done():
            raise ConnectionError("the broker closed the connection")
        try:
            return answer.result(PATIENCE)
        finally:
            del self._answers[mid]

    def _expect_success(self, mid: int) -> None:
        if (code := self._await_answer(mid)) >= 0x80:
            raise RefusedError(code)

    def _properties(self, packet: int, values: dict[str, Any]) -> Properties | None:
        if not self._is_v5:
            return None
        properties = Properties(packet)  # type: ignore[no-untyped-call]
        for name, value in values.items():
            setattr(properties, name, value)
        return properties
