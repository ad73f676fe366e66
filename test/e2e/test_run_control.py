"""Triggering, rehearsing, cancelling and retrying runs."""

import pytest

from harness.agent import Agent
from harness.emqx import cluster
from harness.endpoint import Response
from harness.model import calls, failure, says
from harness.runs import approval_for, ended, listed, step_of
from harness.steps import call_tool, llm_loop, publish
from harness.wait import Gate

CALL = {"topic": "a", "payload": "by the model"}
OUTAGE = failure(401)


def payloads(out):
    return [message.payload.decode() for message in out.drained()]


def test_a_trigger_answers_with_the_outcome(agent, out):
    pipeline = agent.pipeline(publish(out, "${event.text} on ${message.topic}", result_path="$.r"))

    started = agent.api.post(f"{pipeline.path}/trigger", {"event": {"text": "hello"}})

    run = ended(agent.api, started["iid"])
    assert (run["status"], run["caller"]["type"]) == ("completed", "rest")
    assert run["context"]["r"]["status"] == "ok"
    assert payloads(out) == [f"hello on $evt/{pipeline.id}/_"]


def test_a_slow_trigger_answers_with_an_iid_to_poll(agent, model):
    gate = Gate()
    model.script(says(gate, "late"))
    pipeline = agent.pipeline(llm_loop(model))

    started = agent.api.post(f"{pipeline.path}/trigger", {"topic": "any/topic", "event": 1})
    gate.open()

    assert started["status"] == "running"
    assert ended(agent.api, started["iid"])["context"]["answer"] == "late"


@pytest.mark.parametrize(
    ("action", "body", "status"),
    [
        ("trigger", {"event": {}}, 409),
        ("test", {"topic": "a/#"}, 400),
        ("test", {"evnt": {}}, 400),
        ("test", {"results": {"no-such-step": 1}}, 400),
        ("test", {"replay": "01b7a3c2-5e10-7c41-9a55-0d6f3b1e8a27"}, 404),
    ],
)
def test_a_start_that_makes_no_sense_is_refused(agent, action, body, status):
    draft = agent.pipeline(active=False)

    assert agent.api.request("POST", f"{draft.path}/{action}", body).status_code == status
    assert agent.api.get("/runs", pipeline_id=draft.id)["data"] == []


def test_a_dry_run_of_a_draft_asks_the_model_and_causes_no_effect(agent, model, out):
    model.script(calls(out.function, CALL), says("done"))
    draft = agent.pipeline(llm_loop(model, out), publish(out, "$.answer", id="tell"), active=False)

    run = ended(agent.api, agent.api.post(f"{draft.path}/test", {"event": {"n": 1}})["iid"])

    assert (run["status"], run["dry_run"]) == ("completed", True)
    assert step_of(run, "ask")["tool_calls"][0]["args"] == CALL
    assert step_of(run, "tell")["input"]["payload"] == "done"
    assert step_of(run, "tell")["output"]["result"]["executed"] is False
    assert payloads(out) == []


def test_a_dry_run_replays_an_event_with_pinned_answers(agent, model, out):
    model.script(OUTAGE)
    nap = {"id": "nap", "type": "wait", "duration_ms": 600_000}
    pipeline = agent.pipeline(llm_loop(model), nap, publish(out, ["$.event.n", "$.answer"]))
    results = {"ask": "pinned", "nap": None, out.ref: {"status": "error", "reason": "stuck"}}
    body = {"replay": pipeline.fail({"n": 7})["iid"], "results": results}

    run = ended(agent.api, agent.api.post(f"{pipeline.path}/test", body)["iid"])

    assert run["steps"][2]["input"]["payload"] == [7, "pinned"]
    assert (run["status"], run["reason"], len(model.prompts.all)) == ("failed", "stuck", 1)


def test_a_dry_run_touches_no_persistent_conversation(agent, model):
    model.always(says("noted"))
    pipeline = agent.pipeline(llm_loop(model, persistent=True))
    pipeline.run("first")
    body = {"topic": pipeline.topic, "event": "rehearsed"}
    ended(agent.api, agent.api.post(f"{pipeline.path}/test", body)["iid"])
    assert pipeline.outcome()["dry_run"] is True
    pipeline.run("second")

    _, rehearsed, second = model.prompts.all
    assert "first" not in rehearsed.text
    assert "first" in second.text
    assert "rehearsed" not in second.text


def test_a_cancel_stops_a_run_in_its_model_call(agent, model, out):
    model.script(says("thinking", Gate()))
    pipeline = agent.pipeline(llm_loop(model), publish(out, "x"), on_failure=[publish(out, "y")])
    pipeline.trigger({})
    iid = pipeline.events.next()["iid"]
    model.prompts.next()

    agent.api.post(f"/runs/{iid}/cancel")

    assert pipeline.failed()["code"] == "cancelled"
    run = agent.api.get(f"/runs/{iid}")
    assert (run["status"], step_of(run, "ask")["status"]) == ("cancelled", "cancelled")
    assert run["cancelled_by"]
    assert payloads(out) == []
    for action in ("cancel", "retry"):
        assert agent.api.request("POST", f"/runs/{iid}/{action}").status_code == 409


@pytest.mark.parametrize("qos", [0, 1])
def test_a_run_that_waits_for_its_turn_can_be_cancelled(agent, model, qos):
    agent.configure(limits={"max_runs_per_pipeline": 1})
    gate = Gate()
    model.always(says(gate, "done"))
    pipeline = agent.pipeline(llm_loop(model))
    pipeline.trigger("first")
    model.prompts.next()
    pipeline.trigger("second", qos=qos)
    (queued,) = listed(agent.api, 1, pipeline_id=pipeline.id, status="waiting")
    assert agent.api.get(f"/runs/{queued['iid']}")["event"] == "second"

    agent.api.post(f"/runs/{queued['iid']}/cancel")

    assert pipeline.failed()["iid"] == queued["iid"]
    gate.open()
    pipeline.completed()
    assert len(model.prompts.all) == 1


def test_a_retry_goes_on_at_the_failed_step_after_a_restart(agent, model, out):
    model.script(calls(out.function, CALL), OUTAGE, says("done"))
    pipeline = agent.pipeline(
        publish(out, "before"),
        llm_loop(model, out),
        publish(out, "after"),
        on_failure=[publish(out, "alarm")],
    )
    iid = pipeline.fail({})["iid"]
    assert payloads(out) == ["before", "by the model", "alarm"]
    agent.restart()

    agent.api.post(f"/runs/{iid}/retry")

    assert "error" not in pipeline.completed()
    assert payloads(out) == ["after"]
    run = agent.api.get(f"/runs/{iid}")
    assert (run["status"], step_of(run, "ask")["attempts"]) == ("completed", 2)
    assert (run["usage"]["iterations"], len(run["retries"])) == (2, 1)
    assert agent.api.get("/runs", pipeline_id=pipeline.id, status="failed")["data"] == []
    assert agent.api.request("POST", f"/runs/{iid}/retry").status_code == 409


def test_a_person_may_repeat_a_call_that_a_kill_cut_off(agent):
    endpoint = agent.endpoint()
    endpoint.script(Response.json({}, gate=Gate()), Response.json({}))
    pipeline = agent.pipeline(call_tool(agent.tool("http", method="post", url=endpoint.url), {}))
    pipeline.trigger({}, qos=1)
    first = endpoint.requests.next()
    agent.restart(kill=True)
    (run,) = listed(agent.api, 1, pipeline_id=pipeline.id, status="failed")
    assert run["code"] == "outcome_unknown"

    agent.api.post(f"/runs/{run['iid']}/retry")

    assert ended(agent.api, run["iid"])["status"] == "completed"
    assert endpoint.requests.next().headers["idempotency-key"] == first.headers["idempotency-key"]


def test_a_dry_run_really_reads(agent):
    endpoint = agent.endpoint()
    endpoint.always(Response.json({"level": 3}))
    read, write = (agent.tool("http", method=verb, url=endpoint.url) for verb in ("get", "post"))
    pipeline = agent.pipeline(call_tool(read, {}, result_path="$.tank"), call_tool(write, {}))

    run = ended(agent.api, agent.api.post(f"{pipeline.path}/test")["iid"])

    assert (run["status"], run["context"]["tank"]["result"]) == ("completed", {"level": 3})
    assert [request.method for request in endpoint.requests.all] == ["GET"]


def test_a_retry_repeats_no_finished_item(agent, model, out):
    model.script(says("a"), OUTAGE, OUTAGE, says("b"), says("c"))
    steps = [publish(out, "$.item"), llm_loop(model)]
    each = {"id": "each", "type": "foreach", "items": "$.event", "steps": steps}
    pipeline = agent.pipeline(each | {"result_path": "$.all", "timeout_ms": 600_000})
    iid = pipeline.fail([1, 2, 3], qos=1)["iid"]

    agent.api.post(f"/runs/{iid}/retry")
    pipeline.failed()
    agent.api.post(f"/runs/{iid}/retry")

    assert pipeline.completed()["all"] == [{"answer": answer} for answer in "abc"]
    assert payloads(out) == ["1", "2", "3"]


def test_all_runs_that_an_outage_failed_are_retried(agent, model, out):
    model.always(OUTAGE)
    pipeline = agent.pipeline(llm_loop(model), publish(out, "$.event"))
    other = agent.pipeline(call_tool(out, {}))
    for number in range(5):
        pipeline.fail(number)
    other.fail({})
    ended(agent.api, agent.api.post(f"{pipeline.path}/test")["iid"])
    model.always(says("back"))

    answer = agent.api.post("/runs/retry", {"pipeline_id": pipeline.id, "status": "failed"})

    assert answer["matched"] == 5
    listed(agent.api, 5, pipeline_id=pipeline.id, status="completed")
    assert sorted(payloads(out)) == list("01234")
    (untouched,) = agent.api.get("/runs", pipeline_id=other.id)["data"]
    assert agent.api.get(f"/runs/{untouched['iid']}")["retries"] == []


@pytest.mark.emqx
def test_runs_and_approvals_are_reached_from_any_node():
    with cluster(2) as (near, far), Agent(near) as here, Agent(far) as there:
        valve = there.publisher(approval={"within_ms": 600_000})
        pipeline = there.pipeline(call_tool(valve, CALL))
        pipeline.trigger("far")
        request = approval_for(here.api, valve.ref)
        iid = request["iid"]

        here.api.post(f"/approvals/{request['id']}", {"approve": False})
        assert ended(here.api, iid)["code"] == "approval_refused"
        assert here.api.post("/runs/retry", {"pipeline_id": pipeline.id})["matched"] == 1
        approval_for(here.api, valve.ref)
        assert here.api.request("POST", f"/runs/{iid}/retry").status_code == 409
        here.api.post(f"/runs/{iid}/cancel")
        rehearsal = here.api.post(f"{pipeline.path}/test", {"replay": iid})["iid"]

        assert ended(there.api, rehearsal)["event"] == "far"
        newer, older = here.api.get("/runs")["data"]
        assert (newer["iid"], older["iid"], older["status"]) == (rehearsal, iid, "cancelled")
        assert newer["node"] != older["node"]
        assert len(here.api.get(f"{pipeline.path}/versions")["data"]) == 1
