"""Retries and fallbacks."""

import itertools

import pytest

from harness.endpoint import Response
from harness.model import KINDS, Reply, calls, failure, says
from harness.model.conversation import sse
from harness.model.server import raw_stream
from harness.names import LOOPBACK, free_port
from harness.steps import llm_loop
from harness.wait import Gate

CALL = {"topic": "a", "payload": "once"}
SPENT = failure(429, "You exceeded your current quota", "insufficient_quota")
BRIEFLY_DOWN = failure(503, retry_after=0.01)


@pytest.mark.parametrize(
    "trouble",
    [
        *(pytest.param(failure(status), id=str(status)) for status in (408, 429, 500, 503, 529)),
        pytest.param(Response(502, b"<html>Bad Gateway</html>"), id="html"),
        pytest.param(Reply(), id="empty-reply"),
        pytest.param(raw_stream(), id="empty-stream"),
        pytest.param(raw_stream(sse({"error": {"code": 502, "message": "x"}})), id="late-error"),
    ],
)
def test_a_failure_that_can_pass_is_retried_with_the_same_request(agent, model, trouble):
    model.script(trouble, says("recovered"))

    assert agent.pipeline(llm_loop(model)).run({})["answer"] == "recovered"
    first, second = model.prompts.all
    assert first.body == second.body


@pytest.mark.parametrize(
    ("refusal", "code"),
    [
        (failure(400), "provider_rejected"),
        (failure(401), "provider_unauthorized"),
        (failure(403), "provider_unauthorized"),
        (SPENT, "provider_quota_spent"),
    ],
    ids=["400", "401", "403", "quota"],
)
def test_a_failure_that_cannot_pass_is_not_retried(agent, model, refusal, code):
    model.always(refusal)

    failed = agent.pipeline(llm_loop(model)).fail({})

    assert failed["code"] == code
    assert str(refusal.status) in failed["reason"]
    assert len(model.prompts.all) == 1


def test_retries_come_to_an_end(agent, model):
    model.always(failure(500, "the disk is on fire"))

    failed = agent.pipeline(llm_loop(model)).fail({})

    assert failed["code"] == "provider_unavailable"
    assert "the disk is on fire" in failed["reason"]
    assert 1 < len(model.prompts.all) < 10


def test_a_retry_comes_no_sooner_than_retry_after(agent, model):
    model.script(failure(429, retry_after=1.5), says("ok"))

    agent.pipeline(llm_loop(model)).run({})

    first, second = model.prompts.all
    assert second.http.time - first.http.time >= 1.5


def test_a_retry_after_beyond_the_steps_time_out_is_not_waited_for(agent, model):
    model.always(failure(429, retry_after=86_400))

    assert agent.pipeline(llm_loop(model)).fail({})["code"] == "provider_rate_limited"


def test_a_cut_stream_is_discarded_and_asked_again(agent, any_model):
    any_model.script(says("Open the val", cut=True), says("Open the valve."))
    session = agent.session(any_model)

    session.request("what now?")

    *chunks, final = session.until_end()
    assert [(chunk["chunk_type"], chunk.get("chunk") or None) for chunk in chunks] == [
        ("content", "Open the val"),
        ("discard", None),
        ("content", "Open the valve."),
    ]
    assert final["text"] == "Open the valve."
    assert "Open the val" not in any_model.prompts.all[1].text


def test_a_call_in_a_cut_stream_is_not_made(agent, any_model, out):
    any_model.script(calls(out.function, CALL, cut=True), says("On second thoughts, no."))

    agent.pipeline(llm_loop(any_model, out)).run({})

    assert out.drained() == []


@pytest.mark.parametrize(("first", "second"), list(itertools.permutations(KINDS, 2)))
def test_a_fallback_continues_the_conversation_and_repeats_no_call(agent, out, first, second):
    primary, spare = agent.model(first), agent.model(second)
    spare.name = "spare-model"
    called = calls(out.function, CALL, reasoning="Pondering")
    primary.script(called, failure(401))
    spare.script(says("finished elsewhere"))

    context = agent.pipeline(llm_loop(primary, out, fallbacks=[spare.choice])).run({"n": 1})

    assert context["answer"] == "finished elsewhere"
    assert len(out.drained()) == 1
    prompt = spare.prompts.next()
    assert prompt.body["model"] == "spare-model"
    assert [turn.role for turn in prompt.turns] == ["user", "assistant", "tool"]
    assert [(c.name, c.arguments) for c in prompt.turns[1].calls] == [(out.function, CALL)]
    assert b"sealed" not in prompt.http.body
    assert primary.key not in str(prompt.http)


def test_fallbacks_are_tried_in_order_after_any_provider_failure(agent, model):
    rejecting, spent, working = agent.model(), agent.model(), agent.model()
    model.always(BRIEFLY_DOWN)
    rejecting.always(failure(400))
    spent.always(SPENT)
    working.always(says("at last"))
    absent = {"provider_name": "absent", "model": "m"}
    fallbacks = [absent, rejecting.choice, spent.choice, working.choice]

    assert agent.session(model).ask("hello", fallbacks=fallbacks)["text"] == "at last"
    asked = [tried.prompts.next().http.time for tried in (model, rejecting, spent, working)]
    assert asked == sorted(asked)


def test_a_provider_that_cannot_be_reached_is_left_for_its_fallback(agent, model):
    closed = agent.broker.add_provider("openai", f"http://{LOOPBACK}:{free_port()}/v1", "key")
    model.script(says("reached"))

    step = llm_loop(model, provider_name=closed, fallbacks=[model.choice])

    assert agent.pipeline(step).run({})["answer"] == "reached"


def test_the_run_fails_when_every_fallback_has(agent, model):
    spare = agent.model()
    model.always(failure(401))
    spare.always(failure(401))

    failed = agent.pipeline(llm_loop(model, fallbacks=[spare.choice])).fail({})

    assert failed["code"] == "provider_unauthorized"
    assert len(spare.prompts.all) == 1


def test_a_provider_that_keeps_failing_is_skipped(agent, model):
    spare = agent.model()
    model.always(BRIEFLY_DOWN)
    spare.always(says("ok"))
    pipeline = agent.pipeline(llm_loop(model, fallbacks=[spare.choice]))

    def tries_of_the_primary():
        before = len(model.prompts.all)
        pipeline.run({})
        return len(model.prompts.all) - before

    tries = [tries_of_the_primary() for _ in range(12)]

    assert tries[0] > 0
    assert 0 in tries


def test_a_silent_provider_leaves_time_for_its_fallback(agent, model):
    spare = agent.model()
    model.always(says(Gate()))
    spare.always(says("Here."))
    pipeline = agent.pipeline(llm_loop(model, fallbacks=[spare.choice], timeout_ms=8000))

    assert pipeline.run({})["answer"] == "Here."
