"""Model steps and sessions, against a scripted model."""

import base64
import json
import random
from functools import partial
from typing import Any

from bench.generator import Route, completion, document
from bench.scene import MODEL, NOTE, PREFIX, VERDICT, Scene
from bench.workload import AUDITED, Traffic, wide, workload
from harness.api import Json
from harness.emqx import Emqx
from harness.model import Call, Reply, calls, says


def model(*turns: Route) -> dict[str, Any]:
    """A model's turns, the last first. 1.0.0 asks for one more after `set_result`."""
    routes = [completion(says("Done."), "call_verdict"), *turns]
    return {"routes": routes, "expected": list(VERDICT.values())}


def verdict(chunks: int) -> Reply:
    return Reply(["word "] * chunks, [Call("set_result", VERDICT, "call_verdict")])


def loop(kind: str = "openai") -> dict[str, Any]:
    alert = calls("message__publish_alert", {"topic": "alerts", "payload": "too warm"})
    return model(
        completion(verdict(100), f"{PREFIX}alerts", kind=kind), completion(alert, kind=kind)
    )


def model_loop(kind: str, scene: Scene) -> None:
    scene.model_pipeline(scene.publisher({"type": "string"}, "alert"), kind=kind)


openai_loop = partial(model_loop, "openai")
workload("model", "Model loop: a tool call, 100 chunks, a result", **loop())(openai_loop)
wide("audited-model", "Model loop, with an auditor", traffic=AUDITED, **loop())(openai_loop)
for kind in ("openai_response", "anthropic"):
    title = f"Model loop on `{kind}`"
    wide(kind, title, has_reference=False, **loop(kind))(partial(model_loop, kind))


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


def turns(sid: str, **fields: Json) -> dict[str, Any]:
    """Requests on `$sess`, each answered in one short turn."""
    traffic = Traffic(
        topic=f"$sess/in/{sid}",
        payload=json.dumps(FIRST_REQUEST | fields),
        result_filter="$sess/out/+",
        number_after="inst-",
        ignored='"intermediate"',
    )
    routes = [completion(says("No, it is within its range."))]
    return {"traffic": traffic, "routes": routes, "expected": ['"final"', "within its range"]}


LONG_TURNS = turns("talk-<key>", input=NOTE * 8)


@wide("long-talk", "Turns of 1 kB in persistent sessions, 30 each", runs=30_000, **LONG_TURNS)
@wide("short-talk", "Turns of 1 kB in persistent sessions, 3 each", runs=3000, **LONG_TURNS)
@wide("session", "A request on `$sess`", **turns("once-<n>", persistent=False))
@workload(
    "idle-sessions",
    "Memory of an idle persistent session",
    runs=2 * SESSIONS,
    cost="memory",
    **turns("idle-<n>"),
)
def sessions(scene: Scene) -> None:
    scene.provider()
