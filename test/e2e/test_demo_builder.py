"""The Pipeline Builder, from its script to an active pipeline, in a real browser."""

import pytest
from playwright.sync_api import expect

from harness.api import checked
from harness.browser import MARKUP, expect_no_markup_ran, field, press
from harness.model import calls, failure, says
from harness.names import unique
from harness.wait import Gate


def ask(page, text):
    field(page, "Message").fill(text)
    page.keyboard.press("Enter")


@pytest.fixture
def log(page, scripts):
    scripts.run("builder_init")
    page.goto("builder/ui")
    return page.get_by_role("log")


def test_a_draft_is_described_tested_and_activated(agent, page, scripts, model):
    page.goto("ui")
    page.get_by_role("link", name="Builder demo").click()
    expect(page.get_by_role("main")).to_contain_text("python3 script/demo_builder_init.py")
    scripts.run("builder_init")
    name, rest = unique("frost"), Gate()
    tool = {"type": "message__publish", "id": name, "desc": "Warn", "topic_prefix": f"{name}/"}
    args = {"topic": "field", "payload": "It is ${event.celsius}"}
    step = {"id": "warn", "type": "call_tool", "tool": f"message__publish@{name}", "args": args}
    pipeline = {"pipeline_id": name, "trigger": {"topic": f"$evt/{name}"}, "steps": [step]}
    model.script(
        calls("agent__create_tool_builder-create-tool", {"definition": tool}),
        calls("agent__create_pipeline_builder-create-pipeline", pipeline | {"active": True}),
        says(f"It warns {MARKUP}", rest, ' of frost.\n```json\n{"celsius": -2}\n```'),
    )
    warnings = agent.client.subscribe(f"{name}/#")
    overheard = agent.client.subscribe("builder/reply/#")
    log, draft = page.get_by_role("log"), page.get_by_role("region", name="Draft")

    ask(page, f"Warn me {MARKUP}")

    expect(log).to_contain_text(f"It warns {MARKUP}")
    expect(log).to_contain_text(f"Created the pipeline{name}")
    expect(draft.locator(".node")).to_contain_text([f"$evt/{name}", "warn"])
    expect(draft).to_contain_text(f"Topics {name}/")
    rest.open()
    expect(log).to_contain_text("of frost.")
    expect_no_markup_ran(page)

    press(draft, "Test")
    press(draft, "Run test")
    expect(draft.locator(".timeline")).to_contain_text("It is -2")
    assert agent.api.get(f"/pipelines/{name}")["active"] is False

    press(draft, "Activate")
    expect(draft.get_by_role("button", name="Deactivate")).to_be_visible()
    agent.device().publish(f"$evt/{name}", {"celsius": -5}, qos=1)
    assert warnings.next().payload == b"It is -5"
    assert overheard.all == []

    page.reload()
    expect(log).to_contain_text(f"Warn me {MARKUP}")
    expect(draft.get_by_role("heading", name=name)).to_be_visible()
    press(draft, "Deactivate")
    expect(draft.get_by_role("button", name="Activate", exact=True)).to_be_visible()
    agent.api.delete(f"/pipelines/{name}")


def test_each_user_has_a_conversation_of_their_own(agent, page, log, model):
    model.always(lambda prompt: says(f"That makes {len(prompt.turns)}."))
    ask(page, "Mine")
    expect(log).to_contain_text("That makes 1.")

    other = agent.operator(username="colleague")
    replies = other.subscribe("builder/reply/#")
    other.publish("$evt/builder/request", {"message": "Theirs"}, qos=1)
    assert replies.next().payload == b"That makes 1."

    page.reload()
    ask(page, "Mine again")
    expect(log).to_contain_text("That makes 3.")
    expect(log).not_to_contain_text("Theirs")
    press(page, "Start over")
    expect(log).not_to_contain_text("Mine")
    ask(page, "Anew")
    expect(log).to_contain_text("That makes 1.")


@pytest.mark.emqx
@pytest.mark.parametrize(("role", "may_ask"), [("administrator", True), ("viewer", False)])
def test_another_dashboard_user_starts_afresh(broker, page, log, model, role, may_ask):
    model.always(says("Noted."))
    ask(page, "The first user's")
    expect(log).to_contain_text("Noted.")
    login = {"username": f"builder_{role}", "password": "Correct-horse-9"}
    user = login | {"role": role, "description": "", "scopes": "unset"}
    administrator = {"authorization": f"Bearer {broker.log_in()}"}
    checked(broker.core.request("POST", "/users", user, auth=None, headers=administrator))
    token = broker.core.post("/login", login)["token"]

    page.context.add_cookies([{"name": "emqx_auth", "value": token, "url": f"{broker.api.url}/"}])
    page.reload()

    expect(log).to_contain_text("What should happen, and when?")
    expect(field(page, "Message")).to_be_enabled(enabled=may_ask)


def test_an_answer_survives_a_reload_can_be_stopped_and_can_fail(page, log, model):
    never = Gate()
    model.script(
        says("A false start", cut=True),
        says("Let me think", never),
        failure(401, "Incorrect API key"),
    )

    ask(page, "Something hard")
    expect(log).to_contain_text("Let me think")
    expect(log).not_to_contain_text("A false start")
    page.reload()
    expect(log).to_contain_text("Let me think")
    expect(log.get_by_text("Something hard")).to_have_count(1)
    press(page, "Stop")
    expect(log).to_contain_text("Stopped.")
    ask(page, "Something else")

    expect(log).to_contain_text("Incorrect API key")
    never.open()
