"""The `message__request` tool."""

import json

import pytest

from harness.agent import Agent, await_routes
from harness.emqx import cluster
from harness.names import unique
from harness.steps import closed_object


class Exchange:
    """A tool, and a device that listens under its prefix."""

    def __init__(self, agent, device=None, **fields):
        self.prefix = f"{unique('cameras')}/"
        self.tool = agent.tool("message__request", topic_prefix=self.prefix, **fields)
        self.device = device or agent.device()
        self.requests = self.device.subscribe(f"{self.prefix}#", qos=1)
        self.responses = agent.client.subscribe_json(f"{self.tool.topic}/response/open")
        self._client = agent.client

    def ask(self, **args):
        """Starts a call, and returns the request that the device gets."""
        args = {"topic": "north", "timeout_ms": 30_000} | args
        self._client.publish(f"{self.tool.topic}/request/open", {"args": args})
        return self.requests.next()

    def answer(self, request, payload, **properties):
        topic = request.properties["ResponseTopic"]
        assert self.device.publish(topic, payload, qos=1, **properties) == 0

    def outcome(self, payload, **properties):
        self.answer(self.ask(), payload, **properties)
        return self.responses.next()


def test_a_device_answers_on_the_response_topic(agent):
    exchange = Exchange(agent, request_payload_schema=closed_object(zoom="integer"), read_only=True)

    request = exchange.ask(payload={"zoom": 2}, qos=1)
    exchange.answer(request, {"level": 7}, CorrelationData=request.properties["CorrelationData"])

    assert (request.topic, request.json, request.qos) == (f"{exchange.prefix}north", {"zoom": 2}, 1)
    assert exchange.responses.next()["result"] == {"level": 7}


def test_each_call_has_its_own_response_topic_and_answer(agent):
    exchange = Exchange(agent)
    requests = [exchange.ask(), exchange.ask()]

    for number in (1, 0):
        exchange.answer(requests[number], number)
        assert exchange.responses.next()["result"] == number

    [(parent, token), (_, other)] = [r.properties["ResponseTopic"].rsplit("/", 1) for r in requests]
    assert (parent, len(token), requests[0].payload) == ("$cap/tmp/response", 48, b"")
    assert token != other


def test_an_answer_to_another_request_is_ignored(agent):
    exchange = Exchange(agent)
    request = exchange.ask()

    exchange.answer(request, "stale", CorrelationData=b"another")
    exchange.answer(request, "fresh")

    assert exchange.responses.next()["result"] == "fresh"


@pytest.mark.parametrize(
    ("fields", "args", "waited"),
    [({}, {}, 5000), ({}, {"timeout_ms": 50}, 50), ({"timeout_ms": 60}, {"timeout_ms": 9000}, 60)],
)
def test_silence_is_a_time_out(agent, fields, args, waited):
    response = Exchange(agent, **fields).tool.call({"topic": "north"} | args)

    assert response["code"] == "timeout"
    assert f"within {waited} ms" in response["reason"]


def test_bad_arguments_send_nothing(agent):
    schema = json.dumps(closed_object(zoom="integer"))
    exchange = Exchange(agent, request_payload_schema=schema)

    for args in ({"topic": "#", "payload": {"zoom": 1}}, {"topic": "a", "payload": {}}):
        assert exchange.tool.call(args)["code"] == "invalid_arguments"
    assert exchange.ask(payload={"zoom": 3}).json == {"zoom": 3}


def test_the_fields_of_1_0_0_work(agent):
    old = {"request_payload_schema": "", "autodiscover_images": False, "images": [".frame.picture"]}
    exchange = Exchange(agent, payload_type="json", result_shape="full", **old)

    response = exchange.outcome({"frame": {"picture": "data:image/png;base64,AAAA"}})

    assert response["result"] == {"payload": {"frame": {"picture": "Image .frame.picture"}}}
    assert [image["id"] for image in response["attachments"]] == [".frame.picture"]
    assert "invalid_json_response" in exchange.outcome("fine")["reason"]


@pytest.mark.parametrize(
    ("payload", "properties", "mime_type"),
    [(b"\xff\xd8\xff\xe0", {}, "image/jpeg"), (b"BM", {"ContentType": "image/bmp"}, "image/bmp")],
)
def test_a_raw_image_is_known_by_its_start_or_its_type(agent, payload, properties, mime_type):
    response = Exchange(agent).outcome(payload, **properties)

    assert (response["result"], response["attachments"][0]["mime_type"]) == ("Image .", mime_type)


def test_an_answer_over_the_limit_is_refused(agent):
    agent.configure(limits={"max_result_bytes": 10_000})

    assert Exchange(agent).outcome("x" * 20_000)["code"] == "result_too_large"


@pytest.mark.emqx
def test_the_answer_may_come_to_another_node():
    with cluster(2) as (one, other), Agent(one) as agent, Agent(other) as elsewhere:
        exchange = Exchange(agent, elsewhere.device())
        await_routes([agent, elsewhere])

        assert exchange.outcome({"level": 7})["result"] == {"level": 7}
