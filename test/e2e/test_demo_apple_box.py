"""The Apple Box Conveyor, from its script to its rows, in a real browser."""

import base64

import pytest
from playwright.sync_api import expect

from harness.browser import MARKUP, expect_no_markup_ran, field, press
from harness.model import calls, failure, set_result
from harness.names import LOOPBACK


def about_box(function, payload):
    def call(prompt):
        return calls(function, {"topic": prompt.turns[0].json["box_id"], "payload": payload})

    return call


SHOT = about_box("message__request_box-shot", {})
APPROVAL = set_result({"status": "approved", "reason": "All sound"})


def region(page, name):
    return page.get_by_role("region", name=name)


def test_boxes_are_photographed_judged_and_recorded(page, scripts, model, postgres):
    page.goto("ui")
    page.get_by_role("link", name="Apple Box demo").click()
    expect(page.get_by_role("main")).to_contain_text("python3 script/demo_apple_box_init.py")
    scripts.run("apple_box_init")
    alert = {"reason": f"Seen {MARKUP}", "defect_type": [MARKUP], "severity": "high"}
    rejection = set_result({"status": "rejected", "reason": f"Mould {MARKUP}"})
    model.script(SHOT, APPROVAL, SHOT, about_box("message__publish_box-alert", alert), rejection)

    press(page, "Send a good box")
    page.get_by_role("button", name="Send a bad box").press("Enter")

    belt = region(page, "Conveyor")
    expect(belt).to_contain_text("Box 1 · approved")
    expect(belt.get_by_role("button", name="Box 2 · rejected")).to_contain_text(f"{MARKUP} · high")
    expect(region(page, "Inspection")).to_contain_text(f"Seen {MARKUP}")
    expect(region(page, "Pipeline").get_by_text("completed")).to_have_count(3)
    expect(region(page, "Latest rows").locator("tbody tr").first).to_contain_text(f"Mould {MARKUP}")
    expect_no_markup_ran(page)
    rows = "select conveyor_id, status, reason from apple_box_inspections order by id"
    assert postgres.sql(rows) == [
        ["conv-1", "approved", "All sound"],
        ["conv-1", "rejected", f"Mould {MARKUP}"],
    ]
    [photo] = [image for turn in model.prompts.take(2)[1].turns for image in turn.images]
    assert base64.b64decode(photo.removeprefix("data:image/jpeg;base64,")).startswith(b"\xff\xd8")
    press(belt, "Box 1 · approved")
    expect(region(page, "Inspection").get_by_role("img")).to_have_attribute("src", photo)


def test_a_failed_run_shows_its_cause_and_the_belt_goes_on(page, scripts, model):
    scripts.run("apple_box_init")
    model.script(failure(401, "Incorrect API key"), SHOT, APPROVAL)
    page.goto("apple-box/ui/")

    press(page, "Send a good box")
    expect(region(page, "Inspection")).to_contain_text("Incorrect API key")
    press(page, "Send a good box")

    expect(region(page, "Conveyor")).to_contain_text("Box 1 · no verdict")
    expect(region(page, "Conveyor")).to_contain_text("Box 2 · approved")


@pytest.fixture
def camera_password(agent):
    core, authenticator = agent.broker.core, "/authentication/password_based:built_in_database"
    kind = {"mechanism": "password_based", "backend": "built_in_database"}
    core.post("/authentication", kind | {"password_hash_algorithm": {"name": "sha256"}})
    core.post(f"{authenticator}/users", {"user_id": "camera", "password": "Correct-horse-9"})
    yield "Correct-horse-9"
    core.delete(authenticator)


@pytest.mark.emqx
def test_the_camera_asks_for_credentials(page, broker, scripts, model, camera_password):
    scripts.run("apple_box_init")
    model.script(SHOT, APPROVAL)
    page.goto("apple-box/ui")

    expect(page.get_by_role("alert")).to_contain_text("wants the user name and password")
    field(page, "WebSocket address").fill(f" {LOOPBACK}:{broker.ws_port} ")
    field(page, "User name").fill("camera")
    field(page, "Password").fill("wrong")
    press(page, "Connect")
    expect(page.get_by_role("alert")).to_contain_text("refused this user name and password")
    field(page, "Password").fill(camera_password)
    page.keyboard.press("Enter")
    press(page, "Send a good box")

    expect(region(page, "Conveyor")).to_contain_text("Box 1 · approved")


def test_only_this_page_may_open_a_websocket(agent):
    def connects_to(path):
        policy = agent.api.request("GET", path).headers["content-security-policy"]
        return policy.partition("connect-src ")[2]

    assert connects_to("/apple-box/ui") == "'self' ws: wss:"
    assert connects_to("/builder/ui") == connects_to("/ui") == "'self'"
    listener = {"port": agent.broker.ws_port, "path": "/mqtt", "tls": False}
    assert agent.api.get("/websockets") == [listener]
