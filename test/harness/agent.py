"""One test's use of a broker that it shares with others."""

from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any, Self

from harness.api import Json
from harness.broker import Broker
from harness.endpoint import Endpoint
from harness.handles import Pipeline, Publisher, Session, Tool
from harness.model import Model
from harness.mqtt import Client
from harness.names import unique
from harness.wait import eventually


class Agent:
    """Makes things under unique ids. On exit it closes its clients and servers, and restores the
    settings; definitions stay."""

    def __init__(self, broker: Broker) -> None:
        self.broker = broker
        self.api = broker.api
        self._cleanup = ExitStack()
        self._clients: list[Client] = []
        self._models: list[Model] = []
        #: An operator.
        self.client = self.operator()

    def operator(self, **options: Any) -> Client:
        return self._keep(Client(self.broker, **options))

    def device(self, **options: Any) -> Client:
        return self._keep(Client.device(self.broker, **options))

    def model(self, kind: str = "openai") -> Model:
        model = Model(self.broker, kind)
        self._models.append(model)
        self._cleanup.callback(model.close)
        return model

    def endpoint(self, *, tls: bool = False) -> Endpoint:
        endpoint = Endpoint(tls=tls)
        self._cleanup.callback(endpoint.close)
        return endpoint

    def tool(self, kind: str, **fields: Json) -> Tool:
        return Tool(self.client, self._create_tool(kind, fields))

    def publisher(self, **fields: Json) -> Publisher:
        fields = {"topic_prefix": f"{unique('plant')}/"} | fields
        return Publisher(self.client, self._create_tool("message__publish", fields))

    def pipeline(self, *steps: Json, **fields: Json) -> Pipeline:
        """An active pipeline on `$evt/<its id>/#`."""
        definition = pipeline_definition(*steps, **fields)
        self.api.post("/pipelines", definition)
        return Pipeline(self.client, definition)

    def guarded_pipeline(self, *steps: Json) -> Pipeline:
        """One that only operators can trigger."""
        return self.pipeline(*steps, trigger={"topic": f"$evt/{unique('t')}", "from": "operators"})

    def session(self, model: Model, sid: str | None = None) -> Session:
        return Session(self.client, model, sid)

    def configure(self, **sections: Json) -> None:
        """Replaces these sections of the plugin's settings until the test ends."""
        before = self.broker.settings()
        self.broker.configure(before | sections)
        self._cleanup.callback(self.broker.configure, before)

    def restart(self, *, kill: bool = False) -> None:
        """Restarts the broker, and reconnects every client with its subscriptions."""
        self.broker.restart(kill=kill)
        for client in self._clients:
            client.connect()

    def _create_tool(self, kind: str, fields: dict[str, Json]) -> Json:
        described = {} if kind.startswith("agent__") else {"desc": "A tool under test"}
        definition = {"type": kind, "id": unique("tool")} | described | fields
        self.api.post("/tools", definition)
        return definition

    def _keep(self, client: Client) -> Client:
        self._clients.append(client)
        self._cleanup.callback(client.close)
        return client

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()
        flaws = [flaw for model in self._models for flaw in model.flaws]
        assert not flaws, f"a real provider would have refused: {flaws}"


def pipeline_definition(*steps: Json, **fields: Json) -> Json:
    pipeline_id = fields.pop("pipeline_id", None) or unique("pipeline")
    trigger = {"topic": f"$evt/{pipeline_id}/#"}
    return {"pipeline_id": pipeline_id, "trigger": trigger, "steps": list(steps)} | fields


def await_routes(agents: Sequence[Agent]) -> None:
    """Waits until each of these nodes knows the subscriptions that were made on the others."""

    def has_subscriber(client: Client, topic: str) -> bool:
        return client.publish(topic, b"", qos=1) == 0

    for subscriber in agents:
        topic = unique("routed")
        subscriber.client.subscribe(topic)
        for other in agents:
            eventually(partial(has_subscriber, other.client, topic), "a route")
