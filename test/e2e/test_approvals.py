"""Calls that wait for a person."""

import time

import pytest

from harness.examples import example_setup
from harness.handles import Pipeline
from harness.model import calls, says
from harness.mqtt import RefusedError
from harness.runs import approval_for, approvals_for, ended, listed, step_of
from harness.steps import call_tool, llm_loop, publish
from harness.wait import Gate

DAY = 86_400_000
CLOSE = {"topic": "7", "payload": "close"}


@pytest.fixture
def valve(agent):
    return agent.publisher(approval={"within_ms": DAY})


def decide(agent, request, *, approve=True, **fields):
    return agent.api.post(f"/approvals/{request['id']}", {"approve": approve} | fields)


def test_a_step_waits_until_it_is_approved_once(agent, valve):
    announcements = agent.client.subscribe_json("$pipe/approvals/+")
    mirrored = agent.client.subscribe_json(f"{valve.topic}/request/+")
    pipeline = agent.pipeline(call_tool(valve, CLOSE, id="close"))
    pipeline.trigger({})

    request = approval_for(agent.api, valve.ref)
    assert (request["args"], request["pipeline_id"]) == (CLOSE, pipeline.id)
    assert announcements.next() == request | {"type": "approval_requested"}
    listed(agent.api, 1, pipeline_id=pipeline.id, status="waiting")
    assert valve.drained() == []
    decision = decide(agent, request, note="go ahead")

    pipeline.completed()
    assert (len(valve.drained()), len(mirrored.all), len(announcements.all)) == (1, 1, 1)
    again = agent.api.request("POST", f"/approvals/{request['id']}", {"approve": False})
    assert (again.status_code, approvals_for(agent.api, valve.ref)) == (409, [])
    (kept,) = step_of(agent.api.get(f"/runs/{request['iid']}"), "close")["approvals"]
    assert (kept["status"], kept["note"]) == ("approved", "go ahead")
    assert kept["decided_by"] == decision["decided_by"] != ""


def test_the_list_masks_a_secret_that_the_call_still_gets(agent, valve):
    args = {"topic": "7", "payload": {"password": "open sesame"}}
    agent.pipeline(call_tool(valve, args)).trigger({})

    request = approval_for(agent.api, valve.ref)
    assert request["args"] == {"topic": "7", "payload": {"password": "******"}}
    decide(agent, request)

    assert valve.messages.next().json == args["payload"]


def test_a_device_cannot_read_the_requests(agent):
    with pytest.raises(RefusedError):
        agent.device().subscribe("$pipe/approvals/+")


def test_a_model_is_told_of_a_refusal(agent, model, valve):
    model.script(calls(valve.function, CLOSE), says("left it open"))
    pipeline = agent.pipeline(llm_loop(model, valve))
    pipeline.trigger({})

    decide(agent, approval_for(agent.api, valve.ref), approve=False, note="it is being flushed")

    assert pipeline.completed()["answer"] == "left it open"
    (told,) = model.prompts.all[1].results
    assert told.json["code"] == "approval_refused"
    assert "it is being flushed" in told.json["reason"]
    assert valve.drained() == []


@pytest.mark.parametrize("within_ms", [100, 1500])
def test_silence_is_a_refusal_that_only_a_person_retries(agent, within_ms):
    valve = agent.publisher(approval={"within_ms": within_ms})
    pipeline = agent.pipeline(call_tool(valve, CLOSE, retry={"attempts": 3, "backoff_ms": 1}))

    failed = pipeline.fail({})

    (request,) = agent.api.get(f"/runs/{failed['iid']}")["steps"][0]["approvals"]
    assert (failed["code"], request["status"]) == ("approval_expired", "expired")
    late = agent.api.request("POST", f"/approvals/{request['id']}", {"approve": True})
    assert (late.status_code, valve.drained()) == (409, [])
    agent.api.put(valve.path, valve.definition | {"approval": {"within_ms": DAY}})
    agent.api.post(f"/runs/{failed['iid']}/retry")
    decide(agent, approval_for(agent.api, valve.ref))
    pipeline.completed()


@pytest.mark.parametrize("persistent", [False, True])
def test_a_request_survives_a_kill(agent, model, valve, out, persistent):
    model.script(calls(valve.function, CLOSE), says("closed it"))
    pipeline = agent.pipeline(publish(out, "before"), llm_loop(model, valve, persistent=persistent))
    pipeline.trigger({})
    request = approval_for(agent.api, valve.ref)

    agent.restart(kill=True)

    assert approval_for(agent.api, valve.ref) == request
    decide(agent, request)
    assert pipeline.completed()["answer"] == "closed it"
    assert (len(out.drained()), len(valve.drained()), len(model.prompts.all)) == (1, 1, 2)


def test_a_conversation_goes_on_while_one_of_its_calls_waits(agent, model, valve):
    model.script(calls(valve.function, CLOSE), says("noted"), says("closed it"))
    pipeline = agent.pipeline(llm_loop(model, valve, persistent=True))
    pipeline.trigger("leak")
    request = approval_for(agent.api, valve.ref)
    assert pipeline.run("rain")["answer"] == "noted"

    decide(agent, request)

    assert pipeline.completed()["answer"] == "closed it"
    roles = [turn.role for turn in model.prompts.all[-1].turns]
    assert roles == ["user", "assistant", "user", "assistant", "tool"]


def test_a_cap_call_waits_too_and_is_answered_after_a_kill(agent, valve):
    responses = agent.client.subscribe_json(f"{valve.topic}/response/r1")
    agent.client.publish(f"{valve.topic}/request/r1", {"args": CLOSE, "trace_id": "t"})
    request = approval_for(agent.api, valve.ref)
    assert (request["caller"]["type"], request["pipeline_id"]) == ("cap", None)

    agent.restart(kill=True)
    decide(agent, request)

    response = responses.next()
    assert (response["status"], response["trace_id"]) == ("ok", "t")
    assert (len(valve.drained()), len(responses.all)) == (1, 1)
    assert listed(agent.api, 1, tool=valve.ref)[0]["status"] == "completed"


def test_a_rest_call_can_be_polled_after_a_kill(agent, valve):
    started = agent.api.post(f"{valve.path}/invoke", {"args": CLOSE})
    request = approval_for(agent.api, valve.ref)
    assert (started["status"], request["caller"]["type"]) == ("running", "rest")

    agent.restart(kill=True)
    decide(agent, request)

    ended(agent.api, started["id"])
    assert agent.api.get(f"/invocations/{started['id']}")["result"]["published"] is True
    assert len(valve.drained()) == 1


def test_waiting_holds_no_slot(agent, valve):
    agent.configure(limits={"max_runs_per_pipeline": 1})
    pipeline = agent.pipeline(call_tool(valve, CLOSE, when="event == 'leak'"))
    pipeline.trigger("leak")
    approval_for(agent.api, valve.ref)

    assert pipeline.run("dry")["event"] == "dry"


@pytest.mark.parametrize("stays_in_memory", [False, True])
def test_waiting_does_not_run_down_the_time_out(agent, model, valve, stays_in_memory):
    busy, gate = agent.model(), Gate()
    busy.script(says(gate, "done"))
    model.script(calls(valve.function, CLOSE), says("closed it"))
    branches = [[llm_loop(model, valve, timeout_ms=3000)]]
    if stays_in_memory:
        branches.append([llm_loop(busy, id="other", result_path="")])
    pipeline = agent.pipeline({"id": "both", "type": "parallel", "branches": branches})
    pipeline.trigger({})
    request = approval_for(agent.api, valve.ref)

    time.sleep(3.5)
    decide(agent, request)
    gate.open()

    assert pipeline.completed()["answer"] == "closed it"
    assert (len(valve.drained()), len(model.prompts.all)) == (1, 2)


def test_a_condition_spares_only_calls_for_which_it_is_false(agent):
    valve = agent.publisher(approval={"within_ms": 1, "when": "args.payload.litres > 100"})

    payloads = [{"litres": 5}, {"litres": 500}, {"litres": "many"}, {}]
    codes = [valve.call({"topic": "7", "payload": payload}).get("code") for payload in payloads]

    assert codes == [None, *["approval_expired"] * 3]


def test_a_cancel_withdraws_the_request(agent, valve):
    agent.pipeline(call_tool(valve, CLOSE)).trigger({})
    request = approval_for(agent.api, valve.ref)

    agent.api.post(f"/runs/{request['iid']}/cancel")

    assert ended(agent.api, request["iid"])["steps"][0]["approvals"][0]["status"] == "withdrawn"
    late = agent.api.request("POST", f"/approvals/{request['id']}", {"approve": True})
    assert (late.status_code, approvals_for(agent.api, valve.ref)) == (409, [])


def test_a_refusal_holds_though_the_tool_needs_no_approval_any_more(agent, valve):
    pipeline = agent.pipeline(call_tool(valve, CLOSE))
    pipeline.trigger({})
    request = approval_for(agent.api, valve.ref)
    agent.api.put(valve.path, valve.definition | {"approval": None})

    decide(agent, request, approve=False)

    assert (pipeline.failed()["code"], valve.drained()) == ("approval_refused", [])


@pytest.mark.parametrize("approval", [{}, {"within_ms": 0}, {"within_ms": 1, "when": "args >"}])
def test_a_bad_policy_is_named(agent, valve, approval):
    answer = agent.api.request("PUT", valve.path, valve.definition | {"approval": approval})

    assert answer.status_code == 400
    assert answer.json()["field"].startswith("approval")


def test_the_valve_example(agent):
    example = example_setup("valve")
    agent.api.post("/import", example)
    pipeline = Pipeline(agent.client, example["pipelines"][0])
    commands = agent.client.subscribe_json("plant/valves/7")
    leak = {"topic": "$evt/plant/7/leak", "event": {"litres_per_minute": 40}}

    rehearsal = ended(agent.api, agent.api.post(f"{pipeline.path}/test", leak)["iid"])
    assert rehearsal["context"]["valve"]["result"]["needs_approval"] is True
    pipeline.trigger(leak["event"], topic=leak["topic"], by=agent.device())
    decide(agent, approval_for(agent.api, "message__publish@valve"))

    assert commands.next() == {"position": "closed", "why": "It loses 40 litres a minute"}
