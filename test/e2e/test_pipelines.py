"""Triggers, steps and lifecycle events."""

import pytest

from harness.model import says
from harness.names import unique
from harness.steps import break_if, closed_object, llm_loop, publish
from harness.wait import Gate


def test_a_run_announces_its_start_and_its_end(agent):
    pipeline = agent.pipeline()
    messages = agent.client.subscribe(f"$pipe/{pipeline.id}/#")

    agent.client.publish(pipeline.topic, {"temperature": 91})

    started, completed = messages.take(2)
    iid = started.json["iid"]
    for message, kind in ((started, "pipeline_started"), (completed, "pipeline_completed")):
        event = message.json
        assert message.topic == f"$pipe/{pipeline.id}/inst/{iid}/events"
        assert (event["type"], event["pipeline_id"]) == (kind, pipeline.id)
        assert (event["iid"], event["trace_id"]) == (iid, iid)
        assert event["context"]["event"] == {"temperature": 91}


def test_an_events_trace_id_becomes_the_runs(agent):
    pipeline = agent.pipeline()

    pipeline.trigger({"trace_id": "from-the-device"})

    assert pipeline.outcome()["trace_id"] == "from-the-device"


@pytest.mark.parametrize("qos", [0, 1, 2])
@pytest.mark.parametrize(
    "connection", [{}, {"websocket": True}, {"version": 3}], ids=["tcp", "websocket", "mqtt3"]
)
def test_a_devices_event_starts_one_run(agent, out, connection, qos):
    pipeline = agent.pipeline(publish(out, "$.event"))

    pipeline.run({"n": 1}, by=agent.device(**connection), qos=qos)

    assert [message.json for message in out.drained()] == [{"n": 1}]


def test_only_matching_topics_trigger(agent):
    site = unique("site")
    pipeline = agent.pipeline(trigger={"topic": f"$evt/{site}/+/done"})

    for topic in (f"$evt/{site}/a", f"$evt/{site}/a/b/done", f"evt/{site}/a/done"):
        pipeline.trigger("miss", topic=topic)

    assert pipeline.run("hit", topic=f"$evt/{site}/a/done")["event"] == "hit"
    assert len(pipeline.events.all) == 2


def test_an_event_reaches_every_matching_pipeline_and_its_subscribers(agent, out):
    site = unique("site")
    for name, last_level in (("exact", "a"), ("plus", "+"), ("hash", "#")):
        agent.pipeline(publish(out, name), trigger={"topic": f"$evt/{site}/{last_level}"})
    subscriber = agent.client.subscribe(f"$evt/{site}/a")

    agent.client.publish(f"$evt/{site}/a", "hello")

    assert {message.payload for message in out.messages.take(3)} == {b"exact", b"plus", b"hash"}
    assert subscriber.next().payload == b"hello"


def test_a_pipeline_runs_only_while_it_is_active(agent, out):
    pipeline = agent.pipeline(publish(out, "$.event"), active=False)
    witness = agent.pipeline(trigger=pipeline.definition["trigger"])

    for event, active in (("draft", False), ("active", True), ("switched off", False)):
        agent.api.put(pipeline.path, pipeline.definition | {"active": active})
        witness.run(event)
        if active:
            assert out.messages.next().payload == b"active"

    assert out.drained() == []


def test_steps_run_in_order_and_see_earlier_results(agent, out):
    pipeline = agent.pipeline(
        publish(out, 0, "first", result_path="$.sent.first"),
        *(publish(out, n) for n in range(1, 9)),
        publish(out, {"earlier": "$.sent.first.result.topic"}),
    )

    context = pipeline.run({})

    result = {"published": True, "topic": f"{out.prefix}first"}
    assert context["sent"] == {"first": {"status": "ok", "result": result}}
    assert [m.json for m in out.drained()] == [*range(9), {"earlier": f"{out.prefix}first"}]


def test_a_failed_call_fails_the_run(agent, out):
    strict = agent.publisher(payload_schema=closed_object(level="integer"))
    pipeline = agent.pipeline(publish(strict, "$.event", id="report"), publish(out, "after"))

    failed = pipeline.fail({"level": "high"})

    assert (failed["code"], failed["step"]) == ("invalid_arguments", "report")
    assert "level" in failed["reason"]
    assert failed["context"]["event"] == {"level": "high"}
    assert strict.drained() == out.drained() == []


def test_on_error_continue_stores_the_error_and_goes_on(agent, out):
    strict = agent.publisher(payload_schema={"type": "integer"})
    pipeline = agent.pipeline(
        publish(strict, "$.event", on_error="continue", result_path="$.report"),
        publish(out, "$.report.status"),
    )

    context = pipeline.run({})

    assert context["report"]["code"] == "invalid_arguments"
    assert out.messages.next().payload == b"error"


def test_writing_beneath_a_value_that_is_no_object_ends_the_run_visibly(agent, out):
    pipeline = agent.pipeline(publish(out, 1, result_path="$.event.sent"))

    assert pipeline.fail(b"7")["code"] == "invalid_result_path"


@pytest.mark.parametrize(
    ("fields", "event", "stops"),
    [
        ({}, {"v": True}, True),
        ({}, {"v": "true"}, True),
        ({}, {"v": False}, False),
        ({}, {}, False),
        ({"negated": True}, {"v": False}, True),
        ({"negated": True}, {"v": True}, False),
        ({"eq": "idle"}, {"v": "idle"}, True),
        ({"eq": "idle"}, {"v": "busy"}, False),
        ({"eq": "3"}, {"v": 3}, True),
        ({"eq": 3}, {"v": 3}, True),
        ({"eq": "null"}, {}, True),
    ],
)
def test_break_completes_the_run_early(agent, out, fields, event, stops):
    pipeline = agent.pipeline(break_if("$.event.v", **fields), publish(out, "went on"))

    pipeline.run(event)

    assert len(out.drained()) == (0 if stops else 1)


def test_one_pipeline_can_trigger_another(agent, out):
    second = agent.pipeline(publish(out, "$.event"))
    relay = agent.publisher(topic_prefix=f"$evt/{second.id}/")
    first = agent.pipeline(publish(relay, {"relayed": "$.event"}))

    first.trigger({"n": 1})

    assert out.messages.next().json == {"relayed": {"n": 1}}


def test_a_run_keeps_the_definition_that_it_started_with(agent, model, out):
    thinking = Gate()
    model.always(says(thinking, "done"))
    pipeline = agent.pipeline(llm_loop(model), publish(out, "old"))
    pipeline.trigger({})
    model.prompts.next()

    agent.api.put(pipeline.path, pipeline.definition | {"steps": [publish(out, "new")]})
    pipeline.run({})
    thinking.open()
    pipeline.completed()

    assert [message.payload for message in out.drained()] == [b"new", b"old"]


def test_a_burst_of_events_is_run_completely(agent, out):
    pipeline = agent.pipeline(publish(out, "$.event"))

    for n in range(500):
        agent.client.publish(pipeline.topic, n)

    assert sorted(message.json for message in out.messages.take(500)) == list(range(500))
    assert out.drained() == []


def test_run_ids_are_unique_and_sort_by_time_across_a_restart(agent):
    pipeline = agent.pipeline()

    def run_ids(count):
        for _ in range(count):
            pipeline.trigger({})
            yield pipeline.outcome()["iid"]

    before = list(run_ids(20))
    agent.restart()
    ids = [*before, *run_ids(20)]

    assert ids == sorted(set(ids))
