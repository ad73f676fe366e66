"""What is recorded of runs, and for how long."""

import base64
import json
import os
from datetime import UTC, datetime

import pytest

from harness.endpoint import Response
from harness.model import calls, failure, says
from harness.names import unique
from harness.runs import ended, listed, step_of
from harness.steps import break_if, call_tool, llm_loop, publish
from harness.wait import Gate, eventually


def picky(agent, out):
    """A pipeline that fails unless its event has a `topic`."""
    return agent.pipeline(call_tool(out, {"topic": "$.event.topic", "payload": "$.event"}))


def history_bytes(broker):
    files = [path for path in broker.data_dir.rglob("history/*") if path.is_file()]
    assert files
    return sum(path.stat().st_size for path in files)


def test_a_run_is_explained_step_by_step(agent, model, out):
    model.script(calls(out.function, {"topic": "a", "payload": "hot"}), says("told them"))
    pipeline = agent.pipeline(
        break_if("$.event.ignore", id="gate"),
        publish(out, "never", id="rare", when="event.celsius > 100"),
        llm_loop(model, out),
        publish(out, {"said": "$.answer"}, id="report"),
    )
    event = {"celsius": 92.5, "trace_id": "t-1"}
    pipeline.trigger(event)

    run = agent.api.get(f"/runs/{pipeline.outcome()['iid']}")

    assert (run["status"], run["pipeline_id"], run["version"]) == ("completed", pipeline.id, 1)
    assert (run["event"], run["topic"], run["trace_id"]) == (event, pipeline.topic, "t-1")
    assert run["usage"]["total_tokens"] == 30
    statuses = {step["id"]: step["status"] for step in run["steps"]}
    done = "completed"
    assert statuses == {"gate": done, "rare": "skipped", "ask": done, "report": done}
    ask, report = step_of(run, "ask"), step_of(run, "report")
    assert (ask["input"], ask["output"]) == ({"event": event}, "told them")
    roles = [message["role"] for message in ask["conversation"]]
    assert roles == ["system", "user", "assistant", "tool", "assistant"]
    (call,) = ask["tool_calls"]
    assert (call["tool"], call["args"]["payload"]) == (out.ref, "hot")
    assert call["output"]["status"] == "ok"
    assert report["input"] == {"topic": "out", "payload": {"said": "told them"}}
    assert report["output"]["result"]["published"] is True
    assert run["started_at"] <= ask["started_at"] <= report["ended_at"] <= run["ended_at"]


def test_a_failure_shows_its_true_cause_and_every_attempt(agent, model):
    model.always(failure(429, "slow down", retry_after=0.01))
    pipeline = agent.pipeline(llm_loop(model, retry={"attempts": 2, "backoff_ms": 1}))

    run = agent.api.get(f"/runs/{pipeline.fail({})['iid']}")

    assert (run["status"], run["code"], run["step"]) == ("failed", "provider_rate_limited", "ask")
    assert "429" in run["reason"]
    (step,) = run["steps"]
    assert (step["attempts"], len(step["failures"])) == (2, 2)
    assert step["error"]["code"] == run["code"]


def test_a_run_is_explained_by_the_version_that_it_ran(agent, out):
    pipeline = agent.pipeline(publish(out, "old"))
    pipeline.trigger({})
    iid = pipeline.outcome()["iid"]
    agent.api.put(pipeline.path, pipeline.definition | {"steps": [], "active": False})
    agent.api.delete(pipeline.path)
    agent.restart()

    assert agent.api.get(f"/runs/{iid}")["steps"][0]["input"]["payload"] == "old"


def test_runs_are_filtered_and_paged_newest_first(agent, out):
    pipeline, iids, trace = picky(agent, out), [], unique("trace")
    for number in range(7):
        pipeline.trigger({"trace_id": f"{trace}-{number}"} | ({"topic": "a"} if number % 3 else {}))
        iids.insert(0, pipeline.outcome()["iid"])

    def found(**query):
        return [run["iid"] for run in agent.api.get("/runs", **query)["data"]]

    seen, cursor = [], ""
    while cursor is not None:
        page = agent.api.get("/runs", pipeline_id=pipeline.id, limit=3, cursor=cursor)
        seen, cursor = seen + page["data"], page["cursor"]
    assert [run["iid"] for run in seen] == iids
    assert found(pipeline_id=pipeline.id, status="failed") == iids[::3]
    assert found(trace_id=f"{trace}-6") == iids[:1]
    since = seen[2]["started_at"]
    recent = [run["iid"] for run in seen if run["started_at"] >= since]
    assert found(pipeline_id=pipeline.id, since=since) == recent
    assert found(since=datetime(2999, 1, 1, tzinfo=UTC).isoformat()) == []


@pytest.mark.parametrize("field", ["status", "since", "limit", "cursor"])
def test_a_bad_filter_is_named(agent, field):
    answer = agent.api.request("GET", "/runs", params={field: "nonsense"})

    assert (answer.status_code, answer.json()["field"]) == (400, field)


def test_an_unknown_run_is_not_found(agent):
    assert agent.api.status("/runs/nonsense") == 404
    assert agent.api.status("/runs/01b7a3c2-5e10-7c41-9a55-0d6f3b1e8a27") == 404


def test_unfinished_runs_are_listed_and_can_be_awaited(agent, model):
    gate = Gate()
    model.script(says(gate, "done"))
    thinking = agent.pipeline(llm_loop(model))
    sleeping = agent.pipeline({"id": "nap", "type": "wait", "duration_ms": 600_000})
    thinking.trigger({})
    sleeping.trigger({})
    model.prompts.next()

    (running,) = listed(agent.api, 1, pipeline_id=thinking.id, status="running")
    asleep = sleeping.events.next()["iid"]
    eventually(lambda: agent.api.get(f"/runs/{asleep}")["steps"], "the wait to begin")
    listed(agent.api, 1, pipeline_id=sleeping.id, status="waiting")
    assert step_of(agent.api.get(f"/runs/{asleep}"), "nap")["status"] == "waiting"
    assert agent.api.get(f"/runs/{running['iid']}", wait_ms=20)["status"] == "running"
    gate.open()
    assert ended(agent.api, running["iid"])["context"]["answer"] == "done"


def test_a_direct_call_is_recorded_with_who_made_it(agent, out):
    out.call({"topic": "a", "payload": 1}, trace_id="by-hand")
    out.call({"payload": 2})

    refused, made = agent.api.get("/runs", tool=out.ref)["data"]

    assert (refused["status"], refused["code"]) == ("failed", "invalid_arguments")
    assert (made["trace_id"], made["pipeline_id"]) == ("by-hand", None)
    assert made["caller"]["type"] == "cap"
    assert made["caller"]["client_id"] == agent.client.id
    (step,) = agent.api.get(f"/runs/{made['iid']}")["steps"]
    assert (step["input"], step["output"]["status"]) == ({"topic": "a", "payload": 1}, "ok")


def test_a_password_in_an_event_is_masked_wherever_it_went(agent, model, out):
    model.always(says("ok"))
    pipeline = agent.pipeline(llm_loop(model), publish(out, "$.event"))
    pipeline.trigger({"user": "ann", "Password": "hunter2-hunter2", "db_secret": "hunter2"})

    shown = json.dumps(agent.api.get(f"/runs/{pipeline.outcome()['iid']}"))

    assert '"user": "ann"' in shown
    assert "hunter2" not in shown
    assert model.key not in shown


def test_a_key_that_an_endpoint_echoes_is_masked(agent):
    endpoint, key = agent.endpoint(), unique("key")
    endpoint.always(Response.json({"said": f"{key} is good for application/json"}))
    headers = {"authorization": f"Bearer {key}", "accept": "application/json"}
    tool = agent.tool("http", method="get", url=endpoint.url, headers=headers)
    pipeline = agent.pipeline(call_tool(tool, {}, result_path="$.r"))
    pipeline.trigger({})

    shown = json.dumps(agent.api.get(f"/runs/{pipeline.outcome()['iid']}"))

    assert key not in shown
    assert "****** is good for application/json" in shown


def test_journaled_runs_stay_recorded_over_a_kill(agent, out):
    pipeline = agent.pipeline(break_if("$.event.stop"))
    for _ in range(20):
        pipeline.run({}, qos=1)
    agent.restart(kill=True)

    listed(agent.api, 20, pipeline_id=pipeline.id, status="completed")


def test_an_image_is_stored_once(agent, model):
    model.always(says("a cat"))
    pipeline = agent.pipeline(llm_loop(model))
    photo = "data:image/png;base64," + base64.b64encode(os.urandom(300_000)).decode()
    for number in range(5):
        pipeline.run({"number": number, "photo": photo})
        (newest, *_) = agent.api.get("/runs", pipeline_id=pipeline.id)["data"]
        if number == 0:
            before = history_bytes(agent.broker)

    assert history_bytes(agent.broker) - before < 50_000
    assert agent.api.get(f"/runs/{newest['iid']}")["event"]["photo"] == photo


def test_a_failed_run_outlives_a_flood_within_the_size_limit(agent, out):
    agent.configure(history={"max_bytes": 400_000})
    pipeline = picky(agent, out)
    failed = pipeline.fail({})["iid"]
    for _ in range(150):
        pipeline.trigger({"topic": "a", "padding": "x " * 5000})
    first, *_, last = sorted(pipeline.outcome()["iid"] for _ in range(150))

    assert [agent.api.status(f"/runs/{iid}") for iid in (failed, first, last)] == [200, 404, 200]
    assert history_bytes(agent.broker) <= 400_000


def test_runs_expire(agent, out):
    pipeline = picky(agent, out)
    pipeline.fail({})
    listed(agent.api, 1, pipeline_id=pipeline.id)

    agent.configure(history={"max_age_ms": 1})

    listed(agent.api, 0, pipeline_id=pipeline.id)


def test_expired_runs_leave_the_disk_of_an_idle_node(agent, out):
    agent.configure(history={"max_age_ms": 1500})
    pipeline = picky(agent, out)
    pipeline.fail({})
    agent.api.get("/runs")

    eventually(lambda: not any(agent.broker.data_dir.rglob("history/*")), "no files to be left")


def test_with_history_off_only_runs_from_rest_are_kept(agent, out):
    agent.configure(history={"enable": False})
    pipeline = picky(agent, out)
    pipeline.fail({})
    iid = agent.api.post(f"{pipeline.path}/test", {})["iid"]

    assert ended(agent.api, iid)["status"] == "failed"
    assert listed(agent.api, 1, pipeline_id=pipeline.id)[0]["iid"] == iid


def test_each_save_of_a_pipeline_is_kept_and_can_be_restored(agent, out):
    pipeline = agent.pipeline(publish(out, "first"))
    first = agent.api.get(pipeline.path)
    second = agent.api.put(pipeline.path, first | {"steps": [publish(out, "second")]})

    stale = agent.api.request("PUT", pipeline.path, first | {"desc": "too late"})
    restored = agent.api.post(f"{pipeline.path}/versions/1/restore")

    assert (first["version"], second["version"], stale.status_code) == (1, 2, 409)
    assert restored == first | {"version": 3}
    pipeline.run({})
    assert out.messages.next().payload == b"first"
    page = agent.api.get(f"{pipeline.path}/versions", limit=2)
    rest = agent.api.get(f"{pipeline.path}/versions", cursor=page["cursor"])
    assert [save["version"] for save in page["data"] + rest["data"]] == [3, 2, 1]
    assert all(save["saved_by"] and save["saved_at"] for save in page["data"])
    assert agent.api.get(f"{pipeline.path}/versions/2")["pipeline"]["steps"] == second["steps"]


def test_a_deleted_pipeline_takes_its_versions_along(agent):
    pipeline = agent.pipeline()
    agent.api.put(pipeline.path, pipeline.definition | {"active": False})
    agent.api.delete(pipeline.path)
    agent.api.post("/pipelines", pipeline.definition)

    assert len(agent.api.get(f"{pipeline.path}/versions")["data"]) == 1
