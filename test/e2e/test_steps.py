"""Conditions, computed values, branches, loops, waits and failures."""

import pytest

from harness.agent import pipeline_definition
from harness.endpoint import Response
from harness.model import calls, says
from harness.names import unique
from harness.steps import call_tool, llm_loop, publish, wait_for
from harness.wait import Gate, eventually


def test_a_step_runs_only_when_its_condition_holds(agent, out):
    pipeline = agent.pipeline(publish(out, "$.event", when="event.level > 2"))

    for event in ({"level": 2}, {"level": 2.5}, {"other": 3}, {"level": 3}):
        pipeline.run(event)

    assert [message.json["level"] for message in out.drained()] == [2.5, 3]


def test_a_condition_on_the_wrong_type_fails_the_step(agent, out):
    pipeline = agent.pipeline(publish(out, 1, id="tell", when="event.level > 2"))

    failure = pipeline.fail({"level": "high"})

    assert (failure["code"], failure["step"]) == ("invalid_expression", "tell")


def test_set_break_and_switch(agent, out):
    pipeline = agent.pipeline(
        {
            "id": "convert",
            "type": "set",
            "values": {"fahrenheit": "event * 1.8 + 32"},
            "result_path": "$.derived",
        },
        {"id": "cold", "type": "break", "when": "derived.fahrenheit < 32"},
        {
            "id": "route",
            "type": "switch",
            "cases": [
                {"when": "derived.fahrenheit >= 212", "steps": [publish(out, "boiling")]},
                {"when": "derived.fahrenheit >= 100", "steps": [publish(out, "hot")]},
            ],
            "default": [publish(out, "${derived.fahrenheit}")],
        },
    )

    for celsius in (-5, 100, 50, 2.5):
        pipeline.run(celsius)

    assert [message.payload for message in out.drained()] == [b"boiling", b"hot", b"36.5"]


def test_branches_run_side_by_side(agent, model, out):
    gate = Gate()
    model.script(says(gate, "late"))
    branches = [[llm_loop(model)], [publish(out, "early", result_path="$.told")]]
    pipeline = agent.pipeline({"id": "both", "type": "parallel", "branches": branches})

    pipeline.trigger({})
    assert out.messages.next().payload == b"early"
    gate.open()

    context = pipeline.completed()
    assert (context["answer"], context["told"]["status"]) == ("late", "ok")


def test_foreach_gives_what_each_item_wrote_in_item_order(agent, out):
    go_on = unique("go-on")
    steps = [
        wait_for(go_on, when="item == 'a'"),
        publish(out, "$.item", topic="$.item", result_path="$.sent"),
    ]
    each = {"id": "each", "type": "foreach", "items": "$.event", "steps": steps}
    pipeline = agent.pipeline(each | {"concurrency": 3, "result_path": "$.all"})

    pipeline.trigger(["a", "b", "c"])
    assert {message.payload for message in out.messages.take(2)} == {b"b", b"c"}
    pipeline.await_parked()
    agent.client.publish(go_on, "")

    context = pipeline.completed()
    assert [written["sent"]["result"]["topic"][-1] for written in context["all"]] == ["a", "b", "c"]
    assert "sent" not in context
    assert [message.payload for message in out.drained()] == [b"a"]


def test_on_failure_is_told_the_error(agent, out):
    pipeline = agent.pipeline(
        publish(out, 1, topic="a/#", id="bad"), on_failure=[publish(out, "$.error")]
    )

    assert pipeline.fail({})["step"] == "bad"
    (told,) = out.drained()
    assert (told.json["code"], told.json["step"]) == ("invalid_arguments", "bad")


def test_a_retried_model_step_repeats_no_tool_call(agent, model, out):
    call = calls(out.function, {"topic": "valve", "payload": "close"})
    model.script(call, says("cut", at_limit=True), says("done"))
    pipeline = agent.pipeline(llm_loop(model, out, retry={"attempts": 2, "backoff_ms": 10}))

    assert pipeline.run({})["answer"] == "done"
    assert len(out.drained()) == 1


def test_a_run_waits_on_disk_for_its_own_message(agent):
    site = unique("site")
    pipeline = agent.pipeline(wait_for(f"{site}/${{event}}/closed"))
    pipeline.trigger("d1")
    pipeline.await_parked()

    agent.device().publish(f"{site}/d2/closed", "another door", qos=1)
    agent.device().publish(f"{site}/d1/closed", {"by": "hand"}, qos=1)

    heard = pipeline.completed()["heard"]
    assert (heard["event"], heard["message"]["topic"]) == ({"by": "hand"}, f"{site}/d1/closed")


def test_a_wait_times_out_and_takes_no_wildcard_from_an_event(agent):
    pipeline = agent.pipeline(wait_for(f"{unique('site')}/${{event}}", timeout_ms=1500))

    assert pipeline.fail("d1")["code"] == "timeout"
    assert pipeline.fail("#")["code"] == "invalid_arguments"


def test_waits_survive_a_kill(agent):
    topic = unique("door")
    for_message = agent.pipeline(wait_for(topic))
    for_time = agent.pipeline({"id": "pause", "type": "wait", "duration_ms": 4000}, wait_for(topic))
    for pipeline in (for_message, for_time):
        pipeline.trigger("before")
        pipeline.await_parked()

    agent.restart(kill=True)

    def knock_until_both_end():
        agent.client.publish(topic, "after", qos=1)
        return all(it.counts()["completed"] for it in (for_message, for_time))

    eventually(knock_until_both_end, "both runs to end")
    for pipeline in (for_message, for_time):
        context = pipeline.completed()
        assert (context["event"], context["heard"]["event"]) == ("before", "after")


def test_a_message_that_comes_right_after_a_start_is_heard(agent):
    """The run that waits for it cannot even have its turn before the message has come."""
    topic, held, endpoint = unique("door"), Gate(), agent.endpoint()
    endpoint.always(Response.json({}, gate=held))
    look_up = call_tool(agent.tool("http", method="get", url=endpoint.url), {})
    pipeline = agent.pipeline(look_up | {"when": "event == 'slow'"}, wait_for(topic))
    pipeline.trigger("slow", qos=1)
    pipeline.trigger("waiting", qos=1)
    pipeline.await_parked()
    agent.configure(limits={"max_runs_per_pipeline": 1})

    agent.restart(kill=True)
    agent.client.publish(topic, "closed", qos=1)
    held.open()

    context = pipeline.completed()
    assert (context["event"], context["heard"]["event"]) == ("waiting", "closed")


@pytest.mark.parametrize(
    ("step", "field"),
    [
        ({"type": "break"}, "steps[0].path"),
        ({"type": "break", "when": "$.event.x > 1"}, "steps[0].when"),
        ({"type": "set", "values": {"a": "1 +"}, "result_path": "$.a"}, "steps[0].values.a"),
        ({"type": "wait"}, "steps[0].duration_ms"),
        ({"type": "wait", "topic": "$pipe/#"}, "steps[0].topic"),
        ({"type": "foreach", "items": "event", "steps": []}, "steps[0].items"),
        (
            {"type": "parallel", "branches": [[{"id": "s", "type": "wait", "duration_ms": 1}]]},
            "steps[0].branches[0][0].id",
        ),
    ],
)
def test_a_bad_step_is_refused_by_its_field(agent, step, field):
    response = agent.api.request("POST", "/pipelines", pipeline_definition({"id": "s"} | step))

    assert (response.status_code, response.json()["field"]) == (400, field)
