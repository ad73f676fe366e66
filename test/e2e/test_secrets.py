"""Secrets are masked in every answer, and kept when the mask comes back."""

import base64

import pytest

from harness.endpoint import Response
from harness.model import calls, says
from harness.names import unique
from harness.steps import llm_loop

MASK = "******"
SECRET = "hush-4711"


def connection(**config):
    config = {"server": "127.0.0.1:5432", "database": "plant", "username": "agent"} | config
    return {"type": "postgresql", "id": unique("db"), "config": config}


@pytest.mark.parametrize(
    ("headers", "shown"),
    [
        ({"X-Key": SECRET}, {"X-Key": MASK}),
        ([{"name": "X-Key", "value": SECRET}], [{"name": "X-Key", "value": MASK}]),
    ],
)
def test_a_tool_that_is_put_back_as_it_was_shown_keeps_its_secrets(agent, headers, shown):
    endpoint = agent.endpoint()
    endpoint.script(Response.json({}))
    url = endpoint.url.replace("//", f"//me:{SECRET}@") + f"/a?unit=c&api_key={SECRET}"
    tool = agent.tool("http", method="get", url=url, headers=headers)

    got = agent.api.get(tool.path)
    replaced = agent.api.put(tool.path, got | {"desc": "Changed"})

    assert got["headers"] == shown
    assert got["url"].endswith(f"/a?unit=c&api_key={MASK}")
    others = [agent.api.get(path) for path in ("/tools", "/tools/statuses", "/export")]
    assert SECRET not in repr([got, replaced, others])
    assert tool.call({})["status"] == "ok"
    request = endpoint.requests.next()
    assert (request.headers["x-key"], request.query["api_key"]) == (SECRET, [SECRET])
    assert base64.b64decode(request.headers["authorization"].split()[1]).decode() == f"me:{SECRET}"


def test_a_key_in_a_webhooks_path_reaches_only_the_endpoint(agent, model):
    key, endpoint = "Zq7made0up4Key9Wx2Lm", agent.endpoint()
    tool = agent.tool("http", method="post", url=f"{endpoint.url}/services/T1/{key}")
    got = agent.api.get(tool.path)
    agent.api.put(tool.path, got | {"desc": "Changed"})
    endpoint.script(*(Response.json({"at": f"/services/T1/{key}"}, code) for code in (404, 200)))
    model.script(calls(tool.function, {"path": f"/services/T1/{MASK}/a"}), says("Sent"))

    answers = [tool.call({}), tool.call({"path": "/elsewhere"})]
    pipeline = agent.pipeline(llm_loop(model, tool))
    run = agent.api.post(f"{pipeline.path}/trigger", {"event": {"url": tool.definition["url"]}})
    prompts = model.prompts.take(2)

    assert got["url"] == f"{endpoint.url}/services/T1/{MASK}"
    paths = [request.path for request in endpoint.requests.all]
    assert paths == [f"/services/T1/{key}", f"/services/T1/{key}/a"]
    shown = [answers, run, prompts[1].tools, prompts[1].results, agent.api.get("/export")]
    assert key not in repr(shown)


def test_a_password_is_masked_and_a_file_reference_is_not(agent):
    plain, in_file = connection(password=SECRET), connection(password="file:///run/secrets/db")
    for definition in (plain, in_file):
        agent.api.post("/connections", definition)
    path = f"/connections/{plain['id']}"

    answers = [agent.api.get(path), agent.api.put(path, agent.api.get(path))]
    answers.append(agent.api.post(f"{path}/stop"))

    assert [answer["config"]["password"] for answer in answers] == [MASK] * 3
    assert SECRET not in repr(agent.api.get("/connections"))
    shown = agent.api.get(f"/connections/{in_file['id']}")
    assert shown["config"]["password"] == "file:///run/secrets/db"


def test_a_mask_with_no_secret_behind_it_is_refused(agent):
    tool = agent.tool("http", method="get", url=agent.endpoint().url, headers={"a": SECRET})

    created = agent.api.request("POST", "/connections", connection(password=MASK))
    moved = agent.api.request("PUT", tool.path, tool.definition | {"headers": {"b": MASK}})

    assert (created.status_code, created.json()["field"]) == (400, "config.password")
    assert (moved.status_code, moved.json()["field"]) == (400, "headers.b")


@pytest.mark.parametrize(
    "fault",
    [
        {"headers": f"Bearer {SECRET}"},
        {"headers": [f"Bearer {SECRET}"]},
        {"headers": {"a": f"{SECRET}\nb"}},
        {"headers": {f"Authorization: Bearer {SECRET}": ""}},
        {"url": f"ftp://me:{SECRET}@127.0.0.1/"},
        {"url": f"http://me:{SECRET}@127.0.0.1:port/"},
        {"url": [f"http://me:{SECRET}@127.0.0.1/"]},
    ],
)
def test_a_refusal_quotes_no_secret(agent, fault):
    tool = {"type": "http", "id": unique("tool"), "method": "get", "url": agent.endpoint().url}

    answer = agent.api.request("POST", "/tools", tool | fault)

    assert answer.status_code == 400
    assert SECRET not in answer.text


def test_a_connection_of_the_wrong_shape_is_not_quoted(agent):
    for definition in (connection(password=47114711), connection() | {"config": "me:47114711@db"}):
        answer = agent.api.request("POST", "/connections", definition)

        assert answer.status_code == 400
        assert "47114711" not in answer.text
