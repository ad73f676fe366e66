"""Each tool type, from a pipeline and over `$cap`."""

import json
from collections.abc import Callable
from functools import partial
from typing import Any

from bench.generator import document
from bench.scene import NOTE, PREFIX, Scene, call
from bench.workload import SetUp, Traffic, wide, workload
from harness.api import Json
from harness.mcp_server import McpServer
from harness.steps import closed_object
from harness.wait import eventually

READINGS = [{"sensor": f"sensor-{n:02}", "value": 20.25 + n, "valid": True} for n in range(36)]
FORECAST = document(
    "/forecast",
    "application/json",
    json.dumps({"readings": READINGS, "outlook": "rain by noon"}).encode(),
)


@workload(
    "http",
    "HTTP GET of 2 kB",
    routes=[FORECAST],
    expected=["rain by noon"],
)
def http_get(scene: Scene) -> None:
    text = {"type": ["string", "null"]}
    scene.pipeline(
        call(scene.getter("/forecast"), "$.got", path="/forecast", query_args="{}"),
        # The answer is the result itself here, and the result's `body` in 1.0.0.
        scene.report(ours=("$.got.result.outlook", text), old=("$.got.result.body.outlook", text)),
    )


def query(scene: Scene, rows: int) -> str:
    database = scene.postgres()
    database.sql(
        "create table if not exists parts as select id, 'part ' || id as name, id * 7 as stock"
        f" from generate_series(1, {rows}) as id"
    )
    api = scene.broker.api
    api.post("/connections", database.connection("db"))
    eventually(lambda: api.get("/connections/statuses")["db"]["status"] == "connected", "the pool")
    sql = "select id, name, stock from parts where name <> ${device}"
    return scene.tool("postgresql__query", "get", resource="db", query=sql)


def postgresql(count: int, scene: Scene) -> None:
    rows = {"type": "array", "items": closed_object(id="integer", name="string", stock="integer")}
    scene.pipeline(
        call(query(scene, count), "$.found", device="$.event.device"),
        scene.report(rows=("$.found.result.rows", rows)),
    )


for name, count in [("postgresql", 10), ("many-rows", 1000)]:
    title, expected = f"PostgreSQL query of {count:,} rows", ['"part 1"', f'"part {count}"']
    workload(name, title, expected=expected, is_wide=count > 10)(partial(postgresql, count))


@wide("key-value", "Key-value write, then read", streams=True)
def key_value(scene: Scene) -> None:
    stream = {"stream": scene.broker.add_stream(last_value=True), "format": "json"}
    write, read = scene.tool("kv__write", **stream), scene.tool("kv__read", **stream)
    values = {"type": "array", "items": closed_object(note="string")}
    scene.pipeline(
        call(write, key="$.event.device", payload=json.dumps({"note": "$.event.note"})),
        call(read, "$.read", key="$.event.device"),
        scene.report(values=("$.read.result", values)),
    )


def over_cap(
    kind: str, args: Json, *expected: str, bystander: str | None = None, **fields: Any
) -> Callable[[SetUp], SetUp]:
    """Calls the tool `get` of this type."""
    traffic = Traffic(
        topic=f"$cap/{kind}/get/request/<n>",
        payload=json.dumps({"args": args}),
        result_filter=f"$cap/{kind}/get/response/+",
        number_after="/response/",
        bystander=[bystander] if bystander else [],
    )
    name, title = f"cap-{kind.replace('__', '-')}", f"`{kind}` over `$cap`"
    return wide(name, title, traffic=traffic, expected=['"ok"', *expected], **fields)


@over_cap("message__publish", {"topic": "alerts", "payload": NOTE}, f"{PREFIX}alerts")
def cap_publish(scene: Scene) -> None:
    scene.publisher({"type": "string"}, "get")


@over_cap(
    "message__request", {"topic": "ask", "payload": {"note": NOTE}}, NOTE, bystander=f"{PREFIX}ask"
)
def cap_request(scene: Scene) -> None:
    schema = json.dumps(closed_object(note="string"))
    scene.tool("message__request", "get", topic_prefix=PREFIX, request_payload_schema=schema)


@over_cap("http", {"path": "/forecast", "query_args": {}}, "rain by noon", routes=[FORECAST])
def cap_http(scene: Scene) -> None:
    scene.getter("/forecast")


@over_cap("postgresql__query", {"device": "press"}, '"part 10"')
def cap_query(scene: Scene) -> None:
    query(scene, 10)


@over_cap("stream__write", {"key": "press-<key>", "data": {"note": NOTE}}, streams=True)
def cap_stream(scene: Scene) -> None:
    stream = scene.broker.add_stream(last_value=False)
    scene.tool("stream__write", "get", stream=stream, format="json")


@over_cap("image__fetch", {"url": "https://photos.example.com/1.jpg"}, "1.jpg", has_reference=False)
def cap_image(scene: Scene) -> None:
    scene.tool("image__fetch", "get", url="https://photos.example.com/")


@over_cap("mcp", {"text": "warm"}, "warm", has_reference=False, in_flight=8)
def cap_mcp(scene: Scene) -> None:
    server = scene.cleanup.enter_context(McpServer())
    scene.tool("mcp", "get", url=server.url, tool="repeat")


@over_cap("agent__query_tools", {}, "agent__query_tools")
def cap_meta(scene: Scene) -> None:
    scene.broker.api.post("/tools", {"type": "agent__query_tools", "id": "get"})
