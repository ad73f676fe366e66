"""Provider limits, budgets and usage."""

from datetime import UTC, datetime

import pytest

from harness.model import Usage, calls, says
from harness.steps import llm_loop
from harness.wait import Gate, eventually

BUDGET = {"tokens": 10_000, "period_ms": 365 * 86_400_000}
COSTLY = Usage(input=11_000, output=100)
LONG_TEXT = "the pump hums " * 900


def start_runs(pipeline, events):
    for event in events:
        pipeline.trigger(event)
        assert pipeline.events.next()["type"] == "pipeline_started"


def usage_rows(agent, pipeline):
    return [row for row in agent.api.get("/usage")["data"] if row["pipeline_id"] == pipeline.id]


def test_calls_beyond_a_providers_concurrency_wait_their_turn(agent, model):
    agent.configure(provider_settings=[{"name": model.provider, "concurrency": 2}])
    held = Gate()
    model.always(says(held, "ok"))
    unlimited = agent.model()
    unlimited.always(says("ok"))
    pipeline = agent.pipeline(llm_loop(model))

    start_runs(pipeline, range(6))
    model.prompts.take(2)
    agent.pipeline(llm_loop(unlimited)).run({})

    assert len(model.prompts.all) == 2
    held.open()
    assert sorted(pipeline.completed()["event"] for _ in range(6)) == list(range(6))


def test_a_busy_pipeline_does_not_starve_another_of_the_provider(agent, model):
    agent.configure(provider_settings=[{"name": model.provider, "concurrency": 1}])
    held = Gate()
    model.always(says(held, "ok"))
    busy, quiet = agent.pipeline(llm_loop(model)), agent.pipeline(llm_loop(model))

    start_runs(busy, ["busy"] * 20)
    start_runs(quiet, ["quiet"])
    held.open()

    order = [prompt.turns[0].json["event"] for prompt in model.prompts.take(21)]
    assert order.index("quiet") < 5


@pytest.mark.parametrize(
    "limit", [{"requests_per_minute": 1}, {"tokens_per_minute": 5000}], ids=str
)
def test_a_call_beyond_a_providers_rate_waits(agent, model, limit):
    agent.configure(provider_settings=[{"name": model.provider} | limit])
    model.always(says("ok", usage=COSTLY))
    agent.pipeline(llm_loop(model)).run({})

    failed = agent.pipeline(llm_loop(model, timeout_ms=500)).fail({})

    assert failed["code"] == "timeout"
    assert len(model.prompts.all) == 1


@pytest.mark.parametrize(
    "limit", [{"requests_per_minute": 3}, {"tokens_per_minute": 17_000}], ids=str
)
def test_a_call_that_its_budget_refuses_takes_nothing_of_a_providers_rate(agent, model, limit):
    agent.configure(provider_settings=[{"name": model.provider} | limit])
    model.always(says("ok", usage=COSTLY))
    spender = agent.pipeline(llm_loop(model), budget=BUDGET)
    spender.run({})

    assert [spender.fail({})["code"] for _ in range(4)] == ["budget_exceeded"] * 4
    assert agent.pipeline(llm_loop(model)).run({})["answer"] == "ok"


def test_a_spent_budget_fails_runs_without_a_call_even_after_a_restart(agent, model):
    model.always(says("ok", usage=COSTLY))
    pipeline = agent.pipeline(llm_loop(model), budget=BUDGET)
    pipeline.run({})

    failed = pipeline.fail({})
    agent.restart()

    assert (failed["code"], failed["step"]) == ("budget_exceeded", "ask")
    assert pipeline.fail({})["code"] == "budget_exceeded"
    assert len(model.prompts.all) == 1
    assert [row["input_tokens"] for row in usage_rows(agent, pipeline)] == [COSTLY.input]


def test_a_budget_stops_a_loop_in_mid_run(agent, model, out):
    model.always(lambda _: calls(out.function, {"topic": "a", "payload": 1}, usage=Usage(4000, 0)))

    failed = agent.pipeline(llm_loop(model, out), budget=BUDGET).fail({})

    assert failed["code"] == "budget_exceeded"
    assert len(model.prompts.all) in (2, 3)


def test_each_key_has_its_own_budget(agent, model):
    model.always(says("ok", usage=COSTLY))
    pipeline = agent.pipeline(llm_loop(model), budget=BUDGET | {"key": "event.device"})

    pipeline.run({"device": "a"})

    assert pipeline.fail({"device": "a"})["code"] == "budget_exceeded"
    assert pipeline.run({"device": "b"})["answer"] == "ok"


def test_a_budget_is_renewed_after_its_period(agent, model):
    model.always(says("ok", usage=COSTLY))
    pipeline = agent.pipeline(llm_loop(model), budget=BUDGET | {"period_ms": 1000})

    def outcome():
        pipeline.trigger({})
        return pipeline.outcome().get("code")

    eventually(lambda: outcome() == "budget_exceeded", "the budget to be spent")
    spent_after = len(model.prompts.all)
    eventually(lambda: outcome() is None, "the budget to be renewed")

    assert len(model.prompts.all) == spent_after + 1


def test_calls_in_flight_count_against_a_budget(agent, model):
    held = Gate()
    model.always(says(held, "ok", usage=Usage(3000, 10)))
    pipeline = agent.pipeline(llm_loop(model), budget=BUDGET)

    for _ in range(20):
        pipeline.trigger(LONG_TEXT)
    refused = [pipeline.failed()["code"] for _ in range(15)]
    held.open()
    for _ in range(5):
        pipeline.outcome()

    assert set(refused) == {"budget_exceeded"}
    assert 1 <= len(model.prompts.all) <= 5


def test_usage_that_a_provider_does_not_report_is_estimated(agent, any_model):
    any_model.script(says(LONG_TEXT, usage=None))
    pipeline = agent.pipeline(llm_loop(any_model))

    pipeline.run(LONG_TEXT)

    [row] = usage_rows(agent, pipeline)
    for count in (row["input_tokens"], row["output_tokens"]):
        assert len(LONG_TEXT) / 8 < count < len(LONG_TEXT) / 2


def test_usage_is_totalled_by_pipeline_provider_model_and_day(agent, any_model):
    any_model.always(says("ok", usage=Usage(input=100, output=7, cached=60)))
    larger = llm_loop(any_model, id="again", model="larger")
    pipeline = agent.pipeline(llm_loop(any_model), larger)

    pipeline.run({})
    pipeline.run({})

    totals = {
        "pipeline_id": pipeline.id,
        "provider_name": any_model.provider,
        "day": datetime.now(UTC).date().isoformat(),
        "calls": 2,
        "input_tokens": 200,
        "cached_tokens": 120,
        "output_tokens": 14,
    }
    rows = sorted(usage_rows(agent, pipeline), key=lambda row: row["model"])
    assert rows == [totals | {"model": "larger"}, totals | {"model": any_model.name}]
