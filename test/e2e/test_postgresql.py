"""Connections, statuses and `postgresql__query`, on a real server."""

import socket

import pytest

from harness.emqx import cluster
from harness.model import calls, says
from harness.names import LOOPBACK, free_port, unique
from harness.pgbouncer import pgbouncer
from harness.steps import call_tool, llm_loop
from harness.wait import eventually


@pytest.fixture
def connect(agent, postgres):
    """Creates a connection and returns its id. Stopping it frees the server's slots."""
    made = []

    def create(name=None, **config):
        made.append(name or unique("db"))
        agent.api.post("/connections", postgres.connection(made[-1], **config))
        return made[-1]

    yield create
    for name in made:
        agent.api.request("POST", f"/connections/{name}/stop")


@pytest.fixture
def orders(postgres):
    table = unique("orders").replace("-", "_")
    postgres.sql(
        f"create table {table} (id int primary key, status text, created_at timestamptz);"
        f"insert into {table} values (41, 'open', '2026-05-01 09:30Z')"
    )
    return table


def query(agent, resource, sql, **fields):
    return agent.tool("postgresql__query", resource=resource, query=sql, **fields)


def connection_status(agent, name):
    return agent.api.get("/connections/statuses")[name]


def tool_status(agent, tool):
    return agent.api.get("/tools/statuses")[tool.ref]


def await_connected(agent, name):
    eventually(lambda: connection_status(agent, name)["status"] == "connected", "a connection")


def test_a_connection_is_created_started_stopped_and_deleted(agent, postgres):
    api, name = agent.api, unique("db")
    path, definition = f"/connections/{name}", postgres.connection(name)
    del definition["enable"]

    assert api.request("POST", "/connections", definition).status_code == 201
    assert api.request("POST", "/connections", definition).status_code == 409
    stored = api.get(path)
    assert stored in api.get("/connections")
    assert (stored["enable"], stored["config"]["pool_size"]) == (False, 8)
    assert connection_status(agent, name) == {"status": "stopped", "error": None}

    stored["config"]["pool_size"] = 2
    assert api.put(path, stored) == stored
    started = api.post(f"{path}/start")
    assert started == stored | {"enable": True}
    assert started["config"]["password"] == "******"
    await_connected(agent, name)
    assert api.post(f"{path}/stop") == stored

    tool = query(agent, name, "select 1")
    refused = api.request("DELETE", path)
    assert (refused.status_code, tool.id in refused.json()["message"]) == (409, True)
    api.delete(tool.path)
    assert api.request("DELETE", path).status_code == 204
    for method, end in [("GET", ""), ("PUT", ""), ("DELETE", ""), ("POST", "/start")]:
        body = definition if method == "PUT" else None
        assert api.request(method, path + end, body).status_code == 404


@pytest.mark.parametrize(
    ("change", "named"),
    [({"type": None}, "type"), ({"enable": "yes"}, "enable"), ({"config": None}, "config")],
)
def test_a_bad_connection_is_refused_by_field(agent, postgres, change, named):
    refused = agent.api.request("POST", "/connections", postgres.connection("bad") | change)

    assert refused.status_code == 400
    assert named in refused.json()["message"]


def test_a_connection_called_statuses_can_be_changed_and_deleted(agent, postgres, connect):
    connect("statuses")

    changed = postgres.connection("statuses", pool_size=3)
    assert agent.api.put("/connections/statuses", changed)["config"]["pool_size"] == 3
    assert agent.api.request("DELETE", "/connections/statuses").status_code == 204


def test_statuses_give_causes_even_if_servers_are_silent(agent, postgres, connect):
    with socket.create_server((LOOPBACK, 0)) as silent:
        address = f"{LOOPBACK}:{silent.getsockname()[1]}"
        stalled = [connect(server=address, connect_timeout=600_000) for _ in range(4)]
        closed, wrong = connect(server=f"{LOOPBACK}:{free_port()}"), connect(password="not-it-77")
        waiting = query(agent, stalled[0], "select 1")
        mistyped = query(agent, connect(), "select * from no_such_table")

        assert {connection_status(agent, name)["status"] for name in stalled[:2]} == {"connecting"}
        assert "did not answer" in tool_status(agent, waiting)["error"]
    assert connection_status(agent, closed)["status"] == "disconnected"
    eventually(lambda: "28P01" in connection_status(agent, wrong)["error"], "the refused login")
    eventually(lambda: "no_such_table" in str(tool_status(agent, mistyped)), "the missing table")


def test_a_tool_works_as_soon_as_its_connection_does(agent, connect):
    name = unique("db")
    tool = query(agent, name, "select 1 as one")
    assert tool_status(agent, tool)["status"] == "failed"
    assert f"no connection {name}" in tool.call({})["reason"]

    connect(name)
    assert tool.call({})["result"] == {"rows": [{"one": 1}], "row_count": 1}
    assert tool_status(agent, tool) == {"status": "running", "error": None}

    agent.api.post(f"/connections/{name}/stop")
    assert tool.call({})["code"] == "tool_unavailable"
    assert f"/connections/{name}/start" in tool_status(agent, tool)["error"]


def test_arguments_bind_to_the_servers_types(agent, connect, orders):
    tool = query(agent, connect(), f"select * from {orders} where id = ${{id}}")

    row = {"id": 41, "status": "open", "created_at": "2026-05-01T09:30:00Z"}
    for spelling in (41, "41"):
        assert tool.call({"id": spelling})["result"] == {"rows": [row], "row_count": 1}
    for wrong in ({"id": "41 or true"}, {}, {"id": 41, "other": 1}):
        assert tool.call(wrong)["code"] == "invalid_arguments"


def test_a_model_is_shown_the_servers_types(agent, model, connect, orders):
    name = connect()
    await_connected(agent, name)
    tool = query(agent, name, f"select status from {orders} where id = ${{id}}")
    model.script(calls(tool.function, {"id": "41"}), says("It is open."))

    agent.pipeline(llm_loop(model, tool)).run({})

    first, second = model.prompts.all
    assert first.tools[tool.function]["parameters"]["properties"] == {"id": {"type": "integer"}}
    assert "open" in second.results[0].text


def test_without_a_server_a_model_is_shown_the_names(agent, model, connect):
    tool = query(agent, connect(server=f"{LOOPBACK}:{free_port()}"), "select ${id}::int")
    model.script(says("No data."))

    agent.pipeline(llm_loop(model, tool)).run({})

    assert model.prompts.next().tools[tool.function]["parameters"]["required"] == ["id"]


def test_a_read_only_tool_cannot_write(agent, postgres, connect, orders):
    name, sql = connect(), f"delete from {orders}"

    assert "read-only" in query(agent, name, sql, read_only=True).call({})["reason"]
    assert query(agent, name, sql).call({})["result"] == {"rows": [], "row_count": 1}


def test_a_call_in_flight_outlives_changes_to_its_connection(agent, postgres, connect, orders):
    name = connect()
    waits = f"(select count(*) from {orders}_go) = 0"
    postgres.sql(
        f"create table {orders}_go (); create function {orders}_wait() returns int as $$ begin "
        f"while {waits} loop perform pg_sleep(0.05); end loop; return 1; end $$ language plpgsql"
    )
    tool = query(agent, name, f"select {orders}_wait() as one")
    pipeline = agent.pipeline(call_tool(tool, {}, result_path="$.answer"))
    pipeline.trigger({})
    sleeping = "select 1 from pg_stat_activity where wait_event = 'PgSleep'"
    eventually(lambda: postgres.sql(sleeping), "the statement to start")

    agent.api.put(f"/connections/{name}", postgres.connection(name, pool_size=1))
    agent.api.post(f"/connections/{name}/stop")
    postgres.sql(f"insert into {orders}_go default values")

    assert pipeline.completed()["answer"]["result"]["rows"] == [{"one": 1}]


def test_a_query_that_times_out_is_cancelled(agent, postgres, connect):
    name = connect()
    await_connected(agent, name)

    assert query(agent, name, "select pg_sleep(600)", timeout_ms=500).call({})["code"] == "timeout"
    sleeping = "select 1 from pg_stat_activity where wait_event = 'PgSleep'"
    eventually(lambda: not postgres.sql(sleeping), "the statement to end")


def test_queries_work_through_pgbouncer(agent, postgres, connect, orders):
    with pgbouncer(postgres) as server:
        name = connect(server=server, disable_prepared_statements=True)
        insert = query(agent, name, f"insert into {orders} (id) values (${{id}}) returning id")
        pipeline = agent.pipeline(call_tool(insert, {"id": "$.event.id"}, result_path="$.new"))
        for number in range(30):
            pipeline.trigger({"id": number})

        rows = [pipeline.completed()["new"]["result"]["rows"][0]["id"] for _ in range(30)]
    assert sorted(rows) == list(range(30))


@pytest.mark.emqx
def test_the_worst_node_decides_a_status(postgres):
    with cluster(2) as (good, bad):
        (good.folder / "log").mkdir(exist_ok=True)
        (good.folder / "log/password").write_text(postgres.password)
        password = "file://${EMQX_LOG_DIR}/password"
        good.api.post("/connections", postgres.connection("db", password=password))

        def is_blamed():
            status = good.api.get("/connections/statuses")["db"]
            return status["status"] == "disconnected" and bad.node in status["error"]

        eventually(is_blamed, "the node without the file to be named")
