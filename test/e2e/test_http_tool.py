"""The `http` tool."""

import base64
import json

import pytest

from harness.endpoint import Response
from harness.model import says
from harness.names import free_port
from harness.steps import call_tool, closed_object, llm_loop
from harness.wait import Gate, eventually


@pytest.fixture
def endpoint(agent):
    endpoint = agent.endpoint()
    endpoint.always(Response.json({"celsius": 21.5}))
    return endpoint


@pytest.fixture
def http(agent, endpoint):
    def create(method="get", under="/api", **fields):
        return agent.tool("http", method=method, url=endpoint.url + under, **fields)

    return create


def test_a_get_sends_its_query_and_headers(http, endpoint):
    schema = closed_object(city="string")
    tool = http(under="/v1?units=metric", input_schema=schema, headers={"X-Site": "north"})

    response = tool.call({"path": "/v1/forecast", "query_args": {"city": "Å & B"}})

    assert response["result"] == {"celsius": 21.5}
    request = endpoint.requests.next()
    assert (request.method, request.path, request.body) == ("GET", "/v1/forecast", b"")
    assert request.query == {"units": ["metric"], "city": ["Å & B"]}
    assert request.headers["x-site"] == "north"
    assert "idempotency-key" not in request.headers
    for args in ({}, {"query_args": {"city": 1}}, {"query_args": {"city": "A"}, "body": {}}):
        assert tool.call(args)["code"] == "invalid_arguments"


def test_the_configured_url_is_enough_and_its_query_is_fixed(http, endpoint):
    tool = http(under="/api?units=metric")

    tool.call({})
    tool.call({"query_args": {"id": [1, 2.5], "all": True}})

    first, second = endpoint.requests.take(2)
    assert first.target == "/api?units=metric"
    assert second.target == "/api?units=metric&id=1&id=2.5&all=true"
    assert first.port == second.port
    assert "query_args.units" in tool.call({"query_args": {"units": "feet"}})["reason"]
    assert "query_args.a" in tool.call({"query_args": {"a": {"b": 1}}})["reason"]


@pytest.mark.parametrize("method", ["post", "put", "PATCH", "delete"])
def test_other_methods_send_json_and_an_idempotency_key(http, endpoint, method):
    tool = http(method, input_schema=json.dumps(closed_object(vat="integer")))

    for _ in range(2):
        tool.call({"query_args": {"origin": "broker"}, "body": {"vat": 7}})

    first, second = endpoint.requests.take(2)
    assert (first.method, first.target) == (method.upper(), "/api?origin=broker")
    assert (first.headers["content-type"], first.json) == ("application/json", {"vat": 7})
    assert first.headers["idempotency-key"] != second.headers["idempotency-key"]


def test_a_string_goes_as_it_is_under_another_content_type(http, endpoint):
    http("post", headers={"Content-Type": "text/plain"}).call({"body": "vat level=7"})

    assert endpoint.requests.next().body == b"vat level=7"


def test_the_path_stays_under_the_prefix(http, endpoint):
    tool = http()

    for path in ("/other", "/api-internal/a", "/api/../a", "/api/%2e%2e/a", "/api/a%2F..%2F.."):
        assert "path_outside_configured_prefix" in tool.call({"path": path})["reason"]
    for path in ("/api", "/api/a%20b", "api/sub/../weather"):
        tool.call({"path": path})

    assert [sent.target for sent in endpoint.requests.all] == ["/api", "/api/a%20b", "/api/weather"]


def test_a_redirect_is_followed_only_within_the_prefix(agent, http, endpoint):
    tool, other = http(), agent.endpoint()

    endpoint.script(Response(302, headers={"location": "/api/new"}))
    assert tool.call({})["result"] == {"celsius": 21.5}
    for location in ("/admin", f"{other.url}/api"):
        endpoint.script(Response(307, headers={"location": location}))
        assert "307 Temporary Redirect, which leads out of" in tool.call({})["reason"]
    endpoint.always(Response(302, headers={"location": "/api"}))
    assert "redirected more than 5 times" in tool.call({})["reason"]

    assert {sent.path for sent in endpoint.requests.all} == {"/api", "/api/new"}
    assert other.requests.all == []


@pytest.mark.parametrize(
    ("answer", "result"),
    [
        (Response(200, b"42", {"content-type": "text/plain"}), "42"),
        (Response(200, [b'{"a":', b"1}"]), {"a": 1}),
        (Response(204), None),
        (Response(200, b"\xff\x00", {"content-type": "application/pdf"}), {"base64": "/wA="}),
    ],
)
def test_an_answer_is_read_by_its_content_type(http, endpoint, answer, result):
    endpoint.script(answer)

    assert http().call({})["result"] == result


def test_failures_name_their_cause(agent, http, endpoint):
    endpoint.script(Response(503, b"back at noon"), Response(200, b"fine"), Response(cut=True))

    assert "503 Service Unavailable: back at noon" in http().call({})["reason"]
    assert "invalid_json_response" in http(payload_type="json").call({})["reason"]
    assert "request_failed" in http().call({})["reason"]
    refused = agent.tool("http", method="get", url=f"http://127.0.0.1:{free_port()}").call({})
    assert refused["code"] == "tool_unavailable"
    assert "request_failed: cannot connect: Connection refused" in refused["reason"]


def test_a_definition_of_1_0_0_gives_the_full_result_whatever_the_status(agent, http, endpoint):
    headers = [{"name": "x-site", "value": "north"}]
    old = {"payload_type": "json", "autodiscover_images": True, "images": [], "headers": headers}
    tool = http("post", input_schema=json.dumps(closed_object()), result_shape="full", **old)
    endpoint.script(Response(502, b"<h1>Bad", {"X-Trace": "t1"}))
    args = [{"name": "path", "value": "/api"}, {"name": "body", "value": "{}"}]

    result = agent.pipeline(call_tool(tool, args, result_path="$.got")).run({})["got"]["result"]

    assert (result["status_code"], result["body"]) == (502, "<h1>Bad")
    assert result["headers"]["x-trace"] == "t1"
    assert endpoint.requests.next().headers["x-site"] == "north"
    assert agent.api.get(tool.path)["headers"][0]["name"] == "x-site"


def test_secrets_reach_only_the_endpoint(agent, endpoint, model):
    url = endpoint.url.replace("//", "//ann:made-up%40password@") + "/api?api_key=made-up-key"
    tool = agent.tool("http", method="get", url=url, headers={"X-Token": "made-up-token"})
    basic = base64.b64encode(b"ann:made-up@password").decode()
    model.script(says("done"))

    agent.pipeline(llm_loop(model, tool)).run({})
    shown = [model.prompts.next().body]
    for status in (200, 403):
        endpoint.script(lambda sent, s=status: Response.json([sent.target, sent.headers], s))
        shown.append(tool.call({}))

    assert endpoint.requests.next().headers["authorization"] == f"Basic {basic}"
    assert "made-up" not in json.dumps(shown)
    assert basic not in json.dumps(shown)
    assert shown[1]["result"][1]["x-token"] == "******"


def test_a_header_in_a_file_is_read_for_each_call(http, endpoint, tmp_path):
    file = tmp_path / "token"
    tool = http(headers={"Authorization": f"file://{file}"})

    assert "cannot read the file of `headers.authorization`" in tool.call({})["reason"]
    for token in ("Bearer one", "Bearer two"):
        file.write_text(f"{token}\n")
        tool.call({})
        assert endpoint.requests.next().headers["authorization"] == token


def test_tls_is_verified(agent, tmp_path):
    endpoint, late = agent.endpoint(tls=True), tmp_path / "ca.pem"
    endpoint.always(Response.json("trusted"))
    tool = agent.tool("http", method="get", url=endpoint.url, cacertfile=str(late))

    assert "certificate" in agent.tool("http", method="get", url=endpoint.url).call({})["reason"]
    assert "cannot read the file of `cacertfile`" in tool.call({})["reason"]
    assert "cacertfile" in agent.api.get("/tools/statuses")[tool.ref]["error"]
    late.write_text("not a certificate")
    assert "holds no certificate" in tool.call({})["reason"]
    late.write_bytes(endpoint.ca_file.read_bytes())
    assert tool.call({})["result"] == "trusted"


@pytest.mark.parametrize("body", [b"x" * 20_000, [b"x" * 20_000, Gate()]], ids=["whole", "endless"])
def test_reading_stops_at_the_limit(agent, http, endpoint, body):
    agent.configure(limits={"max_result_bytes": 10_000})
    endpoint.script(Response(200, body))

    assert http().call({})["code"] == "result_too_large"


def test_a_stuck_endpoint_gets_a_bounded_number_of_connections(agent, http, endpoint):
    tool, gate = http(), Gate()
    endpoint.always(Response.json("late", gate=gate))
    responses = agent.client.subscribe_json(f"{tool.topic}/response/stuck/+")

    for number in range(260):
        agent.client.publish(f"{tool.topic}/request/stuck/{number}", {"timeout_ms": 120_000})
    eventually(lambda: len(endpoint.requests.all) >= 256, "the endpoint to fill up")

    assert tool.call({}, timeout_ms=300)["code"] == "timeout"
    assert len(endpoint.requests.all) == 256
    gate.open()
    assert {response["result"] for response in responses.take(260)} == {"late"}


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"method": None}, "method"),
        ({"method": "head"}, "method"),
        ({"url": "ftp://ann:made-up@example.com"}, "url"),
        ({"headers": {"X-Level": 7}}, "headers.X-Level"),
        ({"headers": {"X-Key": "made-up\r\nHost: a"}}, "headers.X-Key"),
        ({"headers": ["X-Key: made-up"]}, "headers"),
        ({"input_schema": "{"}, "input_schema"),
    ],
)
def test_a_bad_definition_is_refused(agent, fields, named):
    tool = {"type": "http", "id": "bad", "method": "get", "url": "https://example.com"} | fields

    response = agent.api.request("POST", "/tools", tool)

    assert response.status_code == 400
    assert named in response.json()["message"]
    assert "made-up" not in response.text
