"""Pipelines that only publish."""

from functools import partial

from bench.scene import EVENT, EVENT_SCHEMA, NOTE, RESULT_TOPIC, Scene, call
from bench.workload import AUDITED, Traffic, wide, workload

LARGE = Traffic(payload=EVENT.replace(NOTE, NOTE * 165))


@wide("lone", "One publish step, one event at a time", in_flight=1)
@wide("lone-qos1", "The same at QoS 1", traffic=Traffic(qos=1), in_flight=1)
@wide("large-event", "One publish step of 20 kB", traffic=LARGE)
@wide("audited", "One publish step, with an auditor", traffic=AUDITED)
@workload("history-off", "One publish step, history off", settings={"history": {"enable": False}})
@workload("qos1", "One publish step at QoS 1", traffic=Traffic(qos=1), in_flight=32)
@workload("publish", "One publish step")
@workload(
    "no-match", "A message that matches nothing", traffic=Traffic(RESULT_TOPIC), has_baseline=True
)
def one_step(scene: Scene) -> None:
    scene.pipeline(call(scene.publisher(EVENT_SCHEMA), topic="result", payload="$.event"))


def publishes(count: int, scene: Scene) -> None:
    tool = scene.publisher(EVENT_SCHEMA)
    topics = [*(f"step-{number}" for number in range(1, count)), "result"]
    scene.pipeline(*(call(tool, topic=topic, payload="$.event") for topic in topics))


workload("five-steps", "Five publish steps")(partial(publishes, 5))
wide("fifty-steps", "Fifty publish steps")(partial(publishes, 50))


@workload("300-pipelines", "One step among 300 pipelines")
def many_pipelines(scene: Scene) -> None:
    step = call(scene.publisher(EVENT_SCHEMA), topic="result", payload="$.event")
    for line in range(299):
        scene.pipeline(step, topic=f"$evt/line-{line}/+/done")
    scene.pipeline(step)
