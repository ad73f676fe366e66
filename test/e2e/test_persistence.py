"""Persistent sessions, over `$sess`, REST and pipelines."""

import pytest

from harness.endpoint import Response
from harness.model import Usage, calls, failure, says, set_result
from harness.names import unique
from harness.steps import call_tool, closed_object, llm_loop
from harness.wait import Gate, eventually


@pytest.fixture(autouse=True)
def counting_model(model):
    """Answers with how many inputs its conversation holds."""
    model.always(lambda prompt: says(str(sum(turn.role == "user" for turn in prompt.turns))))


@pytest.fixture
def session(agent, model):
    """A persistent session after one turn."""
    session = agent.session(model)
    model.script(says("Noted.", usage=Usage(10, 5)))
    session.ask("my name is Ada", persistent=True)
    return session


def test_a_later_request_needs_only_its_input_and_continues_the_conversation(model, session):
    model.script(says("Ada.", usage=Usage(30, 2)))

    session.send({"type": "request", "input": "who am I?"})

    counts = {"iterations": 2, "tokens_in": 40, "tokens_out": 7}
    assert session.expect("final")["usage"].items() >= counts.items()
    first, second = model.prompts.all
    assert second.instructions == first.instructions
    assert second.turns[:1] == first.turns
    assert [turn.role for turn in second.turns] == ["user", "assistant", "user"]
    assert second.turns[1].text == "Noted."


def test_a_later_request_can_replace_the_instructions(model, session):
    session.send({"type": "request", "input": "again", "instructions": "Be wordy."})

    assert session.expect("final")["text"] == "2"
    assert "Be wordy." in model.prompts.all[1].instructions
    assert "Be brief." not in model.prompts.all[1].instructions


def test_an_event_starts_a_turn_in_an_idle_session(model, session):
    session.send({"type": "event", "event": {"door": "open"}})

    assert session.expect("final")["iid"] == "iid-1"
    assert model.prompts.all[1].turns[-1].json == {"door": "open"}


def test_an_error_does_not_erase_the_history(model, session):
    model.script(failure(400))

    assert session.ask("fails", persistent=True)["type"] == "error"
    assert session.ask("works", persistent=True)["type"] == "final"
    assert "my name is Ada" in model.prompts.all[-1].text


def test_a_call_that_was_never_answered_does_not_spoil_the_conversation(agent, model, session):
    agent.configure(sessions={"tool_timeout_ms": 100})
    model.script(calls("ping", {}))

    assert session.ask("ping", tools=[{"name": "ping", "description": "Pings."}])["type"] == "error"
    assert session.ask("never mind")["type"] == "final"
    assert "my name is Ada" in model.prompts.all[-1].text


def test_rest_lists_a_session_and_shows_its_history_and_usage(agent, session):
    shown = agent.api.get(session.path)

    assert session.sid in [row["sid"] for row in agent.api.get("/sessions")["data"]]
    assert (shown["usage"]["tokens_in"], shown["usage"]["tokens_out"]) == (10, 5)
    question, answer = shown["history"]
    assert "my name is Ada" in str(question)
    assert "Noted." in str(answer)


@pytest.mark.parametrize("ending", ["delete", "stop", "last request"])
def test_an_ended_session_forgets_its_history(agent, session, ending):
    match ending:
        case "delete":
            assert agent.api.request("DELETE", session.path).status_code == 204
        case "stop":
            session.send({"type": "stop"})
        case "last request":
            assert session.ask("goodbye", persistent=False)["text"] == "2"

    eventually(lambda: agent.api.status(session.path) == 404, "the session to end")
    assert agent.api.request("DELETE", session.path).status_code == 404
    assert session.ask("hello", persistent=True)["text"] == "1"


def test_an_idle_session_expires(agent, model):
    agent.configure(sessions={"idle_timeout_ms": 300})
    session = agent.session(model)
    session.ask("hello", persistent=True)

    eventually(lambda: agent.api.status(session.path) == 404, "the session to expire")

    assert session.ask("hello again", persistent=True)["text"] == "1"


def test_a_finished_turn_survives_a_kill(agent, model, session):
    agent.restart(kill=True)

    session.send({"type": "request", "input": "who am I?"})

    assert session.expect("final")["usage"]["iterations"] == 2
    assert "my name is Ada" in model.prompts.all[-1].text


def test_a_kill_does_not_put_an_older_turn_over_the_latest(agent, model, session):
    # A saved definition takes the storage's log, with the first turn, to the disk.
    agent.publisher()
    session.ask("I live in Ghent")
    agent.restart(kill=True)

    session.ask("where do I live?")

    assert "I live in Ghent" in model.prompts.all[-1].text


def test_a_persistent_step_keeps_one_conversation_for_each_topic(agent, model):
    pipeline = agent.pipeline(llm_loop(model, persistent=True))

    answers = [pipeline.run({}, topic=f"$evt/{pipeline.id}/{name}")["answer"] for name in "aabab"]

    assert answers == [1, 2, 1, 3, 2]


def test_a_persistent_step_continues_after_set_result(agent, any_model):
    any_model.script(set_result({"n": 1}), set_result({"n": 2}))
    step = llm_loop(any_model, persistent=True, set_result_schema=closed_object(n="integer"))
    pipeline = agent.pipeline(step)

    assert [pipeline.run(event)["answer"] for event in ("early", "late")] == [{"n": 1}, {"n": 2}]
    assert "early" in any_model.prompts.all[1].text


@pytest.mark.parametrize(("grouped", "expected"), [(False, [1, 1, 1]), (True, [1, 2, 3])])
def test_steps_share_a_conversation_only_through_a_session_group(agent, model, grouped, expected):
    fields = {"persistent": True, "key_expression": "'one key'"}
    if grouped:
        fields["session_group"] = unique("group")
    second_step = llm_loop(model, id="again", result_path="$.again", **fields)

    one = agent.pipeline(llm_loop(model, **fields), second_step).run({})
    other = agent.pipeline(llm_loop(model, **fields)).run({})

    assert [one["answer"], one["again"], other["answer"]] == expected


def test_runs_with_one_key_take_turns(agent, model):
    pipeline = agent.pipeline(llm_loop(model, persistent=True))

    for n in range(10):
        pipeline.trigger(n)

    assert sorted(pipeline.completed()["answer"] for _ in range(10)) == [*range(1, 11)]


def test_one_run_at_a_time_keeps_turns_in_the_order_of_their_events(agent, model):
    pipeline = agent.pipeline(llm_loop(model, persistent=True), flow={"concurrency": 1})

    for n in range(1, 11):
        pipeline.trigger(n)

    contexts = [pipeline.completed() for _ in range(10)]
    assert sorted((c["event"], c["answer"]) for c in contexts) == [(n, n) for n in range(1, 11)]


@pytest.mark.parametrize("qos", [0, 1])
def test_events_reach_their_conversation_in_order_if_nothing_slow_comes_first(agent, model, qos):
    skip = {"id": "skip", "type": "break", "when": "event.n == 0"}
    pipeline = agent.pipeline(skip, llm_loop(model, persistent=True, input={"n": "$.event.n"}))

    # The later a large event is, the sooner it is read.
    for n in range(1, 11):
        pipeline.trigger({"n": n, "log": [0] * (11 - n) * 5000}, qos=qos)
        pipeline.trigger({"n": 0}, qos=qos)

    contexts = [pipeline.completed() for _ in range(20)]
    turns = sorted((it["event"]["n"], it["answer"]) for it in contexts if "answer" in it)
    assert turns == [(n, n) for n in range(1, 11)]


def test_a_slow_step_before_the_conversation_holds_up_no_other_run(agent, model):
    endpoint = agent.endpoint()
    endpoint.always(Response.json({}, gate=Gate()))
    look_up = call_tool(agent.tool("http", method="get", url=endpoint.url), {}, when="event == 1")
    pipeline = agent.pipeline(look_up, llm_loop(model, persistent=True))

    pipeline.trigger(1)

    assert pipeline.run(2)["event"] == 2


def test_a_run_that_gives_up_frees_its_session(agent, model):
    model.script(says(Gate()))
    step = llm_loop(model, persistent=True)
    pipeline = agent.pipeline(step | {"timeout_ms": 2000})
    assert pipeline.fail("stalls")["code"] == "timeout"
    model.prompts.next()

    agent.api.put(pipeline.path, pipeline.definition | {"steps": [step]})
    assert pipeline.run("works")["answer"] >= 1


@pytest.mark.parametrize(
    ("expression", "differing"),
    [
        ("message.topic", "level"),
        ("nth(3, tokens(message.topic, '/'))", "level"),
        ("message.from", "client"),
        ("clientid", "client"),
        ("concat([pipeline.id, step.id, message.headers.username])", "client"),
        ("event.device.serial", "serial"),
        ("json_value(message.payload, 'device.serial')", "serial"),
        ("coalesce(event.absent, lower(event.device.serial))", "serial"),
    ],
)
def test_the_key_expression_chooses_the_conversation(agent, model, expression, differing):
    pipeline = agent.pipeline(llm_loop(model, persistent=True, key_expression=expression))
    clients = {name: agent.device(username=name) for name in "ab"}

    def answer(level, client, serial):
        topic = f"$evt/{pipeline.id}/{level}"
        return pipeline.run({"device": {"serial": serial}}, topic=topic, by=clients[client])

    first = {"level": "a", "client": "a", "serial": "a"}
    other_key = first | {differing: "b"}
    same_key = dict.fromkeys(first, "b") | {differing: "a"}
    assert [answer(**sent)["answer"] for sent in (first, other_key, same_key)] == [1, 1, 2]


def test_a_key_that_cannot_be_computed_fails_the_run(agent, model):
    pipeline = agent.pipeline(llm_loop(model, persistent=True, key_expression="event.serial"))

    failed = pipeline.fail({})

    assert failed["code"] == "invalid_key"
    assert "event.serial" in failed["reason"]
    assert model.prompts.all == []
