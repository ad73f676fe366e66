"""The `/ui` page, in a real browser."""

import json
import re

import pytest
from playwright.sync_api import expect

from harness.browser import MARKUP, expect_no_markup_ran, field, press
from harness.endpoint import Response
from harness.model import calls, failure, says
from harness.names import unique
from harness.runs import ended
from harness.steps import llm_loop, publish

BIG = 12345678901234567890123


def test_a_tool_and_a_pipeline_are_made_in_forms_and_the_run_is_read(agent, page):
    name = unique("made")
    alerts = agent.client.subscribe(f"{name}/#")

    page.goto("ui#/tools")
    page.get_by_role("link", name="New tool").click()
    page.get_by_role("button", name="message__publish").click()
    field(page, "ID").fill(name)
    field(page, "Topic prefix").fill(f"{name}/")
    press(page, "Create")
    field(page, "Topic").fill("trial")
    field(page, "Payload").fill("Hello")
    press(page, "Call")
    assert alerts.next().payload == b"Hello"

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
    expect(field(page, "Arguments")).to_have_value(re.compile('"payload"'))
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


def tools_of_every_type(agent, connection):
    url, secret = agent.endpoint().url, {"authorization": "Bearer s3cret"}
    schema = {"type": "object", "properties": {"n": {"type": "integer", "maximum": BIG}}}
    likely = {
        "id": unique("tool"),
        "topic_prefix": "plant/",
        "method": "post",
        "url": f"{url}/path",
        "headers": secret,
        "tool": "remote",
        "resource": connection,
        "query": "SELECT 1\nWHERE ${n} > 0",
        "stream": "readings",
        "format": "json",
        "payload_schema": schema,
        "input_schema": schema,
        "approval": {"within_ms": 9007199254740993},
    }
    for kind, described in agent.api.get("/schemas")["tools"].items():
        fields = {name: likely[name] for name in described["properties"].keys() & likely.keys()}
        yield f"/tools/{kind}/{likely['id']}", {"type": kind} | fields


def test_saving_unchanged_changes_nothing(agent, page, model, out):
    name, url = unique("kept"), agent.endpoint().url
    config = {"server": "127.0.0.1", "database": "d", "username": "u", "password": "p"}
    connection = {"type": "postgresql", "id": name, "config": config | {"ssl": {"enable": True}}}
    devices = {"url": url, "headers": {"x-api-key": "s3cret"}}
    talker = {"id": name, "instructions": "Be brief.", "devices": devices, "extra": {"seed": BIG}}
    numbers = {"big": BIG, "whole": 21.0, "none": None, "empty": ""}
    choice = {"id": "if", "type": "switch", "cases": [{"when": "true", "steps": [publish(out, 1)]}]}
    pipeline = agent.pipeline(publish(out, numbers), llm_loop(model, temperature=1.0), choice)
    others = {f"/connections/{name}": connection, f"/agents/{name}": talker | model.choice}
    others |= tools_of_every_type(agent, name)
    for path, definition in others.items():
        agent.api.post("/" + path.split("/")[1], definition)

    for path in (*others, pipeline.path):
        before = agent.api.request("GET", path).text
        page.goto(f"ui#{path}")
        if path.startswith("/tools"):
            expect(page.locator("header code")).to_have_text(path.split("/")[2])
        else:
            expect(page.locator("header a.parent")).to_have_attribute(
                "href", "#/" + path.split("/")[1]
            )
        for node in page.locator(".node").all():
            node.click()
        press(page, "JSON")
        press(page, "Save")
        expect(page.get_by_role("status")).to_have_text("Saved")
        assert agent.api.request("GET", path).text == before


def test_an_edit_keeps_the_secrets_that_it_does_not_touch(agent, page):
    endpoint = agent.endpoint()
    tool = agent.tool("http", method="get", url=endpoint.url, headers={"x-api-key": "s3cret"})

    page.goto(f"ui#{tool.path}")
    field(page, "Description").fill("Edited")
    press(page, "Save")
    expect(page.get_by_role("status")).to_have_text("Saved")
    press(page, "Call")

    assert endpoint.requests.next().headers["x-api-key"] == "s3cret"
    assert "s3cret" not in page.content()


@pytest.mark.parametrize("folder", ["pipelines", "tools", "connections", "agents"])
def test_creating_never_overwrites(agent, page, model, folder):
    name = unique("taken")
    config = {"server": "127.0.0.1", "database": "d", "username": "u"}
    definition = {
        "pipelines": {"pipeline_id": name, "trigger": {"topic": f"$evt/{name}"}},
        "tools": {"type": "message__publish", "id": name, "topic_prefix": "plant/"},
        "connections": {"type": "postgresql", "id": name, "config": config},
        "agents": {"id": name, "instructions": "Be brief."} | model.choice,
    }[folder]
    agent.api.post(f"/{folder}", definition)
    before = agent.api.get(f"/{folder}")
    change = {"config": config | {"database": "e"}} if "config" in definition else {"desc": "New"}

    page.goto(f"ui#/new/{folder}")
    if folder == "tools":
        page.get_by_role("button", name="message__publish").click()
    press(page, "JSON")
    field(page, "JSON").fill(json.dumps(definition | change))
    press(page, "Create")

    expect(page.get_by_role("alert")).to_contain_text("exists already")
    assert agent.api.get(f"/{folder}") == before


def test_steps_are_reordered_and_an_earlier_version_is_restored(agent, page, out):
    pipeline = agent.pipeline(publish(out, 1, id="one"), publish(out, 2, id="two"))

    def order():
        return [step["id"] for step in agent.api.get(pipeline.path)["steps"]]

    page.goto(f"ui#{pipeline.path}")
    page.locator(".node", has_text="two").click()
    press(page, "Move up")
    press(page, "Save")
    expect(page.get_by_role("status")).to_have_text("Saved")
    assert order() == ["two", "one"]

    press(page, "Versions")
    expect(page.get_by_role("heading", name="Changes from version 1 to 2")).to_be_visible()
    page.get_by_role("button", name="Version 1").click()
    press(page, "Restore")
    expect(page.get_by_role("button", name="Version 3")).to_be_visible()
    assert order() == ["one", "two"]


def test_a_failure_is_found_on_the_overview_then_retried_and_replayed(agent, page, model, out):
    pipeline = agent.pipeline(llm_loop(model), publish(out, "$.answer"))
    model.script(failure(401, "the key was revoked"), says("second try"), says("rehearsal"))
    iid = pipeline.fail({"celsius": 91})["iid"]
    ended(agent.api, iid)

    page.goto("ui#/")
    field(page, "Search pipelines").fill(pipeline.id)
    charts = page.get_by_role("article").filter(has_text=pipeline.id)
    expect(charts.locator("figcaption").nth(1)).to_have_text("Failures 1")
    concern = page.locator(".concerns p", has_text=pipeline.id)
    expect(concern).to_contain_text("the key was revoked")
    concern.get_by_role("link").click()
    page.locator("tbody").get_by_role("link", name=pipeline.id).click()

    press(page, "Retry")
    assert out.messages.next().payload == b"second try"
    expect(page.locator("header .badge")).to_have_text(["completed"])

    press(page, "Replay as a dry run")
    expect(page.locator("header .badge")).to_have_text(["completed", "dry run"])
    expect(page.locator(".timeline")).to_contain_text('"celsius": 91')
    assert out.drained() == []


def test_a_waiting_run_is_cancelled(agent, page):
    pipeline = agent.pipeline({"id": "nap", "type": "wait", "duration_ms": 600_000})
    pipeline.trigger({})

    page.goto(f"ui#/runs/{pipeline.events.next()['iid']}")
    press(page, "Cancel run")

    assert pipeline.failed()["code"] == "cancelled"
    expect(page.locator("header .badge")).to_have_text("cancelled")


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
    expect_no_markup_ran(page)


def test_an_approval_shows_the_call_and_lets_it_through(agent, page):
    valve = agent.publisher(approval={"within_ms": 600_000})
    pipeline = agent.pipeline(publish(valve, "close it"))
    pipeline.trigger({}, qos=1)

    page.goto("ui#/approvals")
    request = page.get_by_role("article").filter(has_text=pipeline.id)
    expect(request).to_contain_text("close it")
    press(request, "Approve")

    assert valve.messages.next().payload == b"close it"


def test_a_call_is_refused_on_the_page_of_its_run(agent, page):
    valve = agent.publisher(approval={"within_ms": 600_000})
    pipeline = agent.pipeline(publish(valve, "close it"))
    pipeline.trigger({}, qos=1)

    page.goto(f"ui#/runs/{pipeline.events.next()['iid']}")
    field(page, "Note").fill("Not during the shift")
    press(page, "Refuse")

    assert pipeline.failed()["code"] == "approval_refused"
    expect(page.locator(".timeline")).to_contain_text("Not during the shift")
    assert valve.drained() == []


def test_the_page_works_in_a_frame_of_the_dashboard_and_takes_its_theme(broker, page):
    """The dashboard's own pages are not in every EMQX build, so this one stands in for them."""
    dashboard = broker.url.replace("/api/v5", "/dashboard")
    markup = f'<html data-theme="dark"><iframe src="{broker.api.url}/ui" width=1100 height=800>'
    page.route(dashboard, lambda route: route.fulfill(content_type="text/html", body=markup))

    page.goto(dashboard)
    frame = page.frame_locator("iframe")
    expect(frame.locator("html")).to_have_css("color-scheme", "dark")
    page.evaluate("document.documentElement.dataset.theme = 'light'")
    expect(frame.locator("html")).to_have_css("color-scheme", "light")

    frame.get_by_role("navigation").get_by_role("link", name="Tools").click()
    frame.get_by_role("link", name="New tool").click()
    frame.get_by_role("button", name="message__publish").click()
    field(frame, "ID").fill(unique("framed"))
    field(frame, "Topic prefix").fill("plant/")
    press(frame, "Create")
    expect(frame.get_by_role("heading", name="Try it")).to_be_visible()


def test_an_agent_answers_in_the_chat_box_as_text(agent, page, model):
    name = unique("agent")
    agent.api.post("/agents", {"id": name, "instructions": "Be brief."} | model.choice)
    model.script(says("It is ", MARKUP))

    page.goto(f"ui#/agents/{name}")
    field(page, "Message").fill("What is it?")
    page.keyboard.press("Enter")

    expect(page.get_by_role("log")).to_contain_text(f"It is {MARKUP}")
    expect_no_markup_ran(page)


@pytest.mark.parametrize(("path", "assets"), [("/ui", "/assets"), ("/ui/", "/ui/assets")])
def test_the_page_is_served_under_a_strict_policy(agent, path, assets):
    answer = agent.api.request("GET", path)

    policy = answer.headers["content-security-policy"]
    assert {"default-src 'none'", "frame-ancestors 'self'"} <= set(policy.split("; "))
    assert "unsafe" not in policy
    files = re.findall(r'"assets/(.+?)"', answer.text)
    assert [agent.api.status(f"{assets}/{file}") for file in files] == [200, 200]
    assert agent.api.status(f"{assets}/missing.js") == 404
