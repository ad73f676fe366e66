"""Devices that talk to an agent."""

import json

from bench.generator import completion
from bench.scene import MODEL, Scene
from bench.workload import Traffic, workload
from harness.model import says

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
    in_flight=1,
    runs=2 * DEVICES,
    has_reference=False,
    traffic=talk(ignored="textTalkFinished"),
    routes=[completion(says("No, it is within its range."))],
    expected=["within its range"],
)
def devices(scene: Scene) -> None:
    scene.provider()
    scene.broker.api.post("/agents", {"id": "bench"} | MODEL)
