"""A long conversation is summarised. The scripted model refuses a call parted from its result."""

import pytest

from harness.model import Call, Reply, Usage, failure, says
from harness.steps import llm_loop

SUMMARY = "Earlier, pump 7 leaked."
FILLER = "the pump hums " * 300
OVERFLOW = failure(400, "prompt is too long", "context_length_exceeded")


def wants_a_summary(prompt):
    return "summar" in f"{prompt.instructions} {prompt.turns[-1].text}".lower()


def usage_of(prompt):
    return Usage(len(prompt.http.body) // 4, 5)


def summarising(answer):
    """A model that gives a summary when asked for one, and otherwise `answer(prompt)`."""
    return lambda prompt: says(SUMMARY) if wants_a_summary(prompt) else answer(prompt)


def turns_of(model):
    return [prompt for prompt in model.prompts.all if not wants_a_summary(prompt)]


def test_a_history_near_its_limit_is_replaced_by_a_summary(agent, any_model):
    any_model.always(summarising(lambda prompt: says("ok", usage=usage_of(prompt))))
    session = agent.session(any_model)

    for n in range(12):
        final = session.ask(f"report {n}: {FILLER}", persistent=True, max_total_tokens=5000)
        assert final["text"] == "ok"

    last = turns_of(any_model)[-1]
    assert SUMMARY in last.text
    assert "report 0:" not in last.text
    assert "report 11:" in last.turns[-1].text
    assert "Be brief." in last.instructions
    assert max(usage_of(prompt).input for prompt in turns_of(any_model)) < 6500
    assert "report 0:" in next(filter(wants_a_summary, any_model.prompts.all)).text
    assert SUMMARY not in "".join(frame.get("chunk", "") for frame in session.frames.all)


def test_a_short_history_is_left_alone(agent, model):
    model.always(summarising(lambda prompt: says("ok", usage=usage_of(prompt))))
    session = agent.session(model)

    for n in range(5):
        session.ask(f"report {n}", persistent=True)

    assert [len(prompt.turns) for prompt in model.prompts.all] == [1, 3, 5, 7, 9]


def test_compaction_in_mid_turn_keeps_the_latest_round_whole(agent, any_model, out):
    rounds = []

    def call_twice(prompt):
        if len(rounds) == 8:
            return says("done")
        rounds.append([Call(out.function, {"topic": t, "payload": FILLER}) for t in "ab"])
        return Reply(calls=rounds[-1], usage=usage_of(prompt))

    any_model.always(summarising(call_twice))

    context = agent.pipeline(llm_loop(any_model, out, max_total_tokens=6000)).run({})

    assert context["answer"] == "done"
    assert len(out.drained()) == 16
    prompts = turns_of(any_model)
    assert SUMMARY in prompts[-1].text
    for latest, prompt in zip(rounds, prompts[1:], strict=True):
        assert prompt.turns[-3].calls == latest


def test_the_limit_is_soft_for_one_input_that_exceeds_it(agent, model):
    model.always(summarising(lambda _: says("ok")))

    assert agent.session(model).ask(FILLER, max_total_tokens=100)["text"] == "ok"
    assert FILLER in turns_of(model)[-1].text


@pytest.fixture
def session(agent, any_model):
    """A session with some history."""
    any_model.always(says("ok"))
    session = agent.session(any_model)
    for n in range(3):
        session.ask(f"report {n}: {FILLER}", persistent=True)
    return session


def test_an_overflow_that_the_provider_reports_is_compacted_away(any_model, session):
    any_model.always(summarising(lambda p: says("fits") if SUMMARY in p.text else OVERFLOW))

    assert session.ask("the latest")["text"] == "fits"
    assert "the latest" in any_model.prompts.all[-1].turns[-1].text


def test_an_overflow_that_compaction_cannot_cure_is_an_error(any_model, session):
    any_model.always(summarising(lambda _: OVERFLOW))

    assert session.ask("the latest")["code"] == "context_overflow"
    assert len(any_model.prompts.all) < 10


def test_a_failed_compaction_does_not_erase_the_history(any_model, session):
    any_model.always(lambda prompt: failure(400) if wants_a_summary(prompt) else OVERFLOW)
    assert session.ask("the latest")["type"] == "error"

    any_model.always(says("ok"))

    assert session.ask("once more")["type"] == "final"
    assert "report 0:" in any_model.prompts.all[-1].text
