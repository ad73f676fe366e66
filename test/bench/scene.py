"""Definitions in the spelling of 1.0.0, which both plugins accept: schemas and payloads as text."""

import json
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass

from harness.agent import pipeline_definition
from harness.api import Json
from harness.broker import Broker
from harness.names import unique
from harness.postgres import Postgres
from harness.steps import closed_object

EVENT_TOPIC = "$evt/bench/press"
PREFIX = "bench/"
RESULT_TOPIC = f"{PREFIX}result"

# Padded so that an event, with its number and key filled in, is 200 bytes long.
NOTE = "The bearing on the north side runs warm after the night shift. ".ljust(121, "-")
EVENT = f'{{"n":<n>,"device":"press-<key>","temperature":71.5,"running":true,"note":"{NOTE}"}}'
EVENT_SCHEMA = closed_object(
    n="integer", device="string", temperature="number", running="boolean", note="string"
)
MODEL = {"provider_name": "scripted", "model": "any", "instructions": "Judge the reading."}
VERDICT = {"verdict": "replace the bearing"}


@dataclass
class Scene:
    """A broker that a workload furnishes."""

    broker: Broker
    #: The server that plays the workload's routes.
    url: str
    #: Starts PostgreSQL, for as long as the workload runs.
    postgres: Callable[[], Postgres]
    #: Is closed when the workload ends.
    cleanup: ExitStack

    def tool(self, kind: str, tool_id: str | None = None, **fields: Json) -> str:
        """Returns its reference."""
        tool_id = tool_id or unique("tool")
        self.broker.api.post("/tools", {"type": kind, "id": tool_id, "desc": "A tool"} | fields)
        return f"{kind}@{tool_id}"

    def publisher(self, schema: Json, tool_id: str | None = None) -> str:
        return self.tool(
            "message__publish", tool_id, topic_prefix=PREFIX, payload_schema=json.dumps(schema)
        )

    def getter(self, path: str, **fields: Json) -> str:
        """The `http` tool `get`."""
        no_query = json.dumps(closed_object())
        return self.tool(
            "http", "get", method="get", url=self.url + path, input_schema=no_query, **fields
        )

    def pipeline(self, *steps: Json, topic: str = EVENT_TOPIC, **fields: Json) -> None:
        definition = pipeline_definition(*steps, trigger={"topic": topic}, **fields)
        self.broker.api.post("/pipelines", definition)

    def watch(self, **trigger: Json) -> None:
        """A pipeline without steps, for a trigger that 1.0.0 does not have."""
        self.broker.api.post("/pipelines", pipeline_definition(trigger=trigger))

    def report(self, **members: tuple[str, Json]) -> Json:
        """A step that publishes the event's number and these members, each a path and a schema."""
        schema = closed_object(n="integer", **{name: kind for name, (_, kind) in members.items()})
        payload = {"n": "$.event.n"} | {name: path for name, (path, _) in members.items()}
        return call(self.publisher(schema), topic="result", payload=json.dumps(payload))

    def provider(self, kind: str = "openai") -> None:
        """The provider that `MODEL` names."""
        # 1.0.0 is bound by these time-outs, whose defaults would fail its calls under load.
        patient = dict.fromkeys(("connect_timeout", "recv_timeout", "checkout_timeout"), "120s")
        name = MODEL["provider_name"]
        self.broker.add_provider(kind, f"{self.url}/v1", "key", name, transport_options=patient)

    def model_pipeline(self, *tools: str, kind: str = "openai") -> None:
        """A model step that ends in `VERDICT`, and the step that publishes it."""
        self.provider(kind)
        step = {
            "id": "judge",
            "type": "llm_loop",
            "tools": list(tools),
            "input": {"reading": "$.event"},
            "set_result_schema": closed_object(verdict="string"),
            "result_path": "$.answer",
        }
        self.pipeline(step | MODEL, self.report(verdict=("$.answer.verdict", "string")))


def call(tool: str, result_path: str = "", **args: str) -> Json:
    step = {"id": unique("step"), "type": "call_tool", "tool": tool}
    return step | {"args": args, "result_path": result_path}
