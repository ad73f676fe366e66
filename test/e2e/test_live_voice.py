"""Live voice against a server that checks signatures, and the sequences of EMQX's two demos."""

import json

import pytest

from harness.agent import Agent
from harness.devices import INSTRUCTIONS, McpServer, Talker, host_agent
from harness.endpoint import Response
from harness.model import calls, says
from harness.mqtt import Message
from harness.volcengine import APP_ID, OK, Volcengine, refusal
from harness.wait import Gate


@pytest.fixture
def cloud(agent):
    return Volcengine(agent.endpoint())


@pytest.fixture
def agent_id(agent, model, cloud):
    return host_agent(agent, model, rtc=cloud.rtc, mcp=True)


@pytest.fixture
def talker(agent, agent_id):
    return Talker(agent.device(), agent_id)


def test_the_command_line_demo(agent, agent_id, cloud):
    talker = Talker(agent.device(version=3), agent_id)
    assert talker.request("initializeSession", "req_1")["result"]["status"] == "sessionInitialized"
    chat = talker.request("startVoiceChat", "req_2")["result"]
    talker.send("destroySession")
    talker.client.close()

    assert cloud.admits(chat["token"]) == (chat["roomId"], chat["targetUserId"])
    ids = {"AppId": APP_ID, "RoomId": chat["roomId"], "TaskId": chat["taskId"]}
    config = cloud.rtc["config"]
    config["LLMConfig"]["SystemMessages"].insert(0, INSTRUCTIONS)
    users = {"TargetUserId": [chat["targetUserId"]], "UserId": chat["userId"]}
    assert cloud.starts.next() == ids | {"AgentConfig": users, "Config": config}
    assert cloud.stops.next() == ids


def test_the_desktop_demo(agent, agent_id, model, cloud):
    first = agent.device()
    first.close()
    will = Message(f"$mcp-server/presence/{first.id}/sda-{agent_id}", b"", 1, retain=True)
    client = agent.device(client_id=first.id, will=will)
    server = McpServer(client, f"sda-{agent_id}")
    server.announce()
    talker = Talker(client, agent_id)
    model.script(calls("light", {"action": "on"}), says("It is ", "on."))

    assert talker.request("initializeSession", "1").keys() == {"jsonrpc", "id", "result"}
    chat = talker.request("startVoiceChat", "2")["result"]
    assert all(isinstance(value, str) and value for value in chat.values())
    assert talker.say("Light on", "text-1").text == "It is on."
    server.withdraw()
    talker.send("stopVoiceChat", id="3")
    talker.send("destroySession")
    client.close()

    assert server.calls.next()["arguments"] == {"action": "on"}
    assert cloud.stops.next()["TaskId"] == chat["taskId"]


def test_starting_and_stopping_twice_does_each_once(talker, cloud):
    assert talker.request("stopVoiceChat")["result"]["taskId"] == ""
    first, second = (talker.request("startVoiceChat")["result"] for _ in range(2))
    stopped = [talker.request("stopVoiceChat")["result"] for _ in range(2)]

    assert first.pop("token") != second.pop("token")
    assert first == second
    assert stopped == [{"taskId": first["taskId"], "status": "voiceChatStopped"}] * 2
    assert (len(cloud.starts.all), len(cloud.stops.all)) == (1, 1)


@pytest.mark.parametrize("end", ["disconnect", "destroy", "delete"])
def test_a_chat_is_stopped_even_if_its_start_is_in_flight(agent, agent_id, talker, cloud, end):
    held = Gate()
    cloud.script(Response.json(OK, gate=held))
    talker.send("startVoiceChat", id="1")
    started = cloud.starts.next()
    {
        "disconnect": talker.client.close,
        "destroy": lambda: talker.send("destroySession"),
        "delete": lambda: agent.api.delete(f"/agents/{agent_id}"),
    }[end]()
    held.open()

    assert cloud.stops.next()["TaskId"] == started["TaskId"]


def test_a_chat_ends_at_its_time_limit_and_is_paid_for(agent, model, cloud):
    rtc = cloud.rtc | {"max_duration_ms": 300}
    talker = Talker(agent.device(), host_agent(agent, model, rtc=rtc, budget={"tokens": 1}))
    task_id = talker.request("startVoiceChat")["result"]["taskId"]

    stopped = talker.inbox.next()
    assert (stopped["method"], stopped["params"]) == ("voiceChatStopped", {"taskId": task_id})
    assert cloud.stops.next()["TaskId"] == task_id
    assert talker.request("startVoiceChat")["error"]["data"]["code"] == "budget_exceeded"


def test_a_start_of_unknown_outcome_is_stopped_until_that_succeeds(talker, cloud):
    cloud.script(refusal("AccessDenied"), Response(502), refusal("FlowLimitExceeded"))

    assert "AccessDenied" in talker.request("startVoiceChat")["error"]["message"]
    assert talker.request("startVoiceChat")["error"]["code"] == -32002
    assert [it["TaskId"] for it in cloud.stops.take(2)] == [cloud.starts.all[1]["TaskId"]] * 2


@pytest.mark.parametrize("kill", [False, True])
def test_a_restart_leaves_no_chat_running(host, kill):
    with host() as broker, Agent(broker) as agent:
        cloud = Volcengine(agent.endpoint())
        talker = Talker(agent.device(), host_agent(agent, agent.model(), rtc=cloud.rtc))
        task_id = talker.request("startVoiceChat")["result"]["taskId"]
        broker.restart(kill=kill)
        assert cloud.stops.next()["TaskId"] == task_id


def test_secrets_are_masked_and_survive_an_edit(agent, agent_id, talker, cloud):
    shown = agent.api.get(f"/agents/{agent_id}")
    tts = cloud.rtc["config"]["TTSConfig"]
    secrets = [cloud.rtc["app_key"], cloud.rtc["secret_key"], tts["ProviderParams"]["app"]["token"]]
    assert not [it for it in secrets if it in json.dumps([shown, agent.api.get("/export")])]

    agent.api.put(f"/agents/{agent_id}", shown | {"desc": "Edited"})
    cloud.admits(talker.request("startVoiceChat")["result"]["token"])
    assert cloud.starts.next()["Config"]["TTSConfig"] == tts
