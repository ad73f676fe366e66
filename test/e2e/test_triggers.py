"""Named levels, conditions, timers, schedules and client events."""

import time

import pytest

from harness.agent import pipeline_definition
from harness.counts import await_counts
from harness.names import unique
from harness.wait import eventually

WARM = "event.celsius > -15"


def freezers(agent, **trigger):
    """A pipeline, and a function that sends it a freezer's reading."""
    root = unique("freezer")
    pipeline = agent.pipeline(trigger={"topic": f"{root}/{{id}}/temp"} | trigger)

    def report(freezer, celsius, **more):
        pipeline.trigger({"celsius": celsius} | more, topic=f"{root}/{freezer}/temp", qos=1)

    return pipeline, report


def test_a_condition_sees_the_event_the_message_and_named_levels(agent):
    pipeline, report = freezers(agent, when=f"{WARM} && params.id != 'spare' && message.qos == 1")

    report("a", -18.5)
    report("spare", 0)
    report("a", [])
    pipeline.trigger({"battery": 3}, qos=1)
    report("b", -14.5)

    context = pipeline.completed()
    assert (context["params"], context["event"]) == ({"id": "b"}, {"celsius": -14.5})
    await_counts(agent.api, pipeline.id, received=5, filtered=4, missing_field=1, invalid=1)


def test_each_pipeline_on_a_topic_counts_an_event_once(agent):
    topic = unique("shared")
    cold, warm = (
        agent.pipeline(trigger={"topic": topic, "when": when})
        for when in ("event.celsius < -30", WARM)
    )

    for event in ({"celsius": -20}, {"celsius": -40}, {"celsius": 4}, {"celsius": 5}, {}):
        warm.trigger(event, topic=topic, qos=1)

    await_counts(agent.api, cold.id, received=5, filtered=4, missing_field=1, completed=1)
    await_counts(agent.api, warm.id, received=5, filtered=3, missing_field=1, completed=2)


def test_a_large_event_meets_the_same_condition(agent):
    pipeline, report = freezers(agent, when=WARM)

    report("a", -20, log="x" * 200_000)
    report("b", 4, log="x" * 200_000)

    assert pipeline.completed()["params"] == {"id": "b"}
    await_counts(agent.api, pipeline.id, received=2, filtered=1, completed=1)


@pytest.mark.parametrize(("operations", "depth"), [(28, 126), (4, 126), (4, 4000)])
def test_a_deep_condition_over_deep_json_fits_any_stack(agent, operations, depth):
    when = "event == event" + " == true" * operations
    pipeline = agent.pipeline(trigger={"topic": unique("deep"), "when": when})

    pipeline.trigger(b"[" * depth + b"]" * (depth % 4000), qos=1)

    await_counts(agent.api, pipeline.id, received=1, completed=int(depth < 128))


def test_a_costly_condition_is_bounded_and_answered_at_any_qos(agent):
    pairs = "event.exists(a, event.exists(b, a < b)) && message.topic.matches('^costly')"
    costly, device = (
        agent.pipeline(trigger={"topic": unique("costly"), "when": pairs}),
        agent.device(),
    )

    for qos in range(3):
        costly.trigger([0] * 30, qos=qos, by=device)
        assert costly.run([qos, 4], qos=qos, by=device)["event"] == [qos, 4]
    costly.trigger([0] * 320, by=device)

    await_counts(agent.api, costly.id, received=7, filtered=4, invalid=1, completed=3)


def test_a_condition_that_holds_fires_once_for_each_episode(agent):
    pipeline, report = freezers(agent, when=WARM, for_ms=2000)

    for freezer, celsius in [("door", -5), ("door", -20), ("a", -9), ("a", -8)]:
        report(freezer, celsius)
    first = pipeline.completed()
    for celsius in (-7, -20, -3):
        report("a", celsius)

    assert first["params"] == {"id": "a"}
    assert (first["event"], first["window"]) == ({"celsius": -8}, [{"celsius": -9}, first["event"]])
    assert pipeline.completed()["window"] == [{"celsius": -3}]
    await_counts(agent.api, pipeline.id, received=7, started=2, waiting=0)


@pytest.mark.parametrize("trigger", [{"silent_for_ms": 3000}, {"when": WARM, "for_ms": 3000}])
def test_a_timer_survives_a_kill(agent, trigger):
    pipeline, report = freezers(agent, **trigger)
    report("a", 1)
    report("a", 2)

    agent.restart(kill=True)

    await_counts(agent.api, pipeline.id, completed=1, waiting=0)
    (run,) = agent.api.get("/runs", pipeline_id=pipeline.id)["data"]
    context = agent.api.get(f"/runs/{run['iid']}")["context"]
    assert (context["params"], context["event"]) == ({"id": "a"}, {"celsius": 2})


def test_an_inactive_pipeline_notices_no_silence(agent):
    pipeline, report = freezers(agent, silent_for_ms=600_000)
    report("a", 1)
    await_counts(agent.api, pipeline.id, held=1)

    agent.api.put(pipeline.path, pipeline.definition | {"active": False})

    await_counts(agent.api, pipeline.id, held=0, filtered=1, started=0)


def test_a_schedule_fires_each_time_and_catches_up_once(agent):
    schedule = {"cron": "* * * * * *", "timezone": "Asia/Kolkata"}
    definition = pipeline_definition(trigger=schedule)
    path = f"/pipelines/{definition['pipeline_id']}"

    def await_two_runs():
        def completed():
            counts = agent.api.get("/status")["pipelines"].get(definition["pipeline_id"], {})
            return counts.get("completed", 0)

        eventually(lambda: completed() >= 2, "two runs")

    agent.api.post("/pipelines", definition)
    await_two_runs()

    agent.broker.kill()
    killed_at = time.time()
    time.sleep(4)  # The downtime.
    agent.broker.start()
    await_two_runs()
    agent.api.put(path, definition | {"active": False})

    runs = agent.api.get("/runs", pipeline_id=definition["pipeline_id"])["data"]
    events = [agent.api.get(f"/runs/{run['iid']}")["context"]["event"] for run in runs]
    times = [event["scheduled_at"] / 1000 for event in events]
    assert len(times) == len(set(times))
    assert not [at for at in times if killed_at < at < killed_at + 3]
    assert all(event["local_time"].endswith("+05:30") for event in events)


def test_connects_and_disconnects_are_triggers_that_cannot_be_forged(agent):
    name = unique("sensor")
    trigger = {"topic": "$events/client/{kind}", "when": f"event.clientid == '{name}'"}
    pipeline = agent.pipeline(trigger=trigger, flow={"key": "event.clientid", "concurrency": 1})
    pipeline.trigger({"clientid": name}, topic="$events/client/connected", qos=1)

    agent.device(client_id=name, username="ann", password="hunter2").close()

    arrival, departure = pipeline.completed(), pipeline.completed()
    expected = {"event": "client.connected", "username": "ann", "proto_ver": 5, "keepalive": 600}
    assert expected.items() <= arrival["event"].items()
    assert arrival["event"]["peername"].startswith("127.0.0.2:")
    assert departure["params"] == {"kind": "disconnected"}
    assert departure["event"]["reason"] == "normal"
    assert departure["event"]["disconnected_at"] >= arrival["event"]["connected_at"]
    assert "hunter2" not in repr([arrival, departure])
    agent.api.put(pipeline.path, pipeline.definition | {"active": False})


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"trigger": {"topic": "a/dev-{id}"}}, "trigger.topic"),
        ({"trigger": {"topic": "{id}/{id}"}}, "trigger.topic"),
        ({"trigger": {"topic": "$events/message/acked"}}, "trigger.topic"),
        ({"trigger": {"topic": "a", "when": "event.x >"}}, "trigger.when"),
        ({"trigger": {"topic": "a", "when": "celsius > 1"}}, "trigger.when"),
        ({"trigger": {"topic": "a", "for_ms": 5}}, "trigger.for_ms"),
        ({"trigger": {"topic": "a", "silent_for_ms": 0}}, "trigger.silent_for_ms"),
        ({"trigger": {"cron": "6 o'clock"}}, "trigger.cron"),
        ({"trigger": {"cron": "0 6 * * *", "timezone": "Berlin"}}, "trigger.timezone"),
        ({"flow": {"key": "nope("}}, "flow.key"),
        ({"flow": {"concurrency": 0}}, "flow.concurrency"),
        ({"flow": {"batch": {"max": 10_001, "wait_ms": 1}}}, "flow.batch.max"),
    ],
)
def test_a_bad_trigger_is_refused_by_name(agent, fields, named):
    response = agent.api.request("POST", "/pipelines", pipeline_definition(**fields))

    assert response.status_code == 400
    assert named in response.json()["message"]
