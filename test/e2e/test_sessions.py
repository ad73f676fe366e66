"""Frames on `$sess`."""

import pytest

from harness.model import Call, Reply, Usage, calls, failure, says
from harness.steps import closed_object
from harness.wait import Gate, eventually

READ = {"name": "read", "description": "Reads.", "parameters": closed_object(sensor="string")}


@pytest.fixture
def session(agent, model):
    return agent.session(model)


def test_a_request_streams_chunks_and_ends_in_final(agent, any_model):
    first_seen = Gate()
    any_model.script(says("All ", first_seen, "is ", "well.", usage=Usage(12, 3)))
    session = agent.session(any_model)

    session.request({"temperature": 20})
    first = session.frames.next()
    first_seen.open()
    *chunks, final = first, *session.until_end()

    assert {(c["type"], c["chunk_type"]) for c in chunks} == {("intermediate", "content")}
    assert "".join(chunk["chunk"] for chunk in chunks) == "All is well."
    assert final["type"] == "final"
    assert (final["result"], final["text"]) == ({"summary": "All is well."}, "All is well.")
    assert final["finish_reason"] == "stop"
    counts = {"iterations": 1, "tool_calls": 0, "tokens_in": 12, "tokens_out": 3}
    assert final["usage"].items() >= (counts | {"total_tokens": 15}).items()
    for frame in (*chunks, final):
        assert (frame["sid"], frame["iid"], frame["trace_id"]) == (session.sid, "iid-1", "trace-1")
        assert frame["usage"].keys() == final["usage"].keys()
    prompt = any_model.prompts.next()
    assert "Be brief." in prompt.instructions
    assert prompt.turns[0].json == {"temperature": 20}


def test_an_answer_in_json_is_the_result(model, session):
    model.script(says('{"ok":', " true}"))

    final = session.ask("well?")

    assert (final["result"], final["text"]) == ({"ok": True}, '{"ok": true}')


def test_instructions_may_be_a_list_of_lines(model, session):
    model.script(says("ok"))

    session.ask("well?", instructions=["Be brief.", "Be kind."])

    assert "Be brief.\nBe kind." in model.prompts.next().instructions


def test_reasoning_stays_inside(agent, any_model):
    any_model.script(says("Yes.", reasoning="Pondering privately"))
    session = agent.session(any_model)

    assert session.ask("well?")["text"] == "Yes."
    assert "Pondering" not in str(session.frames.all)


def test_tool_results_are_matched_to_their_calls(model, session):
    made = [Call("read", {"sensor": "a"}), Call("read", {"sensor": "b"})]
    model.script(Reply(calls=made, usage=Usage(10, 5)), says("done", usage=Usage(30, 2)))

    session.request("compare them", tools=[READ])
    requests = [session.expect("tool_request") for _ in made]
    for request in reversed(requests):
        session.answer(request, f"value of {request['args']['sensor']}")

    counts = {"iterations": 2, "tool_calls": 2, "tokens_in": 40, "tokens_out": 7}
    assert session.expect("final")["usage"].items() >= counts.items()
    assert [(r["tool"], r["args"]) for r in requests] == [(c.name, c.arguments) for c in made]
    results = {turn.call_id: turn.text for turn in model.prompts.all[1].results}
    assert "value of a" in results[made[0].id]
    assert "value of b" in results[made[1].id]


def test_a_result_for_an_unknown_call_does_not_reach_the_model(model, session):
    model.script(calls("read", {"sensor": "a"}), says("done"))
    session.request("read it", tools=[READ])
    request = session.expect("tool_request")

    session.answer({"call_id": "never-asked"}, "forged")
    session.answer(request, "genuine")

    session.frames.until(lambda frame: frame["type"] == "final")
    assert "genuine" in model.prompts.all[1].text
    assert "forged" not in model.prompts.all[1].text


def test_a_wait_for_a_tool_result_times_out(agent, model, session):
    agent.configure(sessions={"tool_timeout_ms": 200})
    model.script(calls("read", {"sensor": "a"}))

    session.request("read it", tools=[READ])

    session.expect("tool_request")
    assert session.expect("error")["code"] == "timeout"


def test_an_event_during_a_turn_joins_the_next_model_call(model, session):
    model.script(calls("read", {"sensor": "a"}), says("done"))
    session.request("read it", tools=[READ])
    request = session.expect("tool_request")

    session.send({"type": "event", "event": {"door": "open"}})
    session.answer(request, 20)

    session.expect("final")
    turns = model.prompts.all[1].turns
    assert [turn.role for turn in turns] == ["user", "assistant", "tool", "user"]
    assert turns[-1].json == {"door": "open"}


@pytest.mark.parametrize(("kind", "field"), [("event", "event"), ("request", "input")])
def test_what_waits_for_a_busy_session_is_bounded_in_bytes(agent, model, session, kind, field):
    agent.configure(limits={"max_waiting_bytes": 200_000})
    thinking = Gate()
    model.always(lambda _: says(thinking, "done"))
    session.request("think")
    model.prompts.next()

    for _ in range(6):
        session.send({"type": kind, field: "x" * 50_000})

    assert session.expect("error")["code"] == "overloaded"
    thinking.open()


@pytest.mark.parametrize("persistent", [True, False])
def test_requests_to_a_busy_session_are_each_answered_in_order(model, session, persistent):
    all_sent = Gate()
    model.always(lambda prompt: says(all_sent, prompt.turns[-1].text))

    for n in range(5):
        session.request({"n": n}, iid=f"iid-{n}", persistent=persistent)
    model.prompts.next()
    all_sent.open()

    finals = [session.expect("final") for _ in range(5)]
    assert [(f["iid"], f["result"]) for f in finals] == [(f"iid-{n}", {"n": n}) for n in range(5)]
    assert len(model.prompts.all) == 5


def test_a_request_past_the_queues_bound_is_refused(agent, model, session):
    agent.configure(sessions={"max_queued": 2})
    thinking = Gate()
    model.always(says(thinking, "ok"))
    session.request("running", iid="running", persistent=True)
    model.prompts.next()

    for iid in ("first", "second", "one too many"):
        session.request(iid, iid=iid, persistent=True)

    refusal = session.expect("error")
    assert (refusal["iid"], refusal["code"]) == ("one too many", "queue_full")
    thinking.open()
    assert [session.expect("final")["iid"] for _ in range(3)] == ["running", "first", "second"]


def test_stop_ends_the_running_and_the_queued_requests(agent, model, session):
    model.always(says(Gate()))
    for iid in ("running", "queued"):
        session.request(iid, iid=iid, persistent=True)
    model.prompts.next()

    session.send({"type": "stop"})

    errors = [session.expect("error") for _ in range(2)]
    assert {(e["iid"], e["code"]) for e in errors} == {
        ("running", "stopped"),
        ("queued", "stopped"),
    }
    eventually(lambda: agent.api.status(session.path) == 404, "the session to end")


def test_a_session_that_is_not_persistent_ends_with_its_turn(agent, model, session):
    model.always(says("ok"))

    session.ask("first")
    eventually(lambda: agent.api.status(session.path) == 404, "the session to end")
    session.ask("second")

    assert len(model.prompts.all[1].turns) == 1


@pytest.mark.parametrize("field", ["input", "provider_name", "model"])
def test_a_first_request_without_a_field_gets_an_error_that_names_it(session, field):
    frame = session.first_request("hello")
    del frame[field]

    session.send(frame)

    error = session.expect("error")
    assert field in error["reason"]
    assert (error["sid"], error["iid"], error["trace_id"]) == (session.sid, "iid-1", "trace-1")


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"type": "dance"}, "type"),
        ({"tools": "all"}, "tools"),
        ({"tools": [{"description": "Nameless."}]}, "name"),
        ({"tools": [READ | {"parameters": {"type": "text"}}]}, "parameters"),
        ({"persistent": "maybe"}, "persistent"),
        ({"temperature": "warm"}, "temperature"),
        ({"fallbacks": [{"model": "m"}]}, "provider_name"),
    ],
)
def test_a_malformed_frame_gets_an_error_that_names_the_field(model, session, change, named):
    error = session.ask("hello", **change)

    assert (error["type"], error["code"]) == ("error", "invalid_frame")
    assert named in error["reason"]
    assert model.prompts.all == []


@pytest.mark.parametrize("payload", [b"", b"not json", b"[]", b"{}"])
def test_a_payload_that_is_no_frame_gets_an_error(session, payload):
    session.send(payload)

    assert session.expect("error")["sid"] == session.sid


def test_a_failed_request_ends_in_exactly_one_error(model, session):
    model.script(failure(401, "Incorrect API key"), says("ok"))

    error = session.ask("first", iid="first")
    session.ask("second", iid="second")

    assert (error["type"], error["code"]) == ("error", "provider_unauthorized")
    assert "usage" in error
    assert [frame for frame in session.frames.all if frame["iid"] == "first"] == [error]
