"""The set-ups in `examples/`, with shorter times and with servers of the test's own."""

from harness.counts import await_counts
from harness.endpoint import Response
from harness.examples import example_setup
from harness.model import set_result


def webhook(agent, tool):
    endpoint = agent.endpoint()
    endpoint.always(Response.json({"ok": True}))
    tool["url"] = f"{endpoint.url}/hook"
    return endpoint.requests


def test_the_cold_chain_gives_one_alert_and_one_ticket_for_an_episode(agent):
    setup = example_setup("cold-chain")
    tickets = webhook(agent, setup["tools"][1])
    warm, silent = (pipeline["trigger"] for pipeline in setup["pipelines"])
    warm["for_ms"], silent["silent_for_ms"] = 2000, 5000
    agent.api.post("/import", setup)
    alerts, freezer = agent.client.subscribe("alerts/freezer/#"), agent.device()
    readings = [{"celsius": celsius} for celsius in (-14, -12.5, -11, -9, -8)]

    for reading in [{"celsius": -18}, *readings]:
        freezer.publish("freezer/f7/temp", reading, qos=1)
    assert tickets.next().json == {"title": "Freezer f7 is warm", "readings": readings}
    freezer.publish("freezer/f7/temp", {"celsius": -7}, qos=1)

    assert [it.topic for it in alerts.take(2)] == [
        f"alerts/freezer/f7/{x}" for x in ("warm", "silent")
    ]
    await_counts(agent.api, "freezer-warm", received=7, completed=1, waiting=0)
    assert len(tickets.all) == 1


def test_the_shift_summary_is_posted_unless_its_query_fails(agent, postgres):
    setup = example_setup("shift-summary")
    posts = webhook(agent, setup["tools"][1])
    setup["connections"] = [postgres.connection("plant")]
    (pipeline,) = setup["pipelines"]
    agent.api.post("/import", setup)
    postgres.sql("drop table if exists production")
    events = agent.client.subscribe_json("$pipe/shift-summary/inst/+/events")

    pipeline["trigger"]["cron"] = "* * * * * *"
    agent.api.post("/import", setup)
    assert events.until(lambda event: event["type"] == "pipeline_failed")[-1]["step"] == "sum"
    assert not posts.all
    postgres.sql(
        "create table production as select line, good, scrap, now() - age::interval as made_at from"
        " (values ('A', 40, 1, '1h'), ('A', 2, 0, '7h'), ('B', 7, 3, '2h'), ('B', 9, 9, '9h'))"
        " as made (line, good, scrap, age)"
    )

    assert posts.next().json == {"text": "Night shift: A: 42 good, 1 scrap; B: 7 good, 3 scrap"}
    agent.api.put("/pipelines/shift-summary", pipeline | {"active": False})


def test_a_burst_of_alarms_costs_one_model_call(agent, model):
    setup = example_setup("alarm-triage")
    setup["pipelines"][0]["steps"][0] |= model.choice
    agent.api.post("/import", setup)
    verdict = {"cause": "the coolant pump", "urgent": True}
    model.script(set_result(verdict))
    verdicts, line = agent.client.subscribe_json("triage/A"), agent.device()
    alarms = [{"code": code, "severity": 2} for code in range(20)]

    for alarm in [{"code": 99, "severity": 1}, *alarms]:
        line.publish("plant/A/alarm", alarm, qos=1)

    assert verdicts.next() == verdict
    (prompt,) = model.prompts.all
    assert prompt.turns[0].json == {"line": "A", "alarms": alarms}
