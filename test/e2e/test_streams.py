"""The `stream__*` and `kv__*` tools."""

import time

import pytest

from harness.agent import Agent
from harness.emqx import Emqx
from harness.model import says
from harness.names import unique
from harness.steps import llm_loop
from harness.wait import eventually

VALUES = [("json", {"level": [1, 2.5, None]}), ("json", "21"), ("binary", '{"raw": é}')]


class Tools:
    """Calls the tools of one stream, as in `tools("kv__read", key="a")`."""

    def __init__(self, agent, *, last_value, format="json"):
        self.agent, self.format = agent, format
        self.stream = agent.broker.add_stream(last_value=last_value)

    def make(self, kind):
        fields = {} if kind.endswith(("del", "clear")) else {"format": self.format}
        return self.agent.tool(kind, stream=self.stream, **fields)

    def respond(self, kind, **args):
        return self.make(kind).call(args)

    def __call__(self, kind, **args):
        response = self.respond(kind, **args)
        assert response["status"] == "ok", response
        return response["result"]

    def data(self, key, **args):
        return [record["data"] for record in self("stream__read", key=key, **args)]


@pytest.fixture
def log(agent):
    """A regular stream with 0 to 4 under `a`, and 5 under `b`."""
    tools = Tools(agent, last_value=False)
    for number, key in enumerate("aaaaab"):
        assert tools("stream__write", key=key, data=number) == {"key": key}
    return tools


@pytest.mark.parametrize(("format", "value"), VALUES)
def test_values_come_back_as_they_were_written(agent, format, value):
    log, state = (Tools(agent, last_value=kind, format=format) for kind in (False, True))

    log("stream__write", key="a", data=value)
    state("kv__write", key="a", payload=value)

    assert log.data("a") == state("kv__read", key="a") == [value]


def test_a_read_selects_by_key_and_time(log):
    records = log("stream__read", key="a")

    assert [(record["key"], record["data"]) for record in records] == [("a", n) for n in range(5)]
    assert log.data("none") == log.data("a", **{"from": int(time.time()) + 3600}) == []
    assert log.data("b", from_ago=3600) == log.data("b", limit=None, **{"from": 0}) == [5]
    assert log.data("a", limit=2) == [0, 1]
    assert log.data("a", limit=2, after=records[1]["time"]) == [2, 3]
    for wrong in ({}, {"key": "a", "from": 1, "from_ago": 1}, {"key": "a", "limit": 0}):
        assert log.respond("stream__read", **wrong)["code"] == "invalid_arguments"


def test_clearing_a_stream_must_be_asked_for(log):
    for vague in ({}, {"key": None}, {"key": ""}, {"all": False}, {"key": "a", "all": True}):
        assert log.respond("stream__del", **vague)["code"] == "invalid_arguments"

    assert log("stream__del", key="a") == {}
    assert (log.data("a"), log.data("b")) == ([], [5])
    log("stream__del", all=True)
    assert log.data("b") == []


def test_a_read_that_is_too_large_fails_and_says_so(agent):
    log = Tools(agent, last_value=False)
    for _ in range(4):
        log("stream__write", key="a", data="x" * 1000)
    agent.configure(limits={"max_result_bytes": 2500})

    refused = log.respond("stream__read", key="a")

    assert (refused["code"], "`limit`" in refused["reason"]) == ("result_too_large", True)
    assert len(log.data("a", limit=2)) == 2


def test_keys_are_set_listed_and_deleted(agent):
    state = Tools(agent, last_value=True)
    for key, value in [("a", 1), ("#", 2), ("a/+", 3), ("a", 4)]:
        state("kv__write", key=key, payload=value)

    assert (state("kv__read", key="a"), state("kv__read", key="#")) == ([4], [2])
    assert state("kv__read_all", limit=1) == [{"key": "#", "value": 2}]
    assert state("kv__del", key="#") == state("kv__del", key="absent") == {}
    assert state("kv__read_all") == [{"key": "a/+", "value": 3}, {"key": "a", "value": 4}]
    assert state("kv__clear") == {}
    assert state("kv__read_all") == state("kv__read", key="a") == []


def test_what_devices_published_is_read_whatever_it_holds(agent):
    log, device = Tools(agent, last_value=False), agent.device()
    for payload in (b"[1]", b"warm", b"\xff\x00", b"[" * 125 + b"]" * 125):
        device.publish(f"{log.stream}/reading", payload, qos=1)

    assert log.data(device.id) == [[1], "warm", {"base64": "/wA="}, "[" * 125 + "]" * 125]


def test_a_regular_stream_is_no_key_value_store(agent, log):
    assert "last-value" in log.respond("kv__clear")["reason"]
    assert log.data("b") == [5]


def test_a_tool_starts_working_when_its_stream_appears(agent):
    stream = unique("stream")
    tool = agent.tool("kv__read", stream=stream, format="json")
    status = agent.api.get("/tools/statuses")[tool.ref]
    assert (status["status"], stream in status["error"]) == ("failed", True)
    assert tool.call({"key": "a"})["code"] == "tool_unavailable"

    agent.broker.add_stream(last_value=True, name=stream)

    assert tool.call({"key": "a"})["result"] == []
    assert agent.api.get("/tools/statuses")[tool.ref] == {"status": "running", "error": None}


@pytest.mark.emqx
def test_the_status_says_when_streams_are_off():
    with Emqx(streams=False) as node, Agent(node) as agent:
        tool = agent.tool("kv__read", stream="state", format="json")
        assert "streams.enable" in agent.api.get("/tools/statuses")[tool.ref]["error"]

        node.enable_streams()
        node.add_stream(last_value=True, name="state")

        eventually(lambda: tool.call({"key": "a"})["status"] == "ok", "the tool to work")


@pytest.mark.parametrize("fields", [{}, {"format": "xml"}])
def test_a_write_tool_needs_a_known_format(agent, fields):
    definition = {"type": "stream__write", "id": unique("tool"), "stream": "s"} | fields
    refused = agent.api.request("POST", "/tools", definition)

    assert (refused.status_code, "format" in refused.json()["message"]) == (400, True)


def test_a_model_is_asked_for_text_in_the_binary_format(agent, model):
    tool = agent.tool("kv__write", stream="s", format="binary")
    model.script(says("Done."))

    agent.pipeline(llm_loop(model, tool)).run({})

    offered = model.prompts.next().tools[tool.function]["parameters"]
    assert offered["properties"]["payload"]["type"] == "string"
