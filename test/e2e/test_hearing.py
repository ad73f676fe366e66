"""The shell skips topics by their first byte, so each way of listening must open its own."""

import pytest

from harness.agent import Agent
from harness.devices import Talker, host_agent
from harness.model import says
from harness.steps import wait_for
from harness.wait import eventually

pytestmark = pytest.mark.emqx


def await_skipping(broker):
    ask = 'emqx_agent_hearing:may_matter(emqx_agent_hearing:table(), <<"unrelated">>).'
    eventually(lambda: broker.eval(ask) == "false", "unrelated topics to be skipped")


def waiting_for(agent, topic):
    pipeline = agent.pipeline(wait_for(topic))
    pipeline.trigger({"site": "yard"}, qos=1)
    pipeline.await_parked()
    return pipeline


def test_whatever_listens_on_a_new_first_byte_hears_the_next_message(host):
    with host() as broker, Agent(broker) as agent:
        await_skipping(broker)
        for topic in ("alarm/1", "/bell", "é/1"):
            assert agent.pipeline(trigger={"topic": topic}).run(1)["event"] == 1

        model = agent.model()
        model.script(says("ok"))
        talker = Talker(agent.device(), host_agent(agent, model, data_topics=["crop/{deviceId}"]))
        talker.client.publish(f"crop/{talker.id}", {"is": "ripe"}, qos=1)
        talker.say("How is it?")
        assert "ripe" in model.prompts.next().text

        edited = waiting_for(agent, "door/1")
        agent.api.put(edited.path, edited.definition | {"steps": []})
        agent.restart()
        await_skipping(broker)
        agent.client.publish("door/1", "shut")
        assert edited.completed()["heard"]["event"] == "shut"

        anywhere = waiting_for(agent, "${event.site}/gate")
        agent.client.publish("yard/gate", "open")
        assert anywhere.completed()["heard"]["event"] == "open"
