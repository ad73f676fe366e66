"""Bounds on waiting work, and how what does not fit is refused."""

import socket

import pytest

from harness.agent import Agent
from harness.counts import await_counts
from harness.emqx import Emqx
from harness.endpoint import Response
from harness.mqtt import QUOTA_EXCEEDED
from harness.names import LOOPBACK, unique
from harness.steps import call_tool, publish
from harness.wait import PATIENCE, Gate, eventually

IMPLEMENTATION_SPECIFIC_ERROR = 0x83
CONNECT, PUBLISH_QOS_2, PUBREC, DISCONNECT = 0x10, 0x34, 0x50, 0xE0


@pytest.fixture
def gate():
    return Gate()


@pytest.fixture
def stuck(agent, gate):
    """A pipeline whose runs go on only once the gate is open."""
    endpoint = agent.endpoint()
    endpoint.always(Response.json({}, gate=gate))
    tool = agent.tool("http", method="get", url=endpoint.url)
    return agent.pipeline(call_tool(tool, {}, timeout_ms=300_000))


def accepted(client, pipeline, count, payload=b"{}", qos=1):
    """Sends events, and returns how many were acknowledged as a success."""
    codes = [client.publish(pipeline.topic, payload, qos=qos) for _ in range(count)]
    assert {code for code in codes if code >= 0x80} <= {QUOTA_EXCEEDED}
    return sum(code < 0x80 for code in codes)


def test_what_does_not_fit_is_refused_counted_and_reported(agent, stuck, gate):
    agent.configure(limits={"max_runs_per_pipeline": 2, "max_waiting_per_pipeline": 3})

    assert accepted(agent.device(), stuck, 8) == 5
    stuck.trigger({})

    await_counts(agent.api, stuck.id, received=9, started=2, waiting=3, refused=4)
    eventually(lambda: "emqx_agent_overloaded" in agent.broker.alarms(), "the alarm")
    gate.open()
    await_counts(agent.api, stuck.id, received=9, started=5, completed=5, waiting=0, refused=4)
    assert accepted(agent.client, stuck, 1) == 1


def test_a_refused_qos_2_event_is_not_acknowledged(agent):
    """In bare packets, since paho does not show a PUBREC's reason code."""
    agent.configure(limits={"max_payload_bytes": 1})
    topic = agent.pipeline().topic.encode()
    event = bytes([0, len(topic)]) + topic + b"\x00\x07\x00" + b"too long"
    with socket.create_connection((LOOPBACK, agent.broker.mqtt_port), PATIENCE) as connection:
        answers = connection.makefile("rb")

        def exchange(kind, body):
            connection.sendall(bytes([kind, len(body)]) + body)
            kind, length = answers.read(2)
            return kind, answers.read(length)[:3]

        exchange(CONNECT, b"\x00\x04MQTT\x05\x02\x00\x3c\x00\x00\x04bare")
        kind, answer = exchange(PUBLISH_QOS_2, event)

    if isinstance(agent.broker, Emqx):
        assert (kind, answer[0]) == (DISCONNECT, IMPLEMENTATION_SPECIFIC_ERROR)
    else:
        assert (kind, answer) == (PUBREC, bytes([0, 7, QUOTA_EXCEEDED]))


def test_the_alarm_clears_when_refusals_stop(agent):
    agent.configure(limits={"max_payload_bytes": 100})
    pipeline = agent.pipeline()

    assert accepted(agent.client, pipeline, 1, b"x" * 101) == 0
    assert accepted(agent.client, pipeline, 1, b"x" * 100) == 1

    eventually(lambda: "emqx_agent_overloaded" in agent.broker.alarms(), "the alarm")
    eventually(lambda: "emqx_agent_overloaded" not in agent.broker.alarms(), "the all-clear")


def test_an_mqtt_3_client_is_disconnected_without_an_acknowledgement(agent, stuck):
    agent.configure(limits={"max_runs_per_pipeline": 1, "max_waiting_per_pipeline": 1})
    old = agent.device(version=3)
    assert accepted(old, stuck, 2) == 2

    with pytest.raises(ConnectionError):
        old.publish(stuck.topic, {}, qos=1)


def test_a_stuck_pipeline_delays_nothing_else(agent, stuck, out):
    agent.configure(limits={"max_runs_per_pipeline": 2, "max_waiting_bytes": 200_000})
    healthy = agent.pipeline(publish(out, "$.event"))
    accepted(agent.client, stuck, 50, b"x" * 10_000, qos=0)
    await_counts(agent.api, stuck.id, received=50)
    assert stuck.counts()["refused"] > 30

    for qos in (0, 1):
        healthy.trigger({"qos": qos}, qos=qos)
        assert out.messages.next().json == {"qos": qos}
    assert out.drained() == []


def test_qos_1_events_wait_on_disk_up_to_its_limit(agent, stuck, gate):
    limits = {"max_runs_per_pipeline": 1, "max_waiting_bytes": 200_000}
    agent.configure(limits=limits | {"max_journal_bytes": 2_000_000})

    kept = accepted(agent.client, stuck, 120, b"x" * 10_000)

    assert 80 < kept < 100
    gate.open()
    await_counts(agent.api, stuck.id, completed=kept, refused=120 - kept)


def test_the_nodes_bounds_hold_across_pipelines(host):
    with host() as broker, Agent(broker) as agent:
        agent.configure(limits={"max_runs": 3, "max_waiting": 2})
        endpoint = agent.endpoint()
        endpoint.always(Response(gate=Gate()))
        step = call_tool(agent.tool("http", method="get", url=endpoint.url), {})

        assert [accepted(agent.client, agent.pipeline(step), 2) for _ in range(4)] == [2, 2, 1, 0]


@pytest.mark.parametrize(
    ("limits", "fan_out", "depth"), [({}, 1, 16), ({"max_chain_depth": 4}, 3, 4)]
)
def test_a_chain_of_runs_stops(agent, limits, fan_out, depth):
    agent.configure(limits=limits)
    name = unique("loop")
    again = agent.tool("message__publish", topic_prefix=f"$evt/{name}/")
    pipeline = agent.pipeline(*(publish(again, {}) for _ in range(fan_out)), pipeline_id=name)

    pipeline.trigger({}, qos=1)

    completed, failed = sum(fan_out**level for level in range(depth)), fan_out**depth
    codes = [pipeline.outcome().get("code") for _ in range(completed + failed)]
    assert codes.count("chain_too_deep") == failed
    await_counts(
        agent.api, pipeline.id, received=completed + failed, completed=completed, failed=failed
    )


@pytest.mark.parametrize(("qos", "flow"), [(0, None), (1, {"concurrency": 2})])
def test_a_loop_that_fans_out_is_cut_long_before_that_depth(agent, qos, flow):
    agent.configure(limits={"max_chain_runs": 100})
    name = unique("loop")
    again = agent.tool("message__publish", topic_prefix=f"$evt/{name}/")
    steps = [call_tool(again, {"topic": "a", "payload": {}, "qos": qos}) for _ in range(2)]
    pipeline = agent.pipeline(*steps, pipeline_id=name, flow=flow)

    agent.client.publish(pipeline.topic, {}, qos=1)

    def has_ended():
        counts = pipeline.counts()
        return counts["failed"] == counts["completed"] + 1

    eventually(has_ended, "the loop to end")
    assert 100 < pipeline.counts()["completed"] < 1000
    failures = agent.api.get("/runs", pipeline_id=name, status="failed")["data"]
    assert {run["code"] for run in failures} == {"chain_too_deep"}
    assert any("max_chain_runs" in run["reason"] for run in failures)


def test_a_wide_and_shallow_chain_is_not_cut(agent):
    agent.configure(limits={"max_chain_runs": 10})
    name = unique("split")
    again = agent.tool("message__publish", topic_prefix=f"$evt/{name}/")
    split = {"id": "split", "type": "foreach", "items": "$.event"}
    pipeline = agent.pipeline(split | {"steps": [publish(again, "$.item")]}, pipeline_id=name)

    agent.client.publish(pipeline.topic, [[[[]]] * 10] * 10)

    await_counts(agent.api, pipeline.id, completed=1 + 10 + 100 + 100, failed=0)


def test_deep_json_fails_one_run(agent):
    pipeline = agent.pipeline()

    assert pipeline.fail(b"[" * 200_000, qos=1)["code"] == "nesting_too_deep"
    assert pipeline.run([[1]], qos=1)["event"] == [[1]]


@pytest.mark.parametrize(
    ("limit", "code"),
    [("max_result_bytes", "result_too_large"), ("max_context_bytes", "context_too_large")],
)
def test_a_large_answer_fails_by_the_name_of_its_limit(agent, limit, code):
    agent.configure(limits={limit: 10_000})
    endpoint = agent.endpoint()
    endpoint.always(Response.json("x" * 20_000))
    tool = agent.tool("http", method="get", url=endpoint.url)

    failure = agent.pipeline(call_tool(tool, {}, result_path="$.answer")).fail({})

    assert (failure["code"], limit in failure["reason"]) == (code, True)
