"""The `llm_loop` step."""

import pytest

from harness.model import Call, Reply, Usage, calls, says, set_result
from harness.names import unique
from harness.steps import closed_object, llm_loop, publish
from harness.wait import Gate

VERDICT = closed_object(leak="boolean")


def test_a_devices_event_makes_a_model_call_a_tool(agent, any_model):
    valve = agent.publisher(desc="Moves a valve", payload_schema={"enum": ["open", "close"]})
    any_model.script(
        calls(valve.function, {"topic": "p7", "payload": "close"}), set_result({"leak": True})
    )
    pipeline = agent.pipeline(llm_loop(any_model, valve, set_result_schema=VERDICT))

    context = pipeline.run({"pump": "p7"}, by=agent.device())

    assert context["answer"] == {"leak": True}
    assert [(m.topic, m.payload) for m in valve.drained()] == [(f"{valve.prefix}p7", b"close")]
    first, second = any_model.prompts.all
    assert "Judge the reading." in first.instructions
    assert [turn.json for turn in first.turns] == [{"event": {"pump": "p7"}}]
    assert set(first.tools) == {valve.function, "set_result"}
    assert first.tools["set_result"]["parameters"] == VERDICT
    offered = first.tools[valve.function]
    assert "Moves a valve" in offered["description"]
    assert offered["parameters"]["properties"]["payload"]["enum"] == ["open", "close"]
    assert f"{valve.prefix}p7" in second.results[0].text


@pytest.mark.parametrize(
    ("chunks", "stored"),
    [(["No ", "leak ", "found."], "No leak found."), (['{"leak"', ": false}"], {"leak": False})],
)
def test_without_a_schema_the_final_answer_is_stored(agent, model, chunks, stored):
    model.script(says(*chunks))

    assert agent.pipeline(llm_loop(model)).run({})["answer"] == stored
    assert model.prompts.next().tools == {}


def test_parallel_calls_are_all_made_and_each_gets_its_own_result(agent, any_model, out):
    made = [Call(out.function, {"topic": f"t{n}", "payload": n}) for n in range(3)]
    any_model.script(Reply(["On it."], made), says("done"))

    agent.pipeline(llm_loop(any_model, out)).run({})

    assert sorted(message.json for message in out.drained()) == [0, 1, 2]
    prompt = any_model.prompts.all[1]
    assert (prompt.turns[1].text, prompt.turns[1].calls) == ("On it.", made)
    results = {turn.call_id: turn.text for turn in prompt.results}
    for n, call in enumerate(made):
        assert f"{out.prefix}t{n}" in results[call.id]


def test_a_call_made_beside_set_result_is_not_lost(agent, model, out):
    alert = Call(out.function, {"topic": "a", "payload": "alert"})
    model.script(Reply(calls=[Call("set_result", {"leak": True}), alert]))

    context = agent.pipeline(llm_loop(model, out, set_result_schema=VERDICT)).run({})

    assert context["answer"] == {"leak": True}
    assert [message.payload for message in out.drained()] == [b"alert"]


def test_a_model_can_call_only_the_tools_of_its_step(agent, model, out):
    unlisted = agent.publisher()
    model.script(calls(unlisted.function, {"topic": "a", "payload": 1}), says("sorry"))

    agent.pipeline(llm_loop(model, out), publish(unlisted, "by the step")).run({})

    assert list(model.prompts.next().tools) == [out.function]
    assert unlisted.function in model.prompts.next().results[0].text
    assert [message.payload for message in unlisted.drained()] == [b"by the step"]


def test_tools_whose_function_names_collide_stay_apart(agent, model):
    stem = unique("valve")
    tools = [agent.publisher(id=f"{stem}{mark}a", desc=f"Marked {mark}") for mark in "._"]

    def call_the_first(prompt):
        [name] = [name for name, tool in prompt.tools.items() if "Marked ." in tool["description"]]
        return calls(name, {"topic": "a", "payload": 1})

    model.script(call_the_first, says("done"))

    agent.pipeline(llm_loop(model, *tools)).run({})

    assert len(model.prompts.next().tools) == 2
    assert [len(tool.drained()) for tool in tools] == [1, 0]


def test_a_models_numbers_pass_through_exactly(agent, any_model, out):
    serial = 89014103211118510720
    any_model.script(calls(out.function, {"topic": "a", "payload": [serial]}), says("done"))

    agent.pipeline(llm_loop(any_model, out)).run({"serial": serial})

    assert any_model.prompts.next().turns[0].json == {"event": {"serial": serial}}
    assert out.messages.next().json == [serial]


def test_later_steps_can_read_a_steps_usage(agent, model, out):
    model.script(
        calls(out.function, {"topic": "a", "payload": 1}, usage=Usage(100, 20)),
        says("done", usage=Usage(130, 7)),
    )

    agent.pipeline(llm_loop(model, out), publish(out, "$.usage.ask")).run({})

    expected = {"iterations": 2, "tool_calls": 1, "tokens_in": 230, "tokens_out": 27}
    assert out.drained()[-1].json.items() >= expected.items()


def test_an_unknown_provider_fails_the_run_by_name(agent, model):
    failed = agent.pipeline(llm_loop(model, provider_name="absent")).fail({})

    assert (failed["code"], failed["step"]) == ("provider_not_found", "ask")
    assert "absent" in failed["reason"]


def test_a_silent_model_fails_the_step_at_its_time_out(agent, model):
    model.always(says(Gate()))

    failed = agent.pipeline(llm_loop(model, timeout_ms=300)).fail({})

    assert (failed["code"], failed["step"]) == ("timeout", "ask")


def test_runs_do_not_wait_for_each_other_or_share_a_conversation(agent, model):
    all_asked = Gate()
    model.always(lambda prompt: says(all_asked, prompt.text))
    pipeline = agent.pipeline(llm_loop(model))

    for n in range(20):
        pipeline.trigger(n)
    model.prompts.take(20)
    all_asked.open()

    contexts = [pipeline.completed() for _ in range(20)]
    assert sorted(context["event"] for context in contexts) == list(range(20))
    assert all(context["answer"] == {"event": context["event"]} for context in contexts)
