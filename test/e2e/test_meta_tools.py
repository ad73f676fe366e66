"""The `agent__…` tools."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.agent import pipeline_definition
from harness.endpoint import Response
from harness.model import calls, says
from harness.names import unique
from harness.steps import break_if, llm_loop, publish

MASK = "******"
SECRET = "hush-4711"
OPERATIONS = [
    *(f"{verb}_{noun}" for verb in ("create", "update", "delete") for noun in ("tool", "pipeline")),
    *(f"{verb}_pipeline_step" for verb in ("insert", "update", "delete")),
    *(f"query_{nouns}" for nouns in ("tools", "pipelines", "providers", "connections")),
]


@pytest.fixture
def meta(agent):
    """Calls a new meta-tool, and returns the response."""

    def call(operation, args, **config):
        return agent.tool(f"agent__{operation}", **config).call(args)

    return call


def publisher(**fields):
    return {"type": "message__publish", "id": unique("made"), "topic_prefix": "made/"} | fields


def update_of(tool, **definition):
    return {"type": tool.type, "id": tool.id, "definition": definition}


def test_a_tool_is_created_merged_queried_and_deleted(agent, meta):
    tool = publisher(desc="First")
    key = {"type": tool["type"], "id": tool["id"]}

    created = meta("create_tool", {"definition": tool})
    again = meta("create_tool", {"definition": tool})
    updated = meta("update_tool", key | {"definition": {"desc": "Second", "id": "other"}})

    assert created["result"] == {"tool_id": tool["id"], "type": tool["type"]}
    assert again["code"] == "conflict"
    assert updated["result"]["item"] == tool | {"desc": "Second"}
    assert meta("query_tools", key)["result"] == updated["result"]
    listed = meta("query_tools", {"type": tool["type"]})["result"]["items"]
    assert listed == [item for item in agent.api.get("/tools") if item["type"] == tool["type"]]
    assert meta("delete_tool", key)["status"] == "ok"
    assert meta("delete_tool", key)["reason"] == "tool not found"
    assert meta("query_tools", key)["reason"] == "not found"


@pytest.mark.parametrize(
    ("operation", "args", "named"),
    [
        ("create_tool", {}, "definition"),
        ("create_tool", {"definition": {"type": "teleport", "id": "t"}}, "unknown type"),
        ("create_tool", {"definition": {"type": "message__publish", "id": "t"}}, "topic_prefix"),
        ("create_pipeline", {"trigger": {"topic": "$evt/a"}}, "pipeline_id"),
        ("update_pipeline", {"id": "nothing"}, "pipeline not found"),
        ("delete_pipeline", {}, "`id`"),
    ],
)
def test_a_bad_call_is_told_what_is_wrong(meta, operation, args, named):
    assert named in meta(operation, args)["reason"]


def test_a_created_pipeline_is_a_draft_and_an_update_keeps_its_steps(agent, meta, out):
    definition = pipeline_definition(publish(out, "x"), active=True)
    key = {"id": definition["pipeline_id"]}

    created = meta("create_pipeline", definition, allow_live_changes=True)
    updated = meta("update_pipeline", key | {"definition": {"desc": "New", "steps": []}})

    assert created["result"] == {"pipeline_id": key["id"], "active": False}
    item = updated["result"]["item"]
    assert (item["active"], item["desc"], len(item["steps"])) == (False, "New", 1)
    assert meta("query_pipelines", key)["result"]["item"] == item
    assert "used in pipeline" in meta("delete_tool", {"type": out.type, "id": out.id})["reason"]
    assert meta("delete_pipeline", key)["status"] == "ok"
    assert agent.api.status(f"/pipelines/{key['id']}") == 404


def test_a_step_keeps_its_fields_when_its_type_is_repeated_in_another_case(agent, meta, out):
    pipeline = agent.pipeline(publish(out, "x") | {"id": "s", "result_path": "$.r"}, active=False)
    change = {"type": "Call_Tool", "tool": out.ref}

    meta("update_pipeline_step", {"pipeline_id": pipeline.id, "step_id": "s", "step": change})

    assert agent.api.get(pipeline.path)["steps"][0]["result_path"] == "$.r"


def test_steps_are_inserted_updated_and_deleted_at_any_depth(agent, meta):
    def stop(name):
        return break_if("$.event.stop", id=name)

    fork = {"id": "fork", "type": "parallel", "branches": [[stop("inner")]]}
    pipeline = agent.pipeline(fork, active=False)
    key = {"pipeline_id": pipeline.id}

    def insert(name, position):
        return meta("insert_pipeline_step", key | {"step": stop(name), "position": position})

    insert("a", {"first": True})
    insert("z", {"last": True})
    insert("next", {"after": "inner"})
    meta("update_pipeline_step", key | {"step_id": "next", "step": {"not": True, "id": "x"}})
    item = meta("delete_pipeline_step", key | {"step_id": "inner"})["result"]["item"]

    assert [step["id"] for step in item["steps"]] == ["a", "fork", "z"]
    assert item["steps"][1]["branches"] == [[stop("next") | {"not": True, "eq": "true"}]]
    assert insert("a", {"last": True})["reason"] == "step id already exists"
    assert insert("b", {"after": "inner"})["reason"] == "position step not found"
    assert insert("b", {"first": True, "last": True})["reason"].startswith("invalid position")


@pytest.mark.parametrize("change", range(7))
def test_what_is_live_changes_only_with_allow_live_changes(agent, meta, out, change):
    live, draft = agent.pipeline(publish(out, "x", id="s")), agent.pipeline(active=False)
    key, step = {"pipeline_id": live.id}, break_if("$.a")
    operation, args = [
        ("update_pipeline", {"id": draft.id, "definition": {"active": True}}),
        ("update_pipeline", {"id": live.id, "definition": {"active": False}}),
        ("create_pipeline", live.definition),
        ("insert_pipeline_step", key | {"step": step, "position": {"first": True}}),
        ("update_pipeline_step", key | {"step_id": "s", "step": {"desc": "New"}}),
        ("delete_pipeline_step", key | {"step_id": "s"}),
        ("update_tool", update_of(out, topic_prefix="elsewhere/")),
    ][change]

    def state():
        return [agent.api.get(thing.path) for thing in (live, draft, out)]

    before = state()

    refused = meta(operation, args)

    assert refused["code"] == "forbidden"
    assert "allow_live_changes" in refused["reason"]
    assert state() == before
    assert meta(operation, args, allow_live_changes=True)["status"] == "ok"
    assert state() != before


def test_some_things_are_never_allowed(agent, meta, tmp_path):
    url, other = agent.endpoint().url, agent.endpoint().url
    file = tmp_path / "key"
    file.write_text(SECRET)
    reference = {"x-key": f"file://{file}"}
    keyed = agent.tool("http", method="get", url=url, headers={"x-key": SECRET})
    filed = agent.tool("http", method="get", url=url, headers=reference)
    valve = agent.publisher(approval={"within_ms": 1000})

    def http(**fields):
        return {
            "definition": {"type": "http", "id": unique("t"), "method": "get", "url": url} | fields
        }

    for operation, args in [
        ("create_tool", {"definition": {"type": "agent__query_tools", "id": unique("t")}}),
        ("create_tool", {"definition": {"type": " Agent__query_tools", "id": unique("t")}}),
        ("update_tool", update_of(agent.tool("agent__update_tool"), allow_live_changes=True)),
        ("create_tool", http(headers=reference)),
        ("create_tool", http(headers=json.dumps(reference))),
        ("create_tool", http(headers=[{"name": "x-key", "value": f" file://{file}"}])),
        ("create_tool", http(cacertfile=str(file))),
        ("update_tool", update_of(keyed, headers=reference)),
        ("update_tool", update_of(keyed, url=other)),
        ("update_tool", update_of(keyed, url=other, headers={"x-key": MASK})),
        ("update_tool", update_of(filed, url=other)),
        ("update_tool", update_of(valve, approval=None)),
        ("update_tool", update_of(valve, approval={"within_ms": 1000, "when": "false"})),
        ("delete_tool", {"type": valve.type, "id": valve.id}),
    ]:
        response = meta(operation, args, allow_live_changes=True)

        assert response.get("code") == "forbidden", (args, response)
    assert meta("update_tool", update_of(filed, desc="New"))["status"] == "ok"
    assert meta("update_tool", update_of(keyed, url=other, headers={}))["status"] == "ok"


def test_a_model_reads_no_secret_and_an_update_keeps_it(agent, meta, model):
    endpoint = agent.endpoint()
    endpoint.script(Response.json({}))
    tool = agent.tool("http", method="get", url=endpoint.url, headers={"x-key": SECRET})
    config = {"server": "127.0.0.1", "database": "d", "username": "u", "password": SECRET}
    connection = {"type": "postgresql", "id": unique("db"), "config": config}
    agent.api.post("/connections", connection)

    updated = meta("update_tool", update_of(tool, desc="New"))["result"]["item"]
    shown = meta("query_connections", {"id": connection["id"]})["result"]["item"]
    provider = meta("query_providers", {"name": model.choice["provider_name"]})["result"]["item"]

    assert [updated["headers"]["x-key"], shown["config"]["password"], provider["api_key"]] == [
        MASK
    ] * 3
    assert SECRET not in repr(meta("query_tools", {}))
    tool.call({})
    assert endpoint.requests.next().headers["x-key"] == SECRET


def test_a_model_builds_with_schemas_that_providers_take(agent, any_model):
    tools = [agent.tool(f"agent__{operation}") for operation in OPERATIONS]
    made = publisher()
    any_model.script(calls(tools[0].function, {"definition": made}), says("Done."))

    agent.pipeline(llm_loop(any_model, *tools)).run({})

    assert agent.api.status(f"/tools/message__publish/{made['id']}") == 200
    offered = any_model.prompts.next().tools
    assert len(offered) == 13
    for function in offered.values():
        assert function["description"]
        assert function["parameters"]["type"] == "object"
        assert not {"anyOf", "oneOf", "allOf", "enum", "not"} & set(function["parameters"])
        assert '"$ref"' not in json.dumps(function["parameters"])
    branches = offered[tools[0].function]["parameters"]["properties"]["definition"]["anyOf"]
    types = {branch["properties"]["type"]["enum"][0] for branch in branches}
    assert types == {t for t in agent.api.get("/schemas")["tools"] if not t.startswith("agent__")}


def test_concurrent_edits_are_all_kept(agent):
    pipeline = agent.pipeline(active=False)
    insert, create = agent.tool("agent__insert_pipeline_step"), agent.tool("agent__create_tool")
    steps = [break_if("$.a") for _ in range(20)]
    by_model, by_rest = [publisher() for _ in steps], [publisher() for _ in steps]

    with ThreadPoolExecutor(12) as pool:
        work = []
        for step, first, second in zip(steps, by_model, by_rest, strict=True):
            args = {"pipeline_id": pipeline.id, "step": step, "position": {"last": True}}
            work += [
                pool.submit(insert.call, args),
                pool.submit(create.call, {"definition": first}),
            ]
            work.append(pool.submit(agent.api.post, "/tools", second))
        for done in work:
            done.result()

    assert {s["id"] for s in agent.api.get(pipeline.path)["steps"]} == {s["id"] for s in steps}
    assert {t["id"] for t in by_model + by_rest} <= {t["id"] for t in agent.api.get("/tools")}
