"""Runs every example of the README and the docs; `harness.examples` says how they are marked.

A page that needs more than an empty broker has a scene: what precedes its `yield` prepares the
page, and what follows checks the effects.
"""

from contextlib import contextmanager, nullcontext

import pytest

from harness.devices import host_agent
from harness.endpoint import Response
from harness.examples import Reader, example_setup, pages
from harness.handles import Pipeline
from harness.model import says
from harness.runs import approval_for, listed

SCENES = {}
VALVE = "message__publish@valve"


def scene(page):
    return lambda function: SCENES.setdefault(f"docs/{page}.md", contextmanager(function))


@pytest.fixture(scope="module")
def shared_broker(host):
    """The examples use fixed ids and topics, so they get a broker of their own."""
    with host() as broker:
        yield broker


@pytest.mark.parametrize("name", pages())
def test_the_examples_work_as_printed(agent, request, tmp_path, name):
    clear(agent.api)
    agent.configure()  # So that settings which the page changes are restored.
    reader = Reader(agent, name, tmp_path)

    with SCENES[name](agent, reader, request) if name in SCENES else nullcontext():
        reader.follow()


def clear(api):
    for run in api.get("/runs", status="waiting")["data"]:
        api.request("POST", f"/runs/{run['iid']}/cancel")
    setup = api.get("/export")
    for pipeline in setup["pipelines"]:
        api.post("/pipelines", pipeline | {"active": False})
        api.delete(f"/pipelines/{pipeline['pipeline_id']}")
    for kind in ("agents", "tools", "connections"):
        for item in setup[kind]:
            api.delete(f"/{kind}/{item['type'] + '/' if kind == 'tools' else ''}{item['id']}")


def ask_to_close_the_valve(agent):
    agent.api.post("/import", example_setup("valve"))
    agent.client.publish("$evt/plant/7/leak", {"litres_per_minute": 40}, qos=1)
    return approval_for(agent.api, VALVE)


def provider(agent, name):
    model = agent.model()
    model.always(says("Yes."))
    agent.broker.add_provider(model.kind, model.url, model.key, name)
    return model


@scene("approvals")
def approvals(agent, reader, _):
    reader.stand_ins['"id": "valve"'] = '"id": "another-valve"'
    reader.variables["ID"] = ask_to_close_the_valve(agent)["id"]
    yield
    assert agent.api.get("/approvals")["data"] == []


@scene("device-agents")
def device_agents(agent, *_):
    model = provider(agent, "openai")
    yield
    assert "dry" in model.prompts.next().text


@scene("pipelines")
def pipelines(agent, *_):
    alerts = agent.publisher(id="alerts")
    yield
    agent.client.publish("$evt/line/A/temperature", {"celsius": 92.5})
    assert alerts.messages.next().json == {"text": "It is 92.5 °C"}
    door = agent.api.get("/pipelines/door")
    door["steps"][0]["timeout_ms"] = 10
    Pipeline(agent.client, agent.api.put("/pipelines/door", door)).run({"id": 3})
    assert alerts.messages.next().payload == b"Door 3 is still open"


@scene("postgresql")
def postgresql(_, reader, request):
    server = request.getfixturevalue("postgres")
    server.sql(
        "drop table if exists orders; create table orders as select 41 as id, 'open' as status,"
        " timestamptz '2026-05-01 09:30Z' as created_at, 'dev-001' as device_id"
    )
    reader.stand_ins |= {
        "db:5432": f"127.0.0.1:{server.port}",
        '"plant"': f'"{server.database}"',
        "/run/secrets/pg": str(server.folder / "password"),
    }
    yield
    server.sql("drop table orders")


@scene("providers")
def providers(agent, *_):
    model = agent.model("anthropic")
    model.always(says("Yes."))
    host_agent(agent, model, id="thinker")
    yield
    agent.api.post("/agents/thinker/chat", {"text": "Well?"})
    assert model.prompts.next().body["thinking"] == {"type": "adaptive"}


@scene("reliability")
def reliability(agent, *_):
    agent.pipeline().run({})
    yield


@scene("rest-api")
def rest_api(agent, *_):
    notices = agent.client.subscribe("plant/notice/line1")
    yield
    assert notices.next().payload == b"Hello"


@scene("runs")
def runs(agent, *_):
    request = ask_to_close_the_valve(agent)
    agent.api.post(f"/approvals/{request['id']}", {"approve": False})
    yield
    (rehearsal, *_) = agent.api.get("/runs", pipeline_id="leak-response")["data"]
    (failed,) = listed(agent.api, 1, trace_id=rehearsal["trace_id"], status="failed")
    assert "The valve is stuck" in failed["reason"]


@scene("sessions")
def sessions(agent, *_):
    provider(agent, "main")
    frames = agent.client.subscribe_json("$sess/out/s1")
    yield
    assert frames.until(lambda frame: frame["type"] != "intermediate")[-1]["text"] == "Yes."


@scene("streams")
def streams(agent, *_):
    yield
    call = {"args": {"key": "pump-1", "payload": {"on": True}}}
    assert agent.api.post("/tools/kv__write/set-state/invoke", call)["result"] == {"key": "pump-1"}


@scene("tools")
def tools(_, reader, __):
    frame = {
        "comment": "front camera frame",
        "image_url": "data:image/png;base64,iVBORw0KGgoAAA...",
    }
    reader.endpoint.always(Response.json(frame))
    (reader.folder / "token").write_text("Bearer made-up")
    reader.stand_ins["/etc/emqx/weather-token"] = str(reader.folder / "token")
    yield
    assert reader.endpoint.requests.next().target == "/v1?units=metric&city=Oslo"


@scene("triggers")
def triggers(agent, *_):
    agent.api.post("/pipelines", {"pipeline_id": "tick", "trigger": {"cron": "* * * * * *"}})
    yield
