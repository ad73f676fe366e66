"""A model's mistakes go back to it, a bounded number of times, and never act on the world."""

import pytest

from harness.model import Call, Reply, calls, says, set_result
from harness.model.chat import DONE, chunk
from harness.model.server import raw_stream
from harness.steps import closed_object, llm_loop

LEVEL = closed_object(level={"type": "integer", "maximum": 10})
GOOD = {"topic": "a", "payload": {"level": 3}}
PING = {"name": "ping", "description": "Pings.", "parameters": {"type": "object"}}


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ('{"topic": "a", "payload": {"lev', "JSON"),
        ({"topic": "a", "payload": {"level": 99}}, "level"),
        ({"payload": {"level": 3}}, "topic"),
        ("", "topic"),
    ],
    ids=["broken", "out-of-range", "incomplete", "empty"],
)
def test_bad_arguments_go_back_to_the_model(agent, any_model, arguments, named):
    tool = agent.publisher(payload_schema=LEVEL)
    any_model.script(calls(tool.function, arguments), calls(tool.function, GOOD), says("done"))

    agent.pipeline(llm_loop(any_model, tool)).run({})

    assert named in any_model.prompts.all[1].results[0].text
    assert [message.json for message in tool.drained()] == [{"level": 3}]


def test_a_result_outside_its_schema_goes_back_to_the_model(agent, model):
    model.script(set_result({"level": 99}), set_result({"level": 9}))

    context = agent.pipeline(llm_loop(model, set_result_schema=LEVEL)).run({})

    assert context["answer"] == {"level": 9}
    assert "level" in model.prompts.all[1].results[0].text


def test_ending_without_the_result_goes_back_to_the_model(agent, any_model):
    any_model.script(says("It is nine."), set_result({"level": 9}))

    context = agent.pipeline(llm_loop(any_model, set_result_schema=LEVEL)).run({})

    assert context["answer"] == {"level": 9}
    assert "set_result" in any_model.prompts.all[1].turns[-1].text


@pytest.mark.parametrize(
    ("mistake", "code"),
    [
        (lambda tool: calls(tool.function, {"topic": 1}), "invalid_tool_call"),
        (lambda _: calls("no_such_tool", {}), "invalid_tool_call"),
        (lambda _: set_result({"level": 99}), "invalid_tool_call"),
        (lambda _: says("I would rather chat."), "missing_set_result"),
    ],
    ids=["arguments", "tool", "result", "no-result"],
)
def test_a_model_that_never_learns_fails_the_run(agent, model, out, mistake, code):
    model.always(lambda _: mistake(out))

    failed = agent.pipeline(llm_loop(model, out, set_result_schema=LEVEL)).fail({})

    assert failed["code"] == code
    assert "answer" not in failed["context"]
    assert 1 < len(model.prompts.all) < 10
    assert out.drained() == []


@pytest.mark.parametrize(
    "arguments", [{}, {"arguments": ""}, {"arguments": None}, {"arguments": "null"}], ids=str
)
def test_absent_empty_and_null_arguments_mean_an_empty_object(agent, model, arguments):
    call = {"index": 0, "id": "c1", "type": "function", "function": {"name": "ping"} | arguments}
    model.script(raw_stream(chunk({"tool_calls": [call]}, "tool_calls"), DONE))
    session = agent.session(model)

    session.request("ping it", tools=[PING])

    assert session.expect("tool_request")["args"] == {}


def test_a_sessions_caller_is_not_asked_to_run_a_bad_call(agent, model):
    tool = {"name": "set_level", "description": "Sets it.", "parameters": LEVEL}
    model.script(
        Reply(calls=[Call("set_level", {"level": 99}), Call("no_such_tool")]),
        calls("set_level", {"level": 9}),
    )
    session = agent.session(model)

    session.request("set it", tools=[tool])

    assert session.expect("tool_request")["args"] == {"level": 9}


@pytest.mark.parametrize(("fields", "limit"), [({}, 20), ({"max_iterations": 3}, 3)])
def test_an_endless_loop_fails_at_max_iterations(agent, model, out, fields, limit):
    model.always(lambda _: calls(out.function, GOOD))

    failed = agent.pipeline(llm_loop(model, out, **fields)).fail({})

    assert failed["code"] == "max_iterations"
    assert len(model.prompts.all) == limit


def test_an_answer_cut_by_the_output_limit_is_a_failure(agent, any_model):
    any_model.always(says("Open the val", at_limit=True))

    failed = agent.pipeline(llm_loop(any_model)).fail({})

    assert failed["code"] == "output_limit"
    assert "answer" not in failed["context"]


def test_a_call_cut_by_the_output_limit_is_not_made(agent, any_model, out):
    any_model.always(calls(out.function, GOOD, at_limit=True))

    assert agent.pipeline(llm_loop(any_model, out)).fail({})["code"] == "output_limit"
    assert out.drained() == []
