"""The `$cap` exchange, and the `message__publish` tool."""

import json

import pytest

from harness.handles import Tool
from harness.steps import closed_object


def test_the_example_in_emqxs_manual_works_as_printed(agent):
    agent.publisher(id="alerts", topic_prefix="factory/")
    alerts = agent.client.subscribe_json("factory/line-1/alerts")
    responses = agent.client.subscribe_json("$cap/message__publish/alerts/response/req-42")
    payload = {"severity": "warning", "reason": "temperature_high"}
    request = {
        "args": {"topic": "factory/line-1/alerts", "payload": payload},
        "iid": "pipeline-instance-id",
        "trace_id": "trace-id",
    }

    agent.client.publish("$cap/message__publish/alerts/request/req-42", request)

    response = responses.next()
    assert response["status"] == "ok"
    assert response["result"] == {"published": True, "topic": "factory/line-1/alerts"}
    assert alerts.next() == payload


def test_a_response_also_carries_the_fields_of_1_0_0(out):
    request = {"args": {"topic": "a", "payload": 1}, "iid": "i", "trace_id": "t", "sid": "s"}
    outcome = {"status": "ok", "result": {"published": True, "topic": f"{out.prefix}a"}}

    assert out.request(request, req_id="r/1") == outcome | {
        "req_id": "r/1",
        "iid": "i",
        "trace_id": "t",
        "sid": "s",
        "tool": {"type": "message__publish", "id": out.id},
        "response": outcome,
    }


def test_absent_correlation_fields_are_not_invented(out):
    response = out.call({"topic": "a", "payload": 1})

    assert [response.get(field) for field in ("iid", "trace_id", "sid")] == [None, None, None]


def test_the_prefix_is_added_only_where_it_is_missing(out):
    for topic in ("line/1", f"{out.prefix}line/1"):
        assert out.call({"topic": topic, "payload": 1})["result"]["topic"] == f"{out.prefix}line/1"
        assert out.messages.next().topic == f"{out.prefix}line/1"


@pytest.mark.parametrize("payload", [{"a": [1, None]}, [1, "two"], 21.5, True, None])
def test_any_json_payload_is_published_as_json(out, payload):
    out.call({"topic": "a", "payload": payload})

    assert out.messages.next().json == payload


def test_text_is_published_without_quotes(out):
    out.call({"topic": "a", "payload": 'zu heiß: "90 °C"'})

    assert out.messages.next().payload.decode() == 'zu heiß: "90 °C"'


@pytest.mark.parametrize("qos", [0, 1, 2])
def test_a_message_has_the_requested_qos(out, qos):
    out.call({"topic": "a", "payload": "x", "qos": qos})

    assert out.messages.next().qos == qos


@pytest.mark.parametrize(
    ("args", "field"),
    [
        ({"payload": {"level": 1}}, "topic"),
        ({"topic": 7, "payload": {"level": 1}}, "topic"),
        ({"topic": "a"}, "payload"),
        ({"topic": "a", "payload": {"level": "high"}}, "level"),
        ({"topic": "a", "payload": {"level": 11}}, "level"),
        ({"topic": "a", "payload": {"level": 1, "colour": "red"}}, "colour"),
        ({"topic": "a", "payload": {"level": 1}, "qos": 3}, "qos"),
    ],
)
def test_arguments_outside_the_schema_are_refused_by_name(agent, args, field):
    tool = agent.publisher(payload_schema=closed_object(level={"type": "integer", "maximum": 10}))

    response = tool.call(args)

    assert (response["status"], response["code"]) == ("error", "invalid_arguments")
    assert field in response["reason"]
    assert response["response"]["reason"] == response["reason"]
    assert tool.drained() == []


def test_a_schema_may_be_given_as_json_text(agent):
    tool = agent.publisher(payload_schema=json.dumps({"type": "integer"}))

    assert tool.call({"topic": "a", "payload": 1})["status"] == "ok"
    assert tool.call({"topic": "a", "payload": "one"})["status"] == "error"


def test_an_unknown_tool_is_answered_with_an_error(agent):
    response = Tool(agent.client, {"type": "message__publish", "id": "absent"}).call({})

    assert (response["status"], response["code"]) == ("error", "tool_not_found")


@pytest.mark.parametrize(
    "payload",
    [b"", b"not json", b"\xff\xfe", b"[1]", b"[" * 100_000, {"args": {}, "timeout_ms": -1}],
    ids=["empty", "text", "binary", "list", "deep", "negative-timeout"],
)
def test_a_malformed_request_is_answered_with_an_error(out, payload):
    response = out.request(payload, req_id="bad")

    assert (response["status"], response["req_id"]) == ("error", "bad")
    assert response["code"]
    assert response["reason"]


def test_concurrent_requests_get_one_response_and_one_effect_each(agent, out):
    responses = agent.client.subscribe_json(f"{out.topic}/response/#")

    for n in range(100):
        agent.client.publish(f"{out.topic}/request/{n}", {"args": {"topic": "a", "payload": n}})

    assert sorted(int(response["req_id"]) for response in responses.take(100)) == list(range(100))
    assert sorted(message.json for message in out.drained()) == list(range(100))
    assert len(responses.all) == 100
