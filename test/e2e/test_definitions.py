"""REST for tools, pipelines and providers."""

import re

import pytest

from harness.agent import pipeline_definition
from harness.api import Api
from harness.names import unique
from harness.steps import publish

BREAK = {"id": "stop", "type": "break", "path": "$.event.stop"}
LOOP = {
    "id": "ask",
    "type": "llm_loop",
    "provider_name": "main",
    "model": "some-model",
    "instructions": "Judge.",
    "result_path": "$.answer",
}


def assert_error(response, status, *mentions):
    assert response.status_code == status, response.text
    codes = {400: "BAD_REQUEST", 404: "NOT_FOUND", 409: "CONFLICT"}
    assert response.json()["code"] == codes[status]
    for mention in mentions:
        assert re.search(rf"\b{re.escape(mention)}\b", response.json()["message"])


def test_a_tool_can_be_created_read_replaced_and_deleted(agent):
    tool = {"type": "message__publish", "id": unique("tool"), "desc": "d", "topic_prefix": "a/"}
    path = f"/tools/message__publish/{tool['id']}"

    assert agent.api.request("POST", "/tools", tool).status_code == 201
    assert_error(agent.api.request("POST", "/tools", tool), 409)
    stored = agent.api.get(path)
    assert stored.items() >= tool.items()
    assert stored in agent.api.get("/tools")
    assert agent.api.put(path, stored | {"topic_prefix": "b/"}) == stored | {"topic_prefix": "b/"}
    assert agent.api.request("DELETE", path).status_code == 204
    for method in ("GET", "DELETE"):
        assert_error(agent.api.request(method, path), 404)


def test_a_pipeline_can_be_created_read_replaced_and_deleted(agent, out):
    pipeline = pipeline_definition(publish(out, {"n": 1.5}), BREAK, LOOP)
    path = f"/pipelines/{pipeline['pipeline_id']}"

    assert agent.api.request("POST", "/pipelines", pipeline).status_code == 201
    stored = agent.api.get(path)
    assert stored["active"] is True
    for given, kept in zip(pipeline["steps"], stored["steps"], strict=True):
        assert kept.items() >= given.items()
    assert stored in agent.api.get("/pipelines")
    assert_error(agent.api.request("DELETE", path), 409, "active")
    draft = stored | {"active": False}
    assert agent.api.put(path, draft) == draft | {"version": 2}
    assert agent.api.request("DELETE", path).status_code == 204
    assert_error(agent.api.request("GET", path), 404)


def test_posting_a_pipeline_again_replaces_it(agent, out):
    pipeline = agent.pipeline(publish(out, "old"))

    agent.api.post("/pipelines", pipeline.definition | {"steps": [publish(out, "new")]})
    pipeline.run({})

    assert [message.payload for message in out.drained()] == [b"new"]


def test_a_changed_tool_applies_to_the_next_run(agent, out):
    pipeline = agent.pipeline(publish(out, 1, "a"))

    agent.api.put(out.path, out.definition | {"topic_prefix": f"{out.prefix}moved/"})
    pipeline.run({})

    assert out.messages.next().topic == f"{out.prefix}moved/a"


def test_a_tool_that_a_pipeline_names_cannot_be_deleted(agent, out):
    pipeline = agent.pipeline(publish(out, 1), active=False)

    assert_error(agent.api.request("DELETE", out.path), 409, pipeline.id)


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"colour": "red"}, "colour"),
        ({"type": "message__shout"}, "message__shout"),
        ({"id": "a/b"}, "id"),
        ({"id": ""}, "id"),
        ({"topic_prefix": 7}, "topic_prefix"),
        ({"topic_prefix": "plant/#"}, "topic_prefix"),
        ({"payload_schema": {"type": "text"}}, "payload_schema"),
        ({"payload_schema": "{not json"}, "payload_schema"),
        ({"payload_schema": {"$ref": "https://schemas.invalid/a.json"}}, "payload_schema"),
    ],
)
def test_a_bad_tool_is_refused_by_field_and_not_stored(agent, change, named):
    tool = {"type": "message__publish", "id": unique("tool"), "desc": "d", "topic_prefix": "a/"}
    before = agent.api.get("/tools")

    assert_error(agent.api.request("POST", "/tools", tool | change), 400, named)
    assert agent.api.get("/tools") == before


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"colour": "red"}, "colour"),
        ({"active": "yes"}, "active"),
        ({"trigger": {}}, "topic"),
        ({"trigger": {"topic": "$cap/#"}}, "trigger.topic"),
        ({"trigger": {"topic": "$evt/#/done"}}, "trigger.topic"),
        ({"trigger": {"topic": "$evt/a+"}}, "trigger.topic"),
        ({"steps": [BREAK | {"type": "dance"}]}, "dance"),
        ({"steps": [BREAK | {"colour": "red"}]}, "colour"),
        ({"steps": [BREAK | {"path": "$.event[x"}]}, "path"),
        ({"steps": [BREAK, BREAK]}, "stop"),
        ({"steps": [{"id": "a", "type": "call_tool"}]}, "tool"),
        ({"steps": [{"id": "a", "type": "call_tool", "tool": "http@absent"}]}, "http@absent"),
        ({"steps": [LOOP | {"tools": ["http@absent"]}]}, "http@absent"),
        ({"steps": [LOOP | {"input": {"a": ["${event.line"]}}]}, "input"),
        ({"steps": [LOOP | {"result_path": "$.a..b"}]}, "result_path"),
        ({"steps": [LOOP | {"set_result_schema": {"type": "text"}}]}, "set_result_schema"),
        ({"steps": [LOOP | {"key_expression": "concat(["}]}, "key_expression"),
        ({"steps": [LOOP | {"key_expression": "no_such(message.topic)"}]}, "no_such"),
        ({"steps": [LOOP | {"max_iterations": -1}]}, "max_iterations"),
        ({"budget": {"tokens": "many", "period_ms": 1000}}, "budget.tokens"),
    ],
)
def test_a_bad_pipeline_is_refused_by_field_and_changes_nothing(agent, change, named):
    pipeline = agent.pipeline(BREAK)
    before = agent.api.get(pipeline.path)

    for method, path in (("POST", "/pipelines"), ("PUT", pipeline.path)):
        assert_error(agent.api.request(method, path, pipeline.definition | change), 400, named)
    assert agent.api.get(pipeline.path) == before


@pytest.mark.parametrize("body", [b"", b"[]", b"{broken"])
@pytest.mark.parametrize("path", ["/tools", "/pipelines"])
def test_a_body_that_is_no_object_is_refused(agent, path, body):
    headers = {"content-type": "application/json"}

    assert agent.api.request("POST", path, content=body, headers=headers).status_code == 400


def test_providers_are_listed_without_their_keys(agent, model):
    response = agent.api.request("GET", "/providers")

    [listed] = [provider for provider in response.json() if provider["name"] == model.provider]
    assert listed.items() >= {"type": "openai", "base_url": model.url, "api_key": "******"}.items()
    assert model.key not in response.text


def test_an_unknown_path_is_not_found(agent):
    assert_error(agent.api.request("GET", "/absent"), 404)


@pytest.mark.parametrize("credentials", [None, ("test-key", "wrong")])
def test_requests_need_an_api_key(broker, credentials):
    assert Api(broker.api.url, credentials).status("/tools") == 401


def test_settings_with_an_unknown_field_are_refused(broker):
    before = broker.settings()

    response = broker.core.request("PUT", f"/plugins/{broker.plugin}/config", {"colour": "red"})

    assert response.status_code == 400
    assert "colour" in response.text
    assert broker.settings() == before


def test_definitions_survive_a_kill_straight_after_saving(agent, out):
    removed = agent.publisher()
    agent.api.delete(removed.path)
    pipeline = agent.pipeline(publish(out, "$.event"))
    before = agent.api.get("/tools"), agent.api.get("/pipelines")

    agent.restart(kill=True)

    assert (agent.api.get("/tools"), agent.api.get("/pipelines")) == before
    pipeline.run("still here")
    assert out.messages.next().payload == b"still here"
