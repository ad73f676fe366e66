"""Conditions, timers and flow control, which 1.0.0 does not have."""

from bench.scene import EVENT_SCHEMA, EVENT_TOPIC, PREFIX, RESULT_TOPIC, Scene, call
from bench.workload import Traffic, wide, workload


@workload(
    "rejected",
    "An event that `when` rejects",
    traffic=Traffic(RESULT_TOPIC, unanswered=(99, EVENT_TOPIC)),
    in_flight=4,
    has_baseline=True,
    has_reference=False,
    counted_as="filtered",
)
def rejected(scene: Scene) -> None:
    scene.watch(topic=EVENT_TOPIC, when="event.temperature > 90")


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


def in_order(scene: Scene) -> None:
    step = call(scene.publisher(EVENT_SCHEMA), topic="result", payload="$.event")
    scene.pipeline(step, topic="keys/+", flow={"concurrency": 1, "dedupe_ms": 3_600_000})


for name, keys, key, runs in [
    ("keys", "1,000", "<key>", 20_000),
    ("many-keys", "100,000", "<n>", 100_000),
]:
    wide(
        name,
        f"One step under `concurrency` and `dedupe_ms`, {keys} keys",
        traffic=Traffic(f"keys/{key}"),
        runs=runs,
        has_reference=False,
    )(in_order)
