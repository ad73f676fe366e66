"""The OpenAPI document against what the routes really take and give."""

import json
import re

from jsonschema import Draft202012Validator

from harness.devices import host_agent
from harness.model import says
from harness.runs import approval_for, ended
from harness.steps import llm_loop, publish


def test_every_reference_and_parameter_is_defined(agent):
    document = agent.api.get("/openapi.json")

    assert document["openapi"].startswith("3.1")
    assert set(document["paths"]["/tools/{type}/{id}"]) == {"get", "put", "delete"}
    names = set(re.findall(r'"\$ref": "([^"]*)"', json.dumps(document)))
    assert names <= {f"#/components/schemas/{name}" for name in document["components"]["schemas"]}
    for operations in document["paths"].values():
        assert all(all(operation["parameters"]) for operation in operations.values())


def test_requests_and_answers_satisfy_their_schemas(agent, model, out):
    document = agent.api.get("/openapi.json")

    def check(value, part):
        schema = part["content"]["application/json"]["schema"]
        Draft202012Validator(schema | {"components": document["components"]}).validate(value)

    def call(method, route, *params, body=None, query=""):
        operation = document["paths"][route][method]
        if body is not None:
            check(body, operation["requestBody"])
        path = re.sub(r"\{\w+\}", "{}", route).format(*params)
        answer = agent.api.request(method.upper(), path + query, body)
        assert answer.is_success, answer.text
        check(answer.json(), next(iter(operation["responses"].values())))
        return answer.json()

    model.always(says("Yes."))
    valve = agent.publisher(approval={"within_ms": 600_000})
    pipeline = agent.pipeline(llm_loop(model, persistent=True), publish(valve, "close"))
    pipeline.trigger({})
    request = approval_for(agent.api, valve.ref)
    call("get", "/approvals")
    call("post", "/approvals/{id}", request["id"], body={"approve": False})
    ended(agent.api, request["iid"])
    call("get", "/runs/{iid}", request["iid"])
    call("post", "/runs/{iid}/retry", request["iid"])
    call("post", "/runs/{iid}/cancel", request["iid"])
    call("post", "/runs/retry", body={"pipeline_id": pipeline.id, "per_second": 5})
    call("post", "/pipelines/{id}/test", pipeline.id, body={"replay": request["iid"]})
    call("post", "/pipelines/{id}/trigger", agent.pipeline().id, body={"event": 1})
    call("get", "/pipelines/{id}/versions", pipeline.id)
    call("post", "/pipelines/{id}/versions/{version}/restore", pipeline.id, 1)
    args = {"topic": "a", "payload": 1}
    call("post", "/tools/{type}/{id}/invoke", out.type, out.id, body={"args": args})
    turn = call("post", "/agents/{id}/chat", host_agent(agent, model), body={"text": "Well?"})
    call("get", "/sessions/{sid}", turn["sid"])
    call("post", "/import", body={"tools": [out.definition]}, query="?dry_run=true")
    for route in ("/runs", "/sessions", "/export", "/providers", "/status", "/usage", "/activity"):
        call("get", route)
    call("get", "/connections/statuses")
    call("get", "/whoami")
    call("get", "/websockets")
    call("get", "/runs/{iid}/live", request["iid"])
