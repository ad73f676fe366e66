"""The `/ui` page, in a real browser."""

import re

import pytest
from playwright.sync_api import expect

from harness.endpoint import Response
from harness.model import calls, says
from harness.names import unique
from harness.steps import llm_loop, publish

MARKUP = "<img src=x onerror=window.hacked=1><script>window.hacked=1</script>"


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def field(page, name):
    return page.get_by_label(name, exact=True)


def test_a_tool_and_a_pipeline_are_made_in_forms_and_the_run_is_read(agent, page):
    name = unique("made")
    alerts = agent.client.subscribe(f"{name}/#")

    page.goto("ui#/tools")
    page.get_by_role("link", name="New tool").click()
    page.get_by_role("button", name="message__publish").click()
    field(page, "ID").fill(name)
    field(page, "Topic prefix").fill(f"{name}/")
    press(page, "Create")
    expect(page.get_by_role("heading", name="Try it")).to_be_visible()

    page.goto("ui#/new/pipelines")
    field(page, "Pipeline ID").fill(name)
    field(page, "Topic").fill(f"$evt/{name}")
    page.get_by_role("button", name="Add a step").first.click()
    page.get_by_role("button", name="call_tool").click()
    field(page, "Tool").fill("message__publish@missing")
    press(page, "Create")
    expect(field(page, "Tool")).to_have_attribute("aria-invalid", "true")
    field(page, "Tool").fill(name)
    page.get_by_role("option", name=f"message__publish@{name}").click()
    field(page, "Arguments").fill('{"topic": "hot", "payload": "$.ev')
    page.keyboard.press("Enter")
    page.keyboard.type('"}')
    press(page, "Create")

    press(page, "Test")
    field(page, "Event").fill('{"celsius": 91}')
    press(page, "Run test")
    expect(page.locator(".timeline")).to_contain_text('"executed": false')

    press(page, "Activate")
    expect(page.get_by_role("button", name="Deactivate")).to_be_visible()
    agent.device().publish(f"$evt/{name}", {"celsius": 97}, qos=1)
    assert alerts.next().payload == b'{"celsius":97}'

    page.get_by_role("main").get_by_role("link", name="Runs").click()
    expect(page.locator("tbody tr")).to_have_count(2)
    page.get_by_role("link", name=name).first.click()
    expect(page.locator(".timeline")).to_contain_text(f"{name}/hot")
    expect(page.locator(".timeline")).to_contain_text('"celsius": 97')


def test_saving_unchanged_changes_nothing(agent, page, model, out):
    http = agent.tool(
        "http", method="post", url=agent.endpoint().url, headers={"authorization": "Bearer s3cret"}
    )
    numbers = {"big": 12345678901234567890123, "whole": 21.0, "none": None, "empty": ""}
    pipeline = agent.pipeline(publish(out, numbers), llm_loop(model, http, temperature=1.0))
    connection = unique("connection")
    config = {"server": "127.0.0.1", "database": "d", "username": "u", "password": "p"}
    agent.api.post(
        "/connections",
        {"type": "postgresql", "id": connection, "config": config | {"ssl": {"enable": True}}},
    )

    for path in (http.path, f"/connections/{connection}", pipeline.path):
        before = agent.api.request("GET", path).text
        page.goto(f"ui#{path}")
        expect(page.get_by_role("heading", name=path.split("/")[-1])).to_be_visible()
        for node in page.locator(".node").all():
            node.click()
        press(page, "JSON")
        press(page, "Save")
        expect(page.get_by_role("status")).to_have_text("Saved")
        assert agent.api.request("GET", path).text == before


def test_creating_never_overwrites(agent, page, out):
    pipeline = agent.pipeline(publish(out, "kept"))
    before = agent.api.get(pipeline.path)

    page.goto("ui#/new/pipelines")
    field(page, "Pipeline ID").fill(pipeline.id)
    field(page, "Topic").fill("$evt/other")
    press(page, "Create")

    expect(page.get_by_role("alert")).to_contain_text("exists already")
    assert agent.api.get(pipeline.path) == before


def test_markup_from_an_event_a_tool_and_a_model_stays_text(agent, page, model):
    endpoint = agent.endpoint()
    endpoint.always(Response.json({"found": f"tool {MARKUP}"}))
    lookup = agent.tool("http", method="post", url=endpoint.url)
    model.script(calls(lookup.function, {}), says(f"model {MARKUP}"))
    pipeline = agent.pipeline(llm_loop(model, lookup))
    pipeline.trigger({"note": f"event {MARKUP}"}, qos=1)

    page.goto(f"ui#/runs/{pipeline.outcome()['iid']}")

    for source in ("event", "tool", "model"):
        expect(page.locator(".conversation")).to_contain_text(f"{source} {MARKUP}")
    expect(page.locator("body img, body script")).to_have_count(0)
    assert page.evaluate("window.hacked") is None


def test_an_approval_shows_the_call_and_lets_it_through(agent, page):
    valve = agent.publisher(approval={"within_ms": 600_000})
    pipeline = agent.pipeline(publish(valve, "close it"))
    pipeline.trigger({}, qos=1)

    page.goto("ui#/approvals")
    request = page.get_by_role("article").filter(has_text=pipeline.id)
    expect(request).to_contain_text("close it")
    press(request, "Approve")

    assert valve.messages.next().payload == b"close it"


def test_an_agent_answers_in_the_chat_box_as_text(agent, page, model):
    name = unique("agent")
    agent.api.post("/agents", {"id": name, "instructions": "Be brief."} | model.choice)
    model.script(says("It is ", MARKUP))

    page.goto(f"ui#/agents/{name}")
    field(page, "Message").fill("What is it?")
    page.keyboard.press("Enter")

    expect(page.get_by_role("log")).to_contain_text(f"It is {MARKUP}")


@pytest.mark.parametrize(("path", "assets"), [("/ui", "/assets"), ("/ui/", "/ui/assets")])
def test_the_page_is_served_under_a_strict_policy(agent, path, assets):
    answer = agent.api.request("GET", path)

    policy = answer.headers["content-security-policy"]
    assert {"default-src 'none'", "frame-ancestors 'self'"} <= set(policy.split("; "))
    assert "unsafe" not in policy
    files = re.findall(r'"assets/(.+?)"', answer.text)
    assert [agent.api.status(f"{assets}/{file}") for file in files] == [200, 200]
    assert agent.api.status(f"{assets}/missing.js") == 404
