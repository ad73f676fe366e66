"""The scripts that set the demos up and remove them."""

import socket

import pytest

from harness.model import says
from harness.names import LOOPBACK
from harness.steps import llm_loop

TABLE = "apple_box_inspections"


@pytest.fixture
def closed_port():
    """A port of our own on which nothing listens."""
    with socket.socket() as held:
        held.bind((LOOPBACK, 0))
        yield str(held.getsockname()[1])


def everything(agent):
    return agent.api.get("/export") | {"providers": agent.api.get("/providers")}


def has_table(postgres):
    return postgres.sql(f"select to_regclass('{TABLE}') is not null") == [["t"]]


def test_each_script_can_be_run_twice(agent, scripts, postgres, out):
    before = everything(agent)

    assert f"{agent.api.url}/apple-box/ui" in scripts.run("apple_box_init")
    assert f"{agent.api.url}/builder/ui" in scripts.run("builder_init")
    once = everything(agent)
    postgres.sql(f"insert into {TABLE} (conveyor_id, box_id, status) values ('c', 'b', 'approved')")
    scripts.run("apple_box_init")
    scripts.run("builder_init")

    twice = everything(agent)
    assert twice | {"providers": []} == once | {"providers": []}
    made = {it["name"] for it in twice["providers"]} - {it["name"] for it in before["providers"]}
    assert made == {"apple-inspector", "openai"}
    assert postgres.sql(f"select box_id from {TABLE}") == [["b"]]
    assert agent.api.get("/connections/statuses")["pg-main"]["status"] == "connected"
    for name, model in [("apple-box-inspection", "gpt-5.4-mini"), ("pipeline-builder", "gpt-5.4")]:
        pipeline = agent.api.get(f"/pipelines/{name}")
        assert (pipeline["active"], pipeline["steps"][0]["model"]) == (True, model)

    for _ in range(2):
        scripts.run("teardown")
        assert everything(agent) == before
        assert not has_table(postgres)


def test_a_second_run_takes_the_new_key_and_model_and_answers_over_mqtt(agent, scripts, model):
    scripts.run("builder_init", OPENAI_API_KEY="sk-old")
    scripts.run(
        "builder_init",
        OPENAI_MODEL=" newer ",
        EMQX_BASE_URL=f"{agent.api.url}/",
        EMQX_CORE_BASE_URL="",
    )
    model.script(says("Which topic?"))
    replies = agent.client.subscribe("builder/reply/#")

    agent.client.publish("$evt/builder/request", {"message": "Warn me of frost"}, qos=1)

    assert replies.next().payload == b"Which topic?"
    prompt = model.prompts.next()
    assert prompt.body["model"] == "newer"
    assert prompt.http.headers["authorization"] == f"Bearer {model.key}"
    assert "Removed the conversation" in scripts.run("teardown")


def test_what_is_missing_is_named_and_nothing_changes(agent, scripts, postgres, closed_port):
    scripts.run("apple_box_init")
    before = everything(agent)
    nowhere = f"http://{LOOPBACK}:{closed_port}/api/v5"

    for name, value in [
        ("OPENAI_API_KEY", ""),
        ("OPENAI_BASE_URL", "no-scheme"),
        ("EMQX_API_CREDS", "no-secret"),
        ("EMQX_API_CREDS", "wrong:Hunter2"),
        ("EMQX_BASE_URL", nowhere),
        ("EMQX_BASE_URL", f"{agent.broker.url}/plugin_api/absent"),
        ("EMQX_CORE_BASE_URL", nowhere),
        ("PGPORT", "five"),
        ("PGPORT", closed_port),
        ("PGPASSWORD", "Hunter2"),
        ("PGDATABASE", "absent"),
    ]:
        complaint = scripts.fail("builder_init", **{name: value})
        assert name in complaint
        assert "Hunter2" not in complaint
        assert everything(agent) == before, name


def test_the_help_gives_the_defaults(scripts):
    words = " ".join(scripts.run("apple_box_init", "--help").split())

    assert "EMQX_BASE_URL http://localhost:18083/api/v5/plugin_api/emqx_agent " in words
    assert "PGHOST pgsql PGPORT 5432 PGDATABASE mqtt PGUSER root PGPASSWORD public" in words


def test_a_users_own_provider_connection_and_table_of_the_same_names_are_left(
    agent, scripts, postgres, model
):
    agent.broker.add_provider("openai", f"{model.url}/own", "sk-own", name="openai")
    agent.api.post("/connections", postgres.connection("pg-main"))
    columns = "conveyor_id text, box_id text, status text, reason text, inspected_at timestamptz"
    postgres.sql(f"create table {TABLE} (id serial, {columns})")
    before = everything(agent)

    scripts.run("apple_box_init")
    scripts.run("builder_init")

    during = everything(agent)
    assert all(it in during[kind] for kind in ("providers", "connections") for it in before[kind])
    assert agent.api.get("/tools/postgresql__query/box-register")["resource"] == "pg-demos"
    builder = agent.api.get("/pipelines/pipeline-builder")
    assert builder["steps"][0]["provider_name"] == "pipeline-builder"
    scripts.run("teardown")
    assert everything(agent) == before
    postgres.sql(f"drop table {TABLE}")
    agent.api.delete("/connections/pg-main")
    agent.broker.core.delete("/ai/providers/openai")


def test_teardown_keeps_what_a_users_pipeline_has_come_to_use(agent, scripts, postgres, model):
    scripts.run("apple_box_init")
    query = agent.tool("postgresql__query", resource="pg-main", query=f"select * from {TABLE}")
    step = llm_loop(model) | {
        "provider_name": "apple-inspector",
        "tools": ["message__publish@box-alert"],
    }
    pipeline = agent.pipeline(step, active=False)

    said = scripts.run("teardown")

    for kept in ("provider apple-inspector", "tool box-alert", "connection pg-main", "table"):
        assert f"Kept the {kept}" in said
    assert agent.api.status("/pipelines/apple-box-inspection") == 404
    assert query.call({})["status"] == "ok"
    agent.api.delete(pipeline.path)
    agent.api.delete(query.path)
    assert "Kept" not in scripts.run("teardown")
    assert not has_table(postgres)


def test_teardown_without_the_database_can_be_finished_later(agent, scripts, postgres):
    scripts.run("apple_box_init")

    agent.api.post("/connections/pg-main/stop")
    assert "Run this again" in scripts.fail("teardown")
    assert agent.api.status("/pipelines/apple-box-inspection") == 404
    agent.api.post("/connections/pg-main/start")

    scripts.run("teardown")
    assert not has_table(postgres)
