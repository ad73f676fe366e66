"""Agents, text turns, access and the chat box."""

import json

import pytest

from harness.devices import INSTRUCTIONS, Talker, agent_definition, host_agent
from harness.emqx import cluster
from harness.examples import examples
from harness.model import Model, Usage, calls, failure, says
from harness.mqtt import NOT_AUTHORIZED, Client, RefusedError
from harness.wait import Gate


@pytest.fixture
def agent_id(agent, model):
    return host_agent(agent, model)


@pytest.fixture
def talker(agent, agent_id):
    return Talker(agent.device(), agent_id)


def test_the_manuals_agents_are_accepted(agent, model):
    shown = (it.text for it in examples("docs/device-agents.md") if it.language == "json")
    first, *additions = map(json.loads, shown)
    agent.api.post("/agents", first | model.choice)
    model.always(says("It is."))

    for addition in additions:
        agent.api.put(f"/agents/{first['id']}", first | model.choice | addition)

    assert Talker(agent.device(), first["id"]).say("Is the lamp on?").text == "It is."


def test_an_agent_has_a_budget_is_exported_and_keeps_its_tools(agent, model, out):
    agent_id = host_agent(agent, model, tools=[out.ref])

    assert agent.api.get(f"/agents/{agent_id}")["budget"]["tokens"] > 0
    assert agent_id in [it["id"] for it in agent.api.get("/export")["agents"]]
    assert "data_topics" in agent.api.get("/schemas")["agent"]["properties"]
    assert agent.api.request("DELETE", out.path).status_code == 409
    agent.api.delete(f"/agents/{agent_id}")
    agent.api.delete(out.path)


@pytest.mark.parametrize(
    ("fields", "field"),
    [
        ({"id": "a/b"}, "id"),
        ({"tools": ["http@missing"]}, "tools[0]"),
        ({"tools": ["agent__create_tool@any"]}, "tools[0]"),
        ({"data_topics": ["plant/+/state"]}, "data_topics[0]"),
        ({"data_topics": ["plant/{deviceId}/#", "plant/a/{deviceId}"]}, "data_topics[1]"),
        ({"devices": [{"clientId": "c", "deviceId": "+"}]}, "devices[0].deviceId"),
        ({"devices": {"url": "ftp://localhost"}}, "devices.url"),
        ({"mcp": "yes"}, "mcp"),
    ],
)
def test_a_faulty_agent_is_refused_by_its_field(agent, model, fields, field):
    refusal = agent.api.request("POST", "/agents", agent_definition(model, **fields))
    assert (refusal.status_code, refusal.json()["field"]) == (400, field)


@pytest.mark.parametrize("version", [3, 5])
def test_a_turn_streams_and_uses_the_agents_tools(agent, model, out, version):
    talker = Talker(agent.device(version=version), host_agent(agent, model, tools=[out.ref]))
    audit = agent.client.subscribe_json(f"{out.topic}/response/+")
    held = Gate()
    model.script(calls(out.function, {"topic": "lamp", "payload": "on"}), says("It ", held, "is."))

    assert talker.request("initializeSession")["result"] == {"status": "sessionInitialized"}
    talker.send("textTalk", {"taskId": "t1", "text": "Lamp on"})
    assert talker.inbox.next()["params"] == {"taskId": "t1", "textDelta": "It "}
    held.open()

    rest = talker.answer()
    assert (rest.text, rest.messages[-1]["params"]) == ("is.", {"taskId": "t1"})
    assert (out.messages.next().payload, audit.next()["status"]) == (b"on", "ok")
    assert model.prompts.next().instructions == INSTRUCTIONS


def test_turns_are_answered_in_order_and_never_interleaved(talker, model):
    model.always(lambda prompt: says("about ", prompt.turns[-1].text))
    for number in range(8):
        talker.send("textTalk", {"taskId": "same", "text": str(number) * (number != 3)})

    answers = [talker.answer() for _ in range(8)]
    assert [it.text for it in answers] == [f"about {n}" * (n != 3) for n in range(8)]
    assert answers[3].error["code"] == -32602


def test_a_conversation_lasts_until_it_is_destroyed(agent, agent_id, talker, model):
    model.always(says("Noted."))
    talker.say("I am Ada")
    talker.client.connect()
    talker.request("initializeSession")
    talker.say("Who am I?")
    Talker(agent.device(), agent_id).say("And I?")
    talker.send("destroySession")
    talker.say("And now?")

    assert ["Ada" in prompt.text for prompt in model.prompts.all] == [True, True, False, False]
    assert all(it.get("method") != "destroySession" for it in talker.inbox.all)


def test_destroying_a_session_closes_its_turns(talker, model):
    model.always(says("Well", Gate()))
    for task_id in "ab":
        talker.send("textTalk", {"taskId": task_id, "text": "Hello"})
    talker.inbox.next()
    talker.send("destroySession")

    assert [talker.answer().error["data"]["code"] for _ in "ab"] == ["stopped"] * 2


def test_the_agent_ends_a_session_when_it_is_deleted_or_idle(agent, model, agent_id, talker):
    talker.request("initializeSession")
    agent.api.delete(f"/agents/{agent_id}")
    assert talker.inbox.next()["method"] == "destroySession"

    agent.configure(sessions={"idle_timeout_ms": 300})
    idler = Talker(agent.device(), host_agent(agent, model))
    idler.request("initializeSession")
    assert idler.inbox.next() == {"jsonrpc": "2.0", "method": "destroySession", "params": {}}


def test_a_failed_turn_is_closed_and_a_cut_stream_is_not_repeated(talker, model):
    model.script(failure(401, f"bad key {model.key}"), says("It ", cut=True), says("It is."))

    error = talker.say("Hello").error
    assert error["code"] == -32002
    assert model.key not in error["message"]
    assert talker.say("Hello").text == "It is."


def test_each_client_has_a_budget_that_destroying_does_not_refill(agent, model):
    agent_id = host_agent(agent, model, budget={"tokens": 10_000})
    model.always(says("ok", usage=Usage(input=11_000)))
    spender = Talker(agent.device(), agent_id)
    spender.say("One")
    spender.send("destroySession")

    assert spender.say("Two").error["data"]["code"] == "budget_exceeded"
    assert Talker(agent.device(), agent_id).say("One").text == "ok"


def test_faulty_messages_get_json_rpc_errors(talker):
    call = {"jsonrpc": "2.0", "id": 7}
    cases = [
        ("{not json", None, -32700),
        ([call], None, -32600),
        (call, 7, -32600),
        (call | {"method": "dance"}, 7, -32601),
        (call | {"method": "initializeSession", "params": 3}, 7, -32602),
        (call | {"method": "startVoiceChat"}, 7, -32001),
    ]
    for payload, request_id, code in cases:
        talker.client.publish(talker.topic, payload, qos=1)
        response = talker.inbox.next()
        assert (response["id"], response["error"]["code"]) == (request_id, code)

    talker.client.publish(talker.topic, call | {"result": {}}, qos=1)
    talker.client.publish(talker.topic, call | {"method": "initializeSession"}, qos=1, retain=True)
    talker.send("dance")
    assert "result" in talker.request("initializeSession", 8)


def test_a_device_has_only_its_own_client_id(agent, agent_id, model):
    device = agent.device()
    assert device.publish(f"$agent/{agent_id}/other", {}, qos=1) == NOT_AUTHORIZED
    assert device.publish(f"$agent-client/other/{agent_id}", {}, qos=1) == NOT_AUTHORIZED
    for topic_filter in (
        "$agent/#",
        "$agent/+/+",
        f"$agent/{agent_id}/#",
        "$agent-client/#",
        "$agent-client/other/#",
        f"$share/group/$agent-client/+/{agent_id}",
    ):
        with pytest.raises(RefusedError):
            device.subscribe(topic_filter)

    own = device.subscribe("$agent/not-hosted/#")
    agent.device().publish("$agent/not-hosted/anyone", "hello")
    assert own.next().payload == b"hello"
    model.always(says("ok"))
    assert Talker(agent.client, agent_id, "behind-a-gateway").say("Hello").text == "ok"


def test_a_subscription_older_than_the_agent_gets_nothing_of_it(agent, model):
    definition, device = agent_definition(model), agent.device()
    heard = device.subscribe(f"$agent-client/+/{definition['id']}", qos=1)
    agent.api.post("/agents", definition)

    Talker(agent.device(), definition["id"]).request("initializeSession")
    # On a topic of its own, since EMQX soon takes the subscription away.
    markers = device.subscribe(f"marker/{device.id}", qos=1)
    agent.client.publish(f"marker/{device.id}", "", qos=1)
    markers.next()
    assert not any(message.payload for message in heard.all)


def test_a_rest_user_chats_in_a_conversation_of_their_own(agent, agent_id, talker, model):
    held, path = Gate(), f"/agents/{agent_id}/chat"
    model.script(says("Noted."), says("Hel", held, "lo"))
    talker.say("I am Ada")

    begun = agent.api.post(f"{path}?cursor=0", {"client_id": talker.id, "text": "Hi"})
    assert not begun["finished"]
    held.open()
    while not (answer := agent.api.get(f"{path}/{begun['task_id']}"))["finished"]:
        pass

    assert answer["text"] == "Hello"
    assert model.prompts.all[1].text == "Hi"
    assert agent.api.request("POST", path, {"text": " "}).status_code == 400
    assert agent.api.status(f"{path}/unknown") == 404


@pytest.mark.emqx
def test_a_conversation_and_device_data_follow_a_client_to_another_node():
    with cluster(2) as nodes:
        model = Model(nodes[0])
        model.always(says("Noted."))
        definition = agent_definition(model, data_topics=["plant/{deviceId}/state"])
        nodes[0].api.post("/agents", definition)
        nodes[1].api.get("/agents")
        for node, text in zip(nodes, ("I am Ada", "Who am I?"), strict=True):
            client = Client.device(node, client_id="rover")
            if node is nodes[0]:
                client.publish("plant/rover/state", {"soil": "dry"}, qos=1)
            Talker(client, definition["id"]).say(text)
            client.close()
        model.close()

    assert all(word in model.prompts.all[1].text for word in ("Ada", "dry"))
