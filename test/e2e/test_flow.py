"""Flow control, on one node and on a cluster."""

import pytest

from harness.agent import Agent, pipeline_definition
from harness.counts import await_counts
from harness.emqx import cluster
from harness.mqtt import QUOTA_EXCEEDED
from harness.steps import publish
from harness.wait import eventually

LONG = 600_000


def send(pipeline, *events, **options):
    for event in events:
        pipeline.trigger(event, qos=1, **options)


def edit(agent, pipeline, **fields):
    agent.api.put(pipeline.path, pipeline.definition | fields)


def pause(duration_ms):
    return {"id": "pause", "type": "wait", "duration_ms": duration_ms}


def test_one_run_at_a_time_keeps_a_keys_order_over_a_kill(agent, out):
    gate = {"id": "gate", "type": "wait", "topic": f"{out.prefix[:-1]}-go", "when": "event.n == 0"}
    flow = {"key": "event.line", "concurrency": 1}
    pipeline = agent.pipeline(gate, publish(out, "$.event"), flow=flow)
    send(pipeline, *({"line": "a", "n": n} for n in range(20)), {"line": "b", "n": 99})
    assert pipeline.completed()["event"]["n"] == 99
    await_counts(agent.api, pipeline.id, held=19, parked=1)

    agent.restart(kill=True)
    await_counts(agent.api, pipeline.id, held=19, parked=1)
    agent.client.publish(gate["topic"], "", qos=1)

    sent = [message.json for message in out.messages.until(lambda it: it.json["n"] == 19)]
    assert [event["n"] for event in sent if event["line"] == "a"] == list(range(20))


def test_a_throttle_drops_what_is_over_its_limit(agent):
    flow = {"key": "event.line", "throttle": {"limit": 2, "period_ms": LONG}}
    pipeline = agent.pipeline(flow=flow)

    send(pipeline, *({"line": line} for line in "aaaab"))

    await_counts(agent.api, pipeline.id, received=5, completed=3, dropped=2, throttled=2)


def test_debounce_runs_the_last_event(agent):
    pipeline = agent.pipeline(flow={"debounce_ms": 2000})

    send(pipeline, 1, 2, 3)

    assert pipeline.completed()["event"] == 3
    await_counts(agent.api, pipeline.id, received=3, merged=2, completed=1)


@pytest.mark.parametrize(("key", "duplicates"), [({"key": "event.id"}, 2), ({}, 1)])
def test_dedupe_compares_keys_or_else_payloads(agent, key, duplicates):
    pipeline = agent.pipeline(flow={"dedupe_ms": LONG} | key)

    send(pipeline, {"id": 1}, {"id": 2}, {"id": 1}, {"id": 1, "again": True})

    await_counts(agent.api, pipeline.id, received=4, duplicates=duplicates)


def test_a_batch_keeps_its_events_over_a_kill(agent):
    pipeline = agent.pipeline(flow={"batch": {"max": 3, "wait_ms": LONG}})
    send(pipeline, {"n": 1}, "not json")

    agent.restart(kill=True)
    send(pipeline, 3, 4)

    context = pipeline.completed()
    assert context["event"] == [{"n": 1}, "not json", 3]
    assert [source["message"]["topic"] for source in context["batch"]] == [pipeline.topic] * 3
    await_counts(agent.api, pipeline.id, received=4, merged=2, held=1)


@pytest.mark.parametrize(
    ("flow", "events"), [({"batch": {"max": 9, "wait_ms": 1}}, [[1, 2]]), (None, [1, 2])]
)
def test_an_edit_applies_to_the_events_that_wait(agent, flow, events):
    pipeline = agent.pipeline(flow={"batch": {"max": 9, "wait_ms": LONG}})
    send(pipeline, 1, 2)

    edit(agent, pipeline, flow=flow)

    assert sorted(pipeline.completed()["event"] for _ in events) == events


def test_an_inactive_pipeline_keeps_its_events_until_it_is_deleted(agent):
    kept, deleted = (agent.pipeline(flow={"debounce_ms": LONG}) for _ in range(2))
    for pipeline in (kept, deleted):
        send(pipeline, 1)
        edit(agent, pipeline, active=False, flow=None)

    agent.api.delete(deleted.path)
    await_counts(agent.api, deleted.id, dropped=1, started=0)

    def is_logged():
        lines = agent.broker.log.splitlines()
        return any("waiting_event_dropped" in line and deleted.id in line for line in lines)

    eventually(is_logged, "the dropped event to be logged")
    await_counts(agent.api, kept.id, held=1, started=0)
    edit(agent, kept, flow=None)

    assert kept.completed()["event"] == 1


def test_a_devices_waiting_event_does_not_start_a_pipeline_for_operators(agent):
    pipeline = agent.pipeline(flow={"batch": {"max": 2, "wait_ms": LONG}})
    send(pipeline, 1, by=agent.device())

    edit(agent, pipeline, trigger=pipeline.definition["trigger"] | {"from": "operators"})
    send(pipeline, 2)

    await_counts(agent.api, pipeline.id, received=2, merged=1, dropped=1, started=0)


def test_an_event_that_cannot_wait_is_refused(agent):
    agent.configure(limits={"max_waiting_per_pipeline": 2})
    pipeline = agent.pipeline(pause(LONG), flow={"concurrency": 1})

    codes = [agent.client.publish(pipeline.topic, n, qos=1) for n in range(4)]

    assert codes == [0, 0, 0, QUOTA_EXCEEDED]
    await_counts(agent.api, pipeline.id, started=1, held=2, refused=1)


@pytest.mark.emqx
def test_a_keys_rules_hold_across_a_cluster_and_a_restart_in_it():
    keys = range(12)
    with cluster(2) as (near, far), Agent(near) as here, Agent(far) as there:
        batched = here.pipeline(flow={"key": "event.key", "batch": {"max": 4, "wait_ms": LONG}})
        scheduled = pipeline_definition(trigger={"cron": "* * * * * *"})
        ticks = here.client.subscribe_json(f"$pipe/{scheduled['pipeline_id']}/inst/+/events")
        here.api.post("/pipelines", scheduled)
        eventually(lambda: there.api.status(f"/pipelines/{scheduled['pipeline_id']}") == 200, "it")

        def send_to_each_key(n, client):
            send(batched, *({"key": key, "n": n} for key in keys), by=client)

        def await_batches(count):
            batches = [batched.completed()["event"] for _ in keys]
            assert sorted(batch[0]["key"] for batch in batches) == list(keys)
            assert all(sorted(it["n"] for it in batch) == list(range(count)) for batch in batches)

        for n, client in enumerate([here.client, there.client] * 2):
            send_to_each_key(n, client)
        await_batches(4)
        started = [it for it in ticks.take(10) if it["type"] == "pipeline_started"]
        assert len({it["context"]["event"]["scheduled_at"] for it in started}) == len(started)

        # Half of the keys get a second start on the survivor, which hands them back.
        send_to_each_key(0, there.client)
        await_counts(here.api, batched.id, held=12)
        far.kill()
        eventually(lambda: len(here.api.get("/status")["nodes"]) == 1, "the node to be missed")
        send_to_each_key(1, here.client)
        far.start()
        there.client.connect()
        send_to_each_key(2, there.client)
        send_to_each_key(3, here.client)
        await_batches(4)
