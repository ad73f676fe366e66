"""A test's hold on a tool, a pipeline or a session, over MQTT."""

import re
from collections import Counter
from functools import cached_property

from harness.api import Json
from harness.model import Model
from harness.mqtt import Client, Message
from harness.names import unique
from harness.wait import PATIENCE, Inbox, eventually


class Tool:
    def __init__(self, client: Client, definition: Json) -> None:
        self.definition = definition
        self.type: str = definition["type"]
        self.id: str = definition["id"]
        self.ref = f"{self.type}@{self.id}"
        #: Its name as a model sees it.
        self.function = re.sub(r"[^A-Za-z0-9_-]", "_", self.ref)[-64:]
        #: Its place in the REST API.
        self.path = f"/tools/{self.type}/{self.id}"
        self.topic = f"$cap/{self.type}/{self.id}"
        self._client = client

    def call(self, args: Json, **envelope: Json) -> Json:
        """Invokes it over `$cap`, and returns the response."""
        return self.request({"args": args} | envelope)

    def request(self, payload: Json, req_id: str | None = None) -> Json:
        req_id = req_id or unique("req")
        responses = self._client.subscribe_json(f"{self.topic}/response/{req_id}")
        self._client.publish(f"{self.topic}/request/{req_id}", payload)
        return responses.next()


class Publisher(Tool):
    """A `message__publish` tool, and what arrives under its prefix."""

    def __init__(self, client: Client, definition: Json) -> None:
        super().__init__(client, definition)
        self.prefix: str = definition["topic_prefix"]
        self.messages = client.subscribe(f"{self.prefix}#", qos=2)

    def drained(self) -> list[Message]:
        """The unread messages. A marker sent through the broker shows that none is on its way."""
        marker = self.prefix + unique("marker")
        self._client.publish(marker, b"", qos=1)
        return self.messages.until(lambda message: message.topic == marker)[:-1]


class Pipeline:
    def __init__(self, client: Client, definition: Json) -> None:
        self.definition = definition
        self.id: str = definition["pipeline_id"]
        #: Its place in the REST API.
        self.path = f"/pipelines/{self.id}"
        #: A topic that triggers it.
        self.topic = re.sub(r"[+#]", "any", definition["trigger"]["topic"])
        self._client = client

    @cached_property
    def events(self) -> Inbox[Json]:
        """Its lifecycle events, from the first use of this property or of `trigger`."""
        return self._client.subscribe_json(f"$pipe/{self.id}/inst/+/events")

    def trigger(
        self, event: Json, *, topic: str | None = None, qos: int = 0, by: Client | None = None
    ) -> None:
        _ = self.events
        (by or self._client).publish(topic or self.topic, event, qos=qos)

    def counts(self) -> Counter[str]:
        """Its events and runs since the broker started, as `GET /status` has them."""
        return Counter(self._client.broker.api.get("/status")["pipelines"].get(self.id, {}))

    def await_parked(self) -> None:
        eventually(lambda: self.counts()["parked"], "a run to move to disk")

    def outcome(self, timeout: float = PATIENCE) -> Json:
        """The next `pipeline_completed` or `pipeline_failed`."""
        ends = ("pipeline_completed", "pipeline_failed")
        return self.events.until(lambda event: event["type"] in ends, timeout)[-1]

    def completed(self) -> Json:
        """The context of the next run to end, which must have completed."""
        outcome = self.outcome()
        assert outcome["type"] == "pipeline_completed", outcome
        return outcome["context"]

    def failed(self) -> Json:
        """The last event of the next run to end, which must have failed."""
        outcome = self.outcome()
        assert outcome["type"] == "pipeline_failed", outcome
        return outcome

    def run(self, event: Json, **options: Json) -> Json:
        """`trigger`, then `completed`."""
        self.trigger(event, **options)
        return self.completed()

    def fail(self, event: Json, **options: Json) -> Json:
        """`trigger`, then `failed`."""
        self.trigger(event, **options)
        return self.failed()


class Session:
    """A conversation over `$sess`."""

    def __init__(self, client: Client, model: Model, sid: str | None = None) -> None:
        self.sid = sid or unique("sid")
        self.model = model
        #: Its place in the REST API.
        self.path = f"/sessions/{self.sid}"
        self.frames = client.subscribe_json(f"$sess/out/{self.sid}")
        self._client = client

    def send(self, frame: Json) -> None:
        self._client.publish(f"$sess/in/{self.sid}", frame)

    def first_request(self, content: Json) -> Json:
        """A `request` frame with every field that a first one needs."""
        ids = {"iid": "iid-1", "trace_id": "trace-1"}
        work = {"instructions": "Be brief.", "tools": [], "input": content}
        return {"type": "request"} | ids | self.model.choice | work

    def request(self, content: Json, **fields: Json) -> None:
        self.send(self.first_request(content) | fields)

    def ask(self, content: Json, **fields: Json) -> Json:
        """`request`, then `end`."""
        self.request(content, **fields)
        return self.end()

    def expect(self, kind: str) -> Json:
        """The next frame that is not `intermediate`, which must be of this type."""
        frame = self.frames.until(lambda frame: frame["type"] != "intermediate")[-1]
        assert frame["type"] == kind, frame
        return frame

    def until_end(self) -> list[Json]:
        """The frames up to and including the next `final` or `error`."""
        return self.frames.until(lambda frame: frame["type"] in ("final", "error"))

    def end(self) -> Json:
        return self.until_end()[-1]

    def answer(self, tool_request: Json, result: Json) -> None:
        response = {"status": "ok", "result": result}
        self.send({"type": "tool_result", "call_id": tool_request["call_id"], "response": response})
