"""Metrics, the Grafana dashboard, the charts' series, logs and `emqx ctl agent`."""

import json
import re
from typing import NamedTuple

import pytest

from harness.counts import await_counts
from harness.endpoint import Response
from harness.model import Usage, failure, says
from harness.names import unique
from harness.package import ROOT, VERSION
from harness.runs import ended
from harness.steps import break_if, llm_loop, publish
from harness.wait import Gate, eventually

LABEL = r'(\w+)=("(?:[^"\\]|\\.)*")'


class Sample(NamedTuple):
    name: str
    labels: dict[str, str]
    value: float


def sample(line):
    name, labels, *_, value = re.fullmatch(rf"(\w+)(\{{(?:{LABEL},?)*\}}|) (\S+)", line).groups()
    return Sample(name, {k: json.loads(v) for k, v in re.findall(LABEL, labels)}, float(value))


def scrape(api, path="/metrics"):
    response = api.request("GET", path)
    assert response.status_code == 200
    assert response.headers["content-type"].startswith("text/plain")
    return [sample(it) for it in response.text.split("\n") if it.startswith("emqx_agent_")]


def total(samples, name, **labels):
    found = [it for it in samples if it.name == f"emqx_agent_{name}"]
    return sum(it.value for it in found if labels.items() <= it.labels.items())


def mentions(samples, text):
    return [it for it in samples if text in it.labels.values()]


@pytest.fixture
def busy(agent, model, out):
    """A pipeline with two completed runs, and one that its model failed."""
    pipeline = agent.pipeline(break_if("$.event.stop"), llm_loop(model), publish(out, "done"))
    model.script(*[says("fine", usage=Usage(input=10, output=5, cached=4))] * 2, failure(401))
    pipeline.run({})
    pipeline.run({})
    pipeline.fail({})
    await_counts(agent.api, pipeline.id, completed=2, failed=1)
    return pipeline


def test_runs_steps_calls_and_tokens_are_counted(agent, busy, model, out):
    samples = scrape(agent.api)

    def count(name, **labels):
        return total(samples, name, pipeline_id=busy.id, **labels)

    assert count("events_total", outcome="started") == 3
    assert [count("runs_total", status=it) for it in ("completed", "failed")] == [2, 1]
    assert [count("steps_total", status=it) for it in ("completed", "failed")] == [7, 1]
    assert count("run_failures_total", code="provider_unauthorized") == 1
    assert count("run_duration_seconds_bucket", le="+Inf") == 3
    assert count("model_calls_total", outcome="ok", **model.choice) == 2
    assert count("model_calls_total", outcome="provider_unauthorized") == 1
    assert count("model_call_duration_seconds_sum") > 0
    assert [count("tokens_total", direction=it) for it in ("input", "output")] == [20, 10]
    assert count("cached_tokens_total") == 8
    assert total(samples, "tool_calls_total", tool=out.ref, outcome="ok") == 2
    assert total(samples, "tool_call_duration_seconds_count", tool=out.ref) == 2


def test_the_queue_and_refusals_are_counted(agent, model):
    agent.configure(limits={"max_runs_per_pipeline": 1, "max_waiting_per_pipeline": 2})
    gate, pipeline = Gate(), agent.pipeline(llm_loop(model))
    model.always(says(gate, "late"))
    for _ in range(4):
        pipeline.trigger({})
    await_counts(agent.api, pipeline.id, running=1, waiting=2, refused=1)
    samples, charts = scrape(agent.api), agent.api.get("/activity")
    gate.open()
    assert total(samples, "runs_unfinished", pipeline_id=pipeline.id, state="waiting") == 2
    assert total(samples, "events_total", pipeline_id=pipeline.id, outcome="refused") == 1
    assert charts["pipelines"][pipeline.id]["total"]["queue"] == 2
    await_counts(agent.api, pipeline.id, completed=3)


def test_a_run_that_wakes_from_disk_counts_each_step_once(agent, out):
    nap = {"id": "nap", "type": "wait", "duration_ms": 1200}
    pipeline = agent.pipeline(publish(out, 1), nap, publish(out, 2))
    pipeline.run({})
    assert total(scrape(agent.api), "steps_total", pipeline_id=pipeline.id) == 3


def test_series_outlast_an_edit_and_go_with_their_definition(agent, busy, out):
    agent.api.put(busy.path, busy.definition | {"active": False})
    agent.api.put(out.path, out.definition | {"desc": "Edited"})
    samples = scrape(agent.api)
    assert total(samples, "run_duration_seconds_count", pipeline_id=busy.id) == 3
    assert total(samples, "tool_calls_total", tool=out.ref) == 2

    agent.api.delete(busy.path)
    agent.api.delete(out.path)
    samples = scrape(agent.api)
    assert mentions(samples, busy.id) + mentions(samples, out.ref) == []
    for path in ("/activity", "/status"):
        assert busy.id not in agent.api.get(path)["pipelines"]


def test_a_new_pipeline_inherits_no_counts_from_a_deleted_one(agent, busy, model):
    agent.api.put(busy.path, busy.definition | {"active": False})
    agent.api.delete(busy.path)
    agent.api.post("/pipelines", busy.definition)
    model.script(says("fine", usage=Usage(input=1, output=1)))
    busy.run({})

    await_counts(agent.api, busy.id, received=1, completed=1)
    chart = agent.api.get("/activity")["pipelines"][busy.id]["total"]
    assert (chart["runs"], chart["tokens"]) == (1, 2)


def test_a_run_that_the_history_cannot_keep_is_counted_as_a_warning(agent):
    def lost():
        return total(scrape(agent.api), "warnings_total", event="runs_not_recorded")

    agent.configure(history={"max_bytes": 20_000})
    before = lost()
    agent.pipeline(break_if("$.event.stop")).run({"padding": "x " * 10_000})
    eventually(lambda: lost() > before, "the warning to be counted")


def test_a_client_cannot_add_series(agent, model):
    invented = unique("invented")
    model.script(says("hello"))
    assert agent.session(model).ask("hi", model=invented)["type"] == "final"
    samples = scrape(agent.api)
    assert mentions(samples, invented) == []
    assert total(samples, "model_calls_total", **model.choice | {"model": ""}) == 1


def test_a_label_keeps_quotes_and_backslashes(agent):
    name = unique('Öl "a\\n"} 1')
    agent.pipeline(pipeline_id=name, trigger={"topic": "$evt/unused"})
    assert mentions(scrape(agent.api), name)


def test_the_dashboard_and_the_manual_name_the_metrics_that_exist(agent, busy, out):
    agent.configure(limits={"max_payload_bytes": 1024})
    assert out.call({"payload": "x" * 2000})["code"] == "payload_too_large"
    samples = scrape(agent.api)
    dashboard = json.loads((ROOT / "docs/grafana-dashboard.json").read_text())
    for panel in dashboard["panels"]:
        (target,) = panel["targets"]
        ((name, selector),) = re.findall(r"(emqx_agent_\w+)\{(.*?)\}", target["expr"])
        grouping = "".join(re.findall(r"by \((.*?)\)", target["expr"]))
        used = {*re.findall(r"(\w+)[=!]", selector), *re.findall(r"\w+", grouping)} - {"instance"}
        assert any(it.name == name and used <= it.labels.keys() for it in samples), target

    documented = set(re.findall(r"`(emqx_agent_\w+)`", (ROOT / "docs/monitoring.md").read_text()))
    assert documented == {re.sub(r"_(bucket|sum|count)$", "", it.name) for it in samples}


def test_the_charts_leave_out_dry_runs_and_survive_a_restart(agent, busy):
    ended(agent.api, agent.api.post(f"{busy.path}/test", {"event": {"stop": True}})["iid"])
    agent.restart()
    for period, bars in {"15m": 30, "1h": 30, "1d": 24, "7d": 28}.items():
        charts = agent.api.get("/activity", period=period, pipeline_id=busy.id)
        chart = charts["pipelines"][busy.id]
        assert len(chart["bars"]) == len(charts["bars"]) == bars
        for name, expected in {"runs": 3, "failures": 1, "tokens": 30}.items():
            assert chart["total"][name] == sum(bar[name] for bar in chart["bars"]) == expected
    assert agent.api.request("GET", "/activity?period=year").json()["field"] == "period"


def test_failures_are_logged_with_their_run(agent, model):
    agent.restart()  # Earlier failures may have used up the log's allowance of lines.
    endpoint = agent.endpoint()
    endpoint.always(Response(503))
    tool = agent.tool("http", method="get", url=endpoint.url)
    call = {"id": "call", "type": "call_tool", "tool": tool.ref, "on_error": "continue"}
    pipeline = agent.pipeline(call, llm_loop(model))
    model.always(failure(401))

    trace_id = unique("trace")
    iid = pipeline.fail({"trace_id": trace_id})["iid"]

    def is_logged():
        lines = "".join(it for it in agent.broker.log.splitlines() if iid in it and trace_id in it)
        return all(f"{it}_failed" in lines for it in ("run", "tool_call", "model_call"))

    eventually(is_logged, "three lines about one run")


@pytest.mark.emqx
def test_emqx_shows_the_agent_while_it_runs(agent, broker, busy):
    def own_scrape():
        return scrape(broker.core, "/prometheus/stats")

    def values(samples):
        return sorted((it.name, it.value) for it in mentions(samples, busy.id))

    assert values(own_scrape()) == values(scrape(agent.api)) != []
    settings = broker.core.get("/prometheus")
    settings["collectors"]["vm_memory"] = "enabled"
    broker.core.put("/prometheus", settings)
    assert values(own_scrape())

    status = broker.ctl("agent", "status")
    assert re.match(rf"MQTT Agent {VERSION}\nNode \S+: healthy\n", status)
    assert re.search(r"\n( +\d+){6}  \(all\)\n", status)

    broker.stop_plugin()
    try:
        assert own_scrape() == []
        assert "emqx_agent" not in broker.eval("emqx_ctl:get_commands().")
    finally:
        broker.start_plugin()
    eventually(own_scrape, "the metrics to be back")
