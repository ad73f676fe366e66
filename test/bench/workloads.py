"""What is measured. To add a workload, write its set-up and decorate it."""

import base64
import json
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from bench.generator import Route, completion, document
from bench.scene import (
    EVENT,
    EVENT_SCHEMA,
    EVENT_TOPIC,
    MODEL,
    NOTE,
    PREFIX,
    RESULT_TOPIC,
    VERDICT,
    Scene,
    call,
)
from harness.api import Json
from harness.emqx import Emqx
from harness.model import Call, Reply, calls, says
from harness.steps import closed_object
from harness.wait import eventually

SetUp = Callable[[Scene], None]


@dataclass(frozen=True)
class Traffic:
    """What is sent, and how its results are known. See `load/src/drive.rs`."""

    topic: str = EVENT_TOPIC
    payload: str = EVENT
    qos: int = 0
    result_filter: str = RESULT_TOPIC
    number_after: str = '"n":'
    ignored: str | None = None
    forbidden: str | None = None


@dataclass(frozen=True)
class Workload:
    title: str
    set_up: SetUp
    #: Texts that every result must hold.
    expected: Sequence[str] = (NOTE,)
    routes: Sequence[Route] = ()
    traffic: Traffic = field(default_factory=Traffic)
    in_flight: int = 64
    #: Ours only; 1.0.0 has no settings.
    settings: Json = field(default_factory=dict)
    streams: bool = False
    #: It is also run on a broker without a plugin.
    has_baseline: bool = False
    #: 1.0.0 can do it too.
    has_reference: bool = True
    #: The count at `GET /status` that must hold every event sent.
    counted_as: str | None = None
    #: One round of exactly this many runs, in place of timed rounds.
    runs: int | None = None
    #: What its ratio compares: CPU for a run, or the memory that a run leaves behind.
    cost: Literal["cpu", "memory"] = "cpu"


WORKLOADS: dict[str, Workload] = {}


def workload(name: str, title: str, **fields: Any) -> Callable[[SetUp], SetUp]:
    def register(set_up: SetUp) -> SetUp:
        WORKLOADS[name] = Workload(title, set_up, **fields)
        return set_up

    return register


@workload("history-off", "One publish step, history off", settings={"history": {"enable": False}})
@workload("qos1", "One publish step at QoS 1", traffic=Traffic(qos=1), in_flight=32)
@workload("publish", "One publish step")
@workload(
    "no-match", "A message that matches nothing", traffic=Traffic(RESULT_TOPIC), has_baseline=True
)
def one_step(scene: Scene) -> None:
    scene.pipeline(call(scene.publisher(EVENT_SCHEMA), topic="result", payload="$.event"))


@workload(
    "rejected",
    "An event that `when` rejects",
    traffic=Traffic(RESULT_TOPIC),
    has_baseline=True,
    has_reference=False,
    counted_as="filtered",
)
def rejected(scene: Scene) -> None:
    scene.watch(topic=RESULT_TOPIC, when="event.temperature > 90")


@workload(
    "timers",
    "Memory of a key with a pending timer, among 100,000",
    traffic=Traffic(f"{PREFIX}keys/<n>", qos=1, result_filter=f"{PREFIX}keys/+"),
    in_flight=32,
    runs=100_000,
    cost="memory",
    has_reference=False,
    counted_as="held",
)
def timers(scene: Scene) -> None:
    scene.watch(topic=f"{PREFIX}keys/{{id}}", silent_for_ms=3_600_000)


@workload("five-steps", "Five publish steps")
def five_steps(scene: Scene) -> None:
    tool = scene.publisher(EVENT_SCHEMA)
    topics = ("one", "two", "three", "four", "result")
    scene.pipeline(*(call(tool, topic=topic, payload="$.event") for topic in topics))


@workload("300-pipelines", "One step among 300 pipelines")
def many_pipelines(scene: Scene) -> None:
    step = call(scene.publisher(EVENT_SCHEMA), topic="result", payload="$.event")
    for line in range(299):
        scene.pipeline(step, topic=f"$evt/line-{line}/+/done")
    scene.pipeline(step)


READINGS = [{"sensor": f"sensor-{n:02}", "value": 20.25 + n, "valid": True} for n in range(36)]
FORECAST = json.dumps({"readings": READINGS, "outlook": "rain by noon"}).encode()


@workload(
    "http",
    "HTTP GET of 2 kB",
    routes=[document("/forecast", "application/json", FORECAST)],
    expected=["rain by noon"],
)
def http_get(scene: Scene) -> None:
    text = {"type": ["string", "null"]}
    scene.pipeline(
        call(scene.getter("/forecast"), "$.got", path="/forecast", query_args="{}"),
        # The answer is the result itself here, and the result's `body` in 1.0.0.
        scene.report(ours=("$.got.result.outlook", text), old=("$.got.result.body.outlook", text)),
    )


@workload("postgresql", "PostgreSQL query of 10 rows", expected=['"part 1"', '"part 10"'])
def postgresql(scene: Scene) -> None:
    database = scene.postgres()
    database.sql(
        "create table if not exists parts as select id, 'part ' || id as name, id * 7 as stock"
        " from generate_series(1, 10) as id"
    )
    api = scene.broker.api
    api.post("/connections", database.connection("db"))
    eventually(lambda: api.get("/connections/statuses")["db"]["status"] == "connected", "the pool")
    query = "select id, name, stock from parts where name <> ${device}"
    tool = scene.tool("postgresql__query", resource="db", query=query)
    rows = {"type": "array", "items": closed_object(id="integer", name="string", stock="integer")}
    scene.pipeline(
        call(tool, "$.found", device="$.event.device"),
        scene.report(rows=("$.found.result.rows", rows)),
    )


@workload("key-value", "Key-value write, then read", streams=True)
def key_value(scene: Scene) -> None:
    stream = {"stream": scene.broker.add_stream(last_value=True), "format": "json"}
    write, read = scene.tool("kv__write", **stream), scene.tool("kv__read", **stream)
    values = {"type": "array", "items": closed_object(note="string")}
    scene.pipeline(
        call(write, key="$.event.device", payload=json.dumps({"note": "$.event.note"})),
        call(read, "$.read", key="$.event.device"),
        scene.report(values=("$.read.result", values)),
    )


def model(*turns: Route) -> dict[str, Any]:
    """A model's turns, the last first. 1.0.0 asks for one more after `set_result`."""
    routes = [completion(says("Done."), "call_verdict"), *turns]
    return {"routes": routes, "expected": list(VERDICT.values())}


def verdict(chunks: int) -> Reply:
    return Reply(["word "] * chunks, [Call("set_result", VERDICT, "call_verdict")])


@workload(
    "model",
    "Model loop: a tool call, 100 chunks, a result",
    **model(
        completion(verdict(100), f"{PREFIX}alerts"),
        completion(calls("message__publish_alert", {"topic": "alerts", "payload": "too warm"})),
    ),
)
def model_loop(scene: Scene) -> None:
    scene.model_pipeline(scene.publisher({"type": "string"}, "alert"))


PHOTO = b"\xff\xd8\xff\xe0" + random.Random(0).randbytes(500_000 - 4)
PHOTO_ENDING = base64.b64encode(PHOTO).decode()[-40:]


@workload(
    "photo",
    "500 kB photo to the model",
    **model(
        document("/photo", "image/jpeg", PHOTO),
        completion(verdict(0), '"image_url"', "data:image/jpeg;base64,", PHOTO_ENDING),
        completion(calls("http_get", {"path": "/photo", "query_args": {}})),
    ),
)
def photo(scene: Scene) -> None:
    scene.model_pipeline(scene.getter("/photo", payload_type="binary"))


SESSIONS = 10_000


@workload(
    "streaming",
    "10,000 sessions streaming at once",
    in_flight=SESSIONS,
    runs=SESSIONS,
    **model(completion(verdict(20), pause_ms=500, together=SESSIONS)),
)
def streaming(scene: Scene) -> None:
    if isinstance(scene.broker, Emqx):
        # 1.0.0 calls models through this pool, whose 50 connections no setting raises.
        scene.broker.eval(
            "hackney_pool:start_pool(default, []),"
            f"hackney_pool:set_max_connections(default, {SESSIONS})."
        )
    scene.model_pipeline()


FIRST_REQUEST = MODEL | {
    "type": "request",
    "iid": "inst-<n>",
    "trace_id": "trace-<n>",
    "tools": [],
    "input": "Is 71.5 degrees too warm for press-<key>?",
    "persistent": True,
}


@workload(
    "idle-sessions",
    "Memory of an idle persistent session",
    runs=2 * SESSIONS,
    cost="memory",
    traffic=Traffic(
        topic="$sess/in/idle-<n>",
        payload=json.dumps(FIRST_REQUEST),
        result_filter="$sess/out/+",
        number_after="$sess/out/idle-",
        ignored='"intermediate"',
    ),
    routes=[completion(says("No, it is within its range."))],
    expected=['"final"', "within its range"],
)
def idle_sessions(scene: Scene) -> None:
    scene.provider()


DEVICES = 5000


def talk(ignored: str) -> Traffic:
    """The devices take turns, through one gateway's connection."""
    params = {"taskId": "task-<n>", "text": "Is 71.5 degrees too warm?"}
    return Traffic(
        topic="$agent/bench/device-<device>",
        payload=json.dumps({"jsonrpc": "2.0", "method": "textTalk", "params": params}),
        result_filter="$agent-client/+/bench",
        number_after="task-",
        ignored=ignored,
        forbidden='"error"',
    )


@workload(
    "devices",
    "Memory of a device, with 5,000 chatting at once",
    in_flight=DEVICES,
    runs=DEVICES,
    cost="memory",
    has_reference=False,
    traffic=talk(ignored="textTalkDelta"),
    routes=[completion(says(*["word "] * 10), pause_ms=500, together=DEVICES)],
    expected=["textTalkFinished"],
)
@workload(
    "first-delta",
    "To the first delta, among 5,000 devices",
    in_flight=4,
    runs=4 * DEVICES,
    has_reference=False,
    traffic=talk(ignored="textTalkFinished"),
    routes=[completion(says("No, it is within its range."))],
    expected=["within its range"],
)
def devices(scene: Scene) -> None:
    scene.provider()
    scene.broker.api.post("/agents", {"id": "bench"} | MODEL)
