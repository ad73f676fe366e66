"""Internal calls are mirrored on `$cap` and `$sess` for whoever listens."""

import pytest

from harness.model import calls, says
from harness.names import unique
from harness.steps import llm_loop, publish


def test_a_steps_call_is_mirrored_and_executed_once(agent, out):
    pipeline = agent.pipeline(publish(out, "$.event", "a"))
    audit = agent.client.subscribe(f"{out.topic}/#")

    pipeline.trigger({"n": 1})

    iid = pipeline.outcome()["iid"]
    request, response = audit.take(2)
    req_id = response.json["req_id"]
    assert request.topic == f"{out.topic}/request/{req_id}"
    assert response.topic == f"{out.topic}/response/{req_id}"
    assert request.json["args"] == {"topic": "a", "payload": {"n": 1}}
    assert request.json["iid"] == response.json["iid"] == iid
    assert response.json["result"]["published"] is True
    assert len(out.drained()) == 1
    assert len(audit.all) == 2


def test_a_model_loop_is_mirrored_and_executed_once(agent, model, out):
    model.script(calls(out.function, {"topic": "a", "payload": 1}), says("all ", "done"))
    pipeline = agent.pipeline(llm_loop(model, out))
    inbound = agent.client.subscribe_json("$sess/in/+")
    outbound = agent.client.subscribe_json("$sess/out/+")
    tool_calls = agent.client.subscribe_json(f"{out.topic}/request/+")

    pipeline.trigger({"n": 1})

    iid = pipeline.outcome()["iid"]
    frames = outbound.until(lambda frame: frame["type"] == "final" and frame["iid"] == iid)
    frames = [frame for frame in frames if frame["iid"] == iid]
    request = inbound.until(lambda frame: frame.get("iid") == iid)[-1]
    assert (request["type"], request["input"]) == ("request", {"event": {"n": 1}})
    assert (frames[0]["type"], frames[0]["tool"]) == ("tool_request", out.function)
    assert "".join(frame.get("chunk", "") for frame in frames) == "all done"
    assert inbound.next()["type"] == "tool_result"
    assert tool_calls.next()["sid"] == frames[0]["sid"]
    assert len(out.drained()) == 1
    assert len(model.prompts.all) == 2


@pytest.mark.parametrize("prefix", ["", "$share/auditors/"], ids=["plain", "shared"])
def test_a_new_subscriber_misses_nothing(agent, out, prefix):
    pipeline = agent.pipeline(publish(out, "$.event"))
    agent.client.publish(pipeline.topic, "unobserved")
    out.messages.next()

    for n in range(10):
        auditor = agent.operator()
        events = auditor.subscribe_json(f"{prefix}$pipe/{pipeline.id}/#")
        requests = auditor.subscribe_json(f"{prefix}{out.topic}/request/#")
        agent.client.publish(pipeline.topic, n)

        assert requests.next()["args"]["payload"] == n
        seen = events.until(lambda event: event["type"] == "pipeline_started")
        assert seen[-1]["context"]["event"] == n
        assert events.next()["type"] == "pipeline_completed"
        auditor.close()


@pytest.mark.emqx
def test_a_rule_sees_lifecycle_events(agent):
    pipeline = agent.pipeline()
    copy = unique("audit")
    copies = agent.client.subscribe_json(copy)
    republish = {"function": "republish", "args": {"topic": copy, "payload": "${payload}"}}
    rule = {"sql": f'SELECT * FROM "$pipe/{pipeline.id}/#"', "actions": [republish]}
    agent.broker.core.post("/rules", rule)

    agent.client.publish(pipeline.topic, {})

    assert [event["type"] for event in copies.take(2)] == ["pipeline_started", "pipeline_completed"]
