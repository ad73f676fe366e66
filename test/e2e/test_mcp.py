"""The `mcp` tool, against a server made with the official SDK."""

import base64

import pytest

from harness.endpoint import Response
from harness.mcp_server import PHOTO, McpServer
from harness.model import calls, says
from harness.names import free_port
from harness.steps import llm_loop

KINDS_OF_SERVER = {
    "current": {},
    "sessions and event streams": {"legacy": True},
    "stateless JSON": {"legacy": True, "stateless_http": True, "json_response": True},
}


@pytest.fixture(scope="module", params=KINDS_OF_SERVER)
def server(request):
    with McpServer(**KINDS_OF_SERVER[request.param]) as server:
        yield server


def test_a_call_returns_the_structured_result(agent, server):
    headers = {"Authorization": "Bearer made-up-token"}
    tool = agent.tool("mcp", url=server.url, tool="forecast", headers=headers, read_only=True)

    assert tool.call({"city": "Oslo", "offset": 0.25})["result"] == {
        "city": "Oslo",
        "celsius": 21.75,
    }
    assert server.requests.all[-1]["authorization"] == "Bearer made-up-token"


def test_text_is_a_string_unless_it_is_a_json_object(agent, server):
    tool = agent.tool("mcp", url=server.url, tool="repeat")

    assert tool.call({"text": "4", "times": 2})["result"] == "44"
    assert tool.call({"text": '{"level": 0.5}'})["result"] == {"level": 0.5}


def test_an_image_becomes_an_attachment(agent, server):
    response = agent.tool("mcp", url=server.url, tool="webcam").call({})

    assert response["result"] == ["taken at noon", "Image .1"]
    data = base64.b64encode(PHOTO).decode()
    assert response["attachments"] == [
        {"id": ".1", "type": "image", "mime_type": "image/png", "data": data}
    ]


def test_a_model_sees_the_servers_schema_and_description(agent, server, model):
    tool = agent.tool("mcp", url=server.url, tool="forecast", desc="Ask before harvesting")
    model.script(calls(tool.function, {"city": "Bergen"}), says("mild"))

    assert agent.pipeline(llm_loop(model, tool)).run({})["answer"] == "mild"

    first, second = model.prompts.take(2)
    offered = first.tools[tool.function]
    assert offered["description"] == "Ask before harvesting\nTomorrow's temperature in a city."
    assert offered["parameters"]["required"] == ["city"]
    assert second.results[0].json == {"city": "Bergen", "celsius": 21.5}


def test_failures_name_their_cause(agent, server):
    tool = agent.tool("mcp", url=server.url, tool="forecast")

    invalid = tool.call({"city": 7})
    assert invalid["code"] == "invalid_arguments"
    assert "city" in invalid["reason"]
    failed = tool.call({"city": "Atlantis"})
    assert failed["code"] == "tool_failed"
    assert "no station in Atlantis" in failed["reason"]
    unknown = agent.tool("mcp", url=server.url, tool="forcast").call({})
    assert unknown["code"] == "tool_unavailable"
    assert "its tools are: forecast" in unknown["reason"]


def test_a_result_over_the_limit_is_refused(agent, server):
    agent.configure(limits={"max_result_bytes": 100_000})
    tool = agent.tool("mcp", url=server.url, tool="repeat")

    assert tool.call({"text": "x", "times": 200_000})["code"] == "result_too_large"
    assert tool.call({"text": "x"})["result"] == "x"


@pytest.mark.parametrize("legacy", [False, True])
def test_a_call_that_times_out_is_cancelled(agent, legacy):
    with McpServer(legacy=legacy) as server:
        tool = agent.tool("mcp", url=server.url, tool="stall")

        assert tool.call({}, timeout_ms=3000)["code"] == "timeout"
        assert server.log.next() == "cancelled"


def test_a_server_gets_an_answer_to_what_it_asks_during_a_call(agent):
    with McpServer(legacy=True) as server:
        tool = agent.tool("mcp", url=server.url, tool="ask_back")

        assert tool.call({})["result"] == "the agent only answers ping"


def test_the_tool_outlasts_a_late_start_and_a_restart_of_its_server(agent):
    port = free_port()
    url = f"http://ann:made-up-password@127.0.0.1:{port}/mcp?key=made-up-key"
    tool = agent.tool("mcp", url=url, tool="repeat")

    down = tool.call({"text": "a"})
    assert down["code"] == "tool_unavailable"
    assert "cannot connect" in down["reason"]
    assert "made-up" not in down["reason"]
    assert "cannot connect" in agent.api.get("/tools/statuses")[tool.ref]["error"]
    for _ in range(2):
        with McpServer(legacy=True, port=port):
            assert tool.call({"text": "a"})["result"] == "a"
            assert agent.api.get("/tools/statuses")[tool.ref]["status"] == "running"


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (Response(401, b"Bearer made-up-token has expired"), "401 Unauthorized: ****** has"),
        (Response(200, b"<html>"), "not an MCP message"),
        (
            Response.json(
                {"jsonrpc": "2.0", "id": 0, "result": {"$serde_json::private::RawValue": "{}"}}
            ),
            "not an MCP message",
        ),
    ],
)
def test_a_server_that_is_of_no_use_is_reported(agent, answer, cause):
    endpoint = agent.endpoint()
    endpoint.always(answer)
    headers = {"Authorization": "Bearer made-up-token"}

    assert (
        cause in agent.tool("mcp", url=endpoint.url, tool="a", headers=headers).call({})["reason"]
    )
