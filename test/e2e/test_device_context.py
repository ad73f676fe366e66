"""What a client's devices bring to its conversation: their data and their tools."""

import pytest

from harness.agent import Agent
from harness.devices import LIGHT, McpServer, Talker, host_agent
from harness.endpoint import Response
from harness.model import calls, says
from harness.names import unique


@pytest.fixture
def plant():
    return unique("plant")


def prompt_of(talker, model):
    model.script(says("ok"))
    assert talker.say("How is it?").text == "ok"
    return model.prompts.all[-1]


def test_the_latest_report_is_context_for_its_own_client_alone(agent, model, plant):
    agent_id = host_agent(agent, model, data_topics=[f"{plant}/{{deviceId}}/+"])
    talker, other = (Talker(agent.device(), agent_id) for _ in range(2))
    for topic, report in [("soil", {"is": "wet"}), ("soil", {"is": "dry"}), ("air", "not JSON")]:
        talker.client.publish(f"{plant}/{talker.id}/{topic}", report, qos=1)

    first = prompt_of(talker, model)
    assert [word in first.text for word in ("wet", "dry", "not JSON")] == [False, True, False]
    assert "dry" not in first.instructions + prompt_of(other, model).text
    talker.client.publish(f"{plant}/{talker.id}/soil", {"is": "damp"}, qos=1)
    second = prompt_of(talker, model).text
    assert ("damp" in second, "dry" in second) == (True, False)


@pytest.mark.parametrize("source", ["list", "callback"])
def test_a_client_gets_the_data_and_the_tool_type_of_its_devices(agent, model, plant, source):
    phone, lamp, stranger = agent.device(client_id=unique("a&b")), agent.device(), agent.device()
    owned = {"deviceId": lamp.id, "toolType": "lamp"}
    directory = agent.endpoint()
    directory.always(
        lambda request: (
            Response.json({"devices": [owned]})
            if (request.path, request.query) == ("/getDeviceInfo", {"clientId": [phone.id]})
            else Response(404)
        )
    )
    devices = [owned | {"clientId": phone.id}] if source == "list" else {"url": directory.url}
    topics = [f"{plant}/{{deviceId}}"]
    agent_id = host_agent(agent, model, devices=devices, data_topics=topics, mcp=True)
    for device, colour in [(lamp, "amber"), (stranger, "violet")]:
        device.publish(f"{plant}/{device.id}", {"colour": colour}, qos=1)
        McpServer(device, "lamp").announce()
    McpServer(lamp, "service", LIGHT | {"name": "erase"}).announce()

    prompt = prompt_of(Talker(phone, agent_id), model)
    assert ("amber" in prompt.text, "violet" in prompt.text) == (True, False)
    assert list(prompt.tools) == [f"{lamp.id}_light"]
    unrelated = prompt_of(Talker(agent.device(), agent_id), model)
    assert (unrelated.text, unrelated.tools) == ("How is it?", {})


def test_a_failing_callback_leaves_the_client_without_devices(agent, model):
    directory = agent.endpoint()
    directory.always(Response(500))
    talker = Talker(agent.device(), host_agent(agent, model, devices={"url": directory.url}))
    assert prompt_of(talker, model).text == "How is it?"


@pytest.fixture
def lamp(agent, model):
    """A client with an MCP server of its own."""
    agent_id = host_agent(agent, model, mcp=True)
    talker = Talker(agent.device(), agent_id)
    server = McpServer(talker.client, f"sda-{agent_id}")
    server.announce()
    return agent_id, talker, server


def test_a_device_lends_its_tools_to_its_own_conversation_alone(agent, model, lamp):
    agent_id, talker, server = lamp
    neighbour = Talker(agent.device(), agent_id)
    forged = f"$mcp-server/presence/{talker.id}/sda-{agent_id}"
    neighbour.client.publish(forged, b"", qos=1)
    model.script(calls("light", {"action": "dim"}), calls("light", {"action": "on"}), says("Lit."))

    assert talker.say("Light!").text == "Lit."
    assert server.calls.all == [{"name": "light", "arguments": {"action": "on"}}]
    assert "done" in model.prompts.all[-1].results[-1].text
    assert prompt_of(neighbour, model).tools == {}


def test_tools_follow_the_devices_announcements(model, lamp):
    _, talker, server = lamp
    assert list(prompt_of(talker, model).tools) == ["light"]
    server.change(LIGHT, {"name": "beep"})
    assert list(prompt_of(talker, model).tools) == ["light", "beep"]
    server.withdraw()
    assert prompt_of(talker, model).tools == {}


def test_a_devices_tools_fill_the_room_that_the_agents_own_leave(agent, model):
    own = [agent.tool("message__publish", topic_prefix="out/").ref for _ in range(126)]
    talker = Talker(agent.device(), host_agent(agent, model, mcp=True, tools=own))
    McpServer(talker.client, "lamp", *({"name": name} for name in "abc")).announce()

    offered = list(prompt_of(talker, model).tools)
    assert (len(offered), offered[-2:]) == (128, ["a", "b"])


def test_a_call_fails_when_its_device_goes_offline(model, lamp):
    _, talker, server = lamp
    server.is_stuck = True
    model.script(calls("light", {"action": "on"}), says("It is gone."))
    talker.send("textTalk", {"taskId": "t1", "text": "Light!"})
    server.calls.next()
    server.withdraw()

    assert talker.answer().text == "It is gone."
    assert "offline" in model.prompts.all[-1].results[0].text


def test_a_call_that_times_out_is_cancelled(agent, model):
    talker = Talker(agent.device(), host_agent(agent, model, mcp={"timeout_ms": 300}))
    server = McpServer(talker.client, "lamp")
    server.is_stuck = True
    server.announce()
    model.script(calls("light", {"action": "on"}), says("It is stuck."))

    talker.say("Light!")
    *_, call, notice = server.heard.until(lambda it: it["method"] == "notifications/cancelled")
    assert (call["method"], notice["params"]) == ("tools/call", {"requestId": call["id"]})


def test_a_key_that_the_json_library_reserves_is_refused_in_a_result(model, lamp):
    _, talker, server = lamp
    server.result = {"structuredContent": {"$serde_json::private::RawValue": "[1]"}}
    model.script(calls("light", {"action": "on"}), says("It failed."))

    talker.say("Light!")
    assert "is not MCP" in model.prompts.all[-1].results[0].text


def test_presence_that_only_the_retainer_has_is_found(host):
    with host() as broker, Agent(broker) as agent:
        device, model = agent.device(), agent.model()
        server = McpServer(device, "esp32")
        server.announce()
        talker = Talker(device, host_agent(agent, model, mcp={"nest_in_kwargs": True}))
        model.script(calls("light", {"action": "on"}), says("Lit."))

        talker.say("Light!")
        assert server.calls.next()["arguments"] == {"kwargs": {"action": "on"}}


def test_news_of_one_server_does_not_hide_the_retained_others(host):
    with host() as broker, Agent(broker) as agent:
        device, model = agent.device(), agent.model()
        for name in ("lamp", "crashed"):
            McpServer(device, name, LIGHT | {"name": name}).announce()
        talker = Talker(device, host_agent(agent, model, mcp=True))
        McpServer(device, "horn", {"name": "beep"}).announce()
        # As the will of the ESP32 library, which is not retained.
        device.publish(f"$mcp-server/presence/{device.id}/crashed", b"", qos=1)

        assert sorted(prompt_of(talker, model).tools) == ["beep", "lamp"]
