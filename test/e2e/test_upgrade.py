"""Taking over from 1.0.0."""

import json
import stat
from pathlib import Path

import pytest

from harness.agent import Agent
from harness.emqx import Emqx
from harness.endpoint import Response
from harness.examples import Reader
from harness.handles import Pipeline
from harness.names import unique
from harness.package import REFERENCE_TARBALL, TARBALL
from harness.standalone import Standalone
from harness.wait import eventually

STORED = json.loads((Path(__file__).parent / "fixtures/config-1.0.0.json").read_text())
SECRETS = ["made-up-whey-41", "made-up-curd-73", "made-up-rennet-19"]


def pairs(**fields):
    return [{"name": name, "value": value} for name, value in fields.items()]


def run_steps(agent, *steps, tools=(), event):
    """Imports a pipeline of 1.0.0, and returns the context of one run."""
    name = unique("old")
    old = {"pipeline_id": name, "active": True, "trigger": {"topic": f"$evt/{name}"}}
    records = {"call_tool": "PipelineStepCallTool", "break": "PipelineStepBreak"}
    old["steps"] = [{records[step["type"]]: step} for step in steps]
    agent.api.post("/import", {"tools": tools, "pipelines": [old]})
    return Pipeline(agent.client, old).run(event)


def check_imported(broker):
    export = broker.api.get("/export")
    for kind in ("connections", "tools", "pipelines"):
        assert len(export[kind]) == len(STORED[kind])
    assert broker.api.get("/tools/http/work-order")["result_shape"] == "full"
    steps = broker.api.get("/pipelines/vat-watch")["steps"]
    assert {step["on_error"] for step in steps if step["type"] == "call_tool"} == {"continue"}
    assert steps[3]["session_group"] == "legacy"
    assert not [
        secret for secret in SECRETS if secret in repr([export, broker.settings()]) + broker.log
    ]


def test_the_configuration_is_imported_once():
    with Standalone() as broker:
        broker.configure(STORED)
        check_imported(broker)
        broker.api.delete("/pipelines/engineering-desk")
        path = "/tools/message__publish/floor-notice"
        broker.api.put(path, broker.api.get(path) | {"desc": "Changed"})

        broker.restart(kill=True)
        broker.configure(STORED)

        assert broker.api.status("/pipelines/engineering-desk") == 404
        assert broker.api.get(path)["desc"] == "Changed"


def test_a_definition_that_is_refused_does_not_hold_up_the_others():
    bad = {"type": "message__publish", "id": "loop", "desc": "", "topic_prefix": "$cap/"}
    config = STORED | {"tools": [{"Message_Publish": bad}, *STORED["tools"]]}
    with Standalone() as broker:
        refusal = broker.core.request("PUT", f"/plugins/{broker.plugin}/config", config)

        assert "tool message__publish@loop: topic_prefix" in refusal.json()["message"]
        check_imported(broker)
        broker.api.post("/tools", bad | {"topic_prefix": "plant/"})
        broker.configure(config)


def test_odd_ids_and_literal_text_keep_their_meaning(agent):
    prefix = unique("old") + "/"
    messages = agent.client.subscribe_json(f"{prefix}#")
    tool = {"type": "message__publish", "id": prefix, "desc": "", "topic_prefix": prefix}
    step = {"id": "say", "type": "call_tool", "tool": f"message__publish@{prefix}"}
    texts = ["${event.n}", "$$.event", "$${", "$.event.a[0]"]
    steps = [step | {"args": pairs(topic="t", payload=json.dumps({"message": t}))} for t in texts]

    run_steps(agent, *steps, tools=[{"Message_Publish": tool}], event={"n": 1, "a[0]": "key"})

    assert [message["message"] for message in messages.take(4)] == [*texts[:3], "key"]


@pytest.mark.parametrize("negated", [False, True])
@pytest.mark.parametrize(
    ("event", "is_truthy"),
    [({"v": "on"}, True), ({"v": 2}, True), ({"v": 0}, False), ({"v": ""}, False), ({}, False)],
)
def test_a_break_without_eq_tests_for_truth(agent, out, negated, event, is_truthy):
    stop = {"id": "stop", "type": "break", "path": "$.event.v", "not": negated}
    say = {"id": "say", "type": "call_tool", "tool": out.ref, "result_path": "$.said"}

    context = run_steps(agent, stop, say | {"args": pairs(topic="t", payload="x")}, event=event)

    assert ("said" in context) == (is_truthy == negated)


@pytest.mark.emqx
@pytest.mark.skipif(not REFERENCE_TARBALL, reason="REFERENCE_TARBALL is not set")
def test_the_package_replaces_a_configured_1_0_0():
    with Emqx(REFERENCE_TARBALL) as node, Agent(node) as agent:
        desk = agent.endpoint()
        config = json.loads(json.dumps(STORED).replace("https://maintenance.example.com", desk.url))
        node.configure(config)
        notices = agent.client.subscribe_json("creamery/notice/v7")

        def report_fault():
            desk.script(Response.json({"order": {"number": "WO-1"}}))
            agent.client.publish("$evt/vat/v7/fault", {"vat": "v7", "fault": "leak"})
            request = desk.requests.next()
            return request.target, request.headers["authorization"], request.json, notices.next(90)

        eventually(lambda: node.api.get("/tools/statuses").get("http@work-order"), "its tools")
        before = report_fault()

        node.uninstall()
        node.install(TARBALL)

        assert report_fault() == before
        check_imported(node)
        folder = node.data_dir / "plugins/emqx_agent"
        assert json.loads((folder / "config-1.0.0.json").read_text()) == config
        for file in filter(Path.is_file, folder.rglob("*")):
            if SECRETS[0].encode() in file.read_bytes():
                assert stat.S_IMODE(file.stat().st_mode) == 0o600, file
        node.api.delete("/pipelines/engineering-desk")
        agent.restart()
        assert node.api.status("/pipelines/engineering-desk") == 404

        node.uninstall()
        node.install(REFERENCE_TARBALL)
        reader = Reader(agent, "docs/upgrading.md", node.folder)
        reader.run(*reader.examples)
        assert node.api.status("/pipelines/engineering-desk") == 200
