"""Schemas, export and import, calling a tool through REST, and EMQX's backups."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from jsonschema import Draft202012Validator

from harness.agent import Agent, pipeline_definition
from harness.emqx import Emqx, cluster
from harness.endpoint import Response
from harness.names import unique
from harness.steps import break_if, llm_loop, publish
from harness.wait import Gate, eventually

SECRET = "hush-4711"


def publisher(**fields):
    return {"type": "message__publish", "id": unique("tool"), "topic_prefix": "a/"} | fields


def test_each_schema_stands_alone_and_accepts_what_is_stored(agent, model, out):
    fork = {"id": "fork", "type": "parallel", "branches": [[publish(out, "x")]]}
    pipeline = agent.api.get(agent.pipeline(llm_loop(model, out), fork).path)

    schemas = agent.api.get("/schemas")

    kinds = [schemas["pipeline"], schemas["connection"]]
    for schema in [*schemas["tools"].values(), *schemas["steps"].values(), *kinds]:
        Draft202012Validator.check_schema(schema)
    for tool in agent.api.get("/tools"):
        Draft202012Validator(schemas["tools"][tool["type"]]).validate(tool)
    Draft202012Validator(schemas["pipeline"]).validate(pipeline)
    parallel = Draft202012Validator(schemas["steps"]["parallel"])
    assert parallel.is_valid(fork)
    assert not parallel.is_valid(fork | {"branches": [[{"id": "a", "type": "call_tool"}]]})
    assert schemas["tools"]["message__publish"]["required"] == ["type", "id", "topic_prefix"]


def test_a_setup_moves_to_another_broker(host):
    with host() as first, host() as second, Agent(first) as source, Agent(second) as target:
        endpoint, model = source.endpoint(), source.model()
        endpoint.script(Response.json({}), Response.json({}))
        tool = source.tool("http", method="get", url=endpoint.url, headers={"x-key": SECRET})
        source.tool("kv__read", stream="recipes", format="json")
        source.pipeline(llm_loop(model, tool))
        export, empty = source.api.get("/export"), target.api.get("/export")
        index = [item["id"] for item in export["tools"]].index(tool.id)
        place = f"tools[{index}].headers.x-key"

        plan = target.api.post("/import?dry_run=true", export)
        refusal = target.api.request("POST", "/import", export)

        assert SECRET not in json.dumps(export)
        assert {"action": "create", "kind": "tool", "id": tool.ref} in plan["changes"]
        providers = [model.choice["provider_name"]]
        assert plan["missing"] == {
            "providers": providers,
            "streams": ["recipes"],
            "secrets": [place],
        }
        assert refusal.status_code == 400
        assert place in refusal.json()["message"]
        assert target.api.get("/export") == empty

        filled = json.loads(json.dumps(export).replace("******", SECRET))
        assert target.api.post("/import", filled)["changes"] == plan["changes"]
        assert target.api.get("/export") == export
        assert target.api.post("/import", export)["changes"] == []
        assert target.api.post(f"{tool.path}/invoke", {"args": {}})["status"] == "ok"
        assert endpoint.requests.next().headers["x-key"] == SECRET


def test_an_import_is_all_or_nothing(agent):
    tool = publisher()
    broken = pipeline_definition({"id": "s", "type": "call_tool", "tool": "http@nothing"})

    answer = agent.api.request("POST", "/import", {"tools": [tool], "pipelines": [broken]})

    assert (answer.status_code, answer.json()["field"]) == (400, "pipelines[0].steps[0].tool")
    assert agent.api.status(f"/tools/message__publish/{tool['id']}") == 404


@pytest.mark.parametrize(
    ("query", "extra", "status"),
    [
        ("?dry_run=True", {}, 200),
        ("?dry_run=", {}, 200),
        ("?dryrun=true", {}, 400),
        ("", {"pipeline": []}, 400),
        ("", {"format": 2}, 400),
    ],
)
def test_a_doubtful_import_saves_nothing(agent, query, extra, status):
    tool = publisher()

    answer = agent.api.request("POST", f"/import{query}", {"tools": [tool]} | extra)

    assert answer.status_code == status
    assert agent.api.status(f"/tools/message__publish/{tool['id']}") == 404


def test_a_definition_as_people_type_it_is_stored_like_a_clean_one(agent):
    config = {"server": "127.0.0.1", "database": "12", "username": "u", "pool_size": 4}
    clean = {"type": "postgresql", "id": unique("db"), "config": config}
    typed = config | {"pool_size": "4", "connect_timeout": 15000.0, "password": None}
    agent.api.post("/connections", clean)

    sloppy = clean | {"type": " PostgreSQL", "enable": "false", "config": typed}

    assert agent.api.post("/import", {"connections": [sloppy]})["changes"] == []
    assert agent.api.request("POST", "/import").status_code == 400
    tool = agent.tool("http", method=" Post", url=agent.endpoint().url, result_shape="FULL")
    stored = agent.api.get(tool.path)
    assert (stored["method"], stored["result_shape"]) == ("post", "full")


def test_a_failed_call_answers_with_its_cause(agent, out):
    answer = agent.api.post(f"{out.path}/invoke", {"args": {"topic": "a"}})

    assert (answer["status"], answer["code"]) == ("error", "invalid_arguments")
    assert agent.api.request("POST", "/tools/http/nothing/invoke", {}).status_code == 404
    assert agent.api.request("POST", f"{out.path}/invoke", {"topic": "a"}).status_code == 400


def test_arguments_over_the_size_limit_are_a_bad_request(agent, out):
    agent.configure(limits={"max_payload_bytes": 1024})
    answer = agent.api.request("POST", f"{out.path}/invoke", {"args": {"payload": "x" * 2000}})
    assert (answer.status_code, answer.json()["field"]) == (400, "args")
    assert agent.api.status("/invocations/nothing") == 404


def check_slow_call(agent, polling_api):
    endpoint, gate = agent.endpoint(), Gate()
    endpoint.script(Response.json({"level": 3}, gate=gate))
    tool = agent.tool("http", method="get", url=endpoint.url)

    begun = agent.api.request("POST", f"{tool.path}/invoke", {"args": {}})
    path = f"/invocations/{begun.json()['id']}"

    assert (begun.status_code, polling_api.status(path)) == (202, 202)
    gate.open()
    eventually(lambda: polling_api.status(path) == 200, "the call to end")
    assert polling_api.get(path)["result"] == {"level": 3}


def test_a_slow_call_answers_with_an_id_to_poll(agent):
    check_slow_call(agent, agent.api)


@pytest.mark.emqx
def test_two_nodes_keep_each_others_edits_and_answer_for_each_others_calls():
    with cluster(2) as nodes, Agent(nodes[0]) as agent, ThreadPoolExecutor(8) as pool:
        pipeline, insert = agent.pipeline(active=False), agent.tool("agent__insert_pipeline_step")

        def add_step(number):
            step = break_if("$.a", id=str(number))
            args = {"pipeline_id": pipeline.id, "step": step, "position": {"last": True}}
            return nodes[number % 2].api.post(f"{insert.path}/invoke", {"args": args})["status"]

        assert "error" not in set(pool.map(add_step, range(30)))
        for node in nodes:
            eventually(lambda n=node: len(n.api.get(pipeline.path)["steps"]) == 30, "every step")
        check_slow_call(agent, nodes[1].api)


@pytest.mark.emqx
def test_emqxs_backup_brings_the_definitions_back():
    with Emqx(streams=False) as node, Agent(node) as agent:
        endpoint, out = agent.endpoint(), agent.publisher()
        endpoint.script(Response.json({}))
        tool = agent.tool("http", method="get", url=endpoint.url, headers={"x-key": SECRET})
        pipeline = agent.pipeline(publish(out, "$.event"))
        before = agent.api.get("/export")
        backup = node.core.post("/data/export", {})["filename"]
        agent.api.put(pipeline.path, pipeline.definition | {"active": False, "steps": []})
        agent.api.delete(tool.path)

        node.core.post("/data/import", {"filename": backup})

        eventually(lambda: agent.api.get("/export") == before, "the definitions to return")
        pipeline.run("back")
        assert out.messages.next().payload == b"back"
        tool.call({})
        assert endpoint.requests.next().headers["x-key"] == SECRET
