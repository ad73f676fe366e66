"""What a device, and a page of another site, is kept from on either host."""

import httpx
import pytest

from harness.agent import pipeline_definition
from harness.model import calls, says
from harness.mqtt import NOT_AUTHORIZED, Message, encode
from harness.names import unique
from harness.steps import call_tool, llm_loop, publish
from harness.wait import eventually

RESERVED = ["$cap/#", "$cap/+/+/response/+", "$cap/tmp/response/+", "$sess/out/+", "$pipe/#"]


@pytest.fixture(params=["tcp", "websocket"])
def device(agent, request):
    """A WebSocket client is a device even on 127.0.0.1."""
    return agent.device(websocket=request.param == "websocket")


@pytest.fixture
def guarded(agent):
    return agent.guarded_pipeline()


def assert_nothing_ran(pipeline):
    assert pipeline.run("an operator's")["event"] == "an operator's"
    assert pipeline.counts()["started"] == 1


def test_a_device_triggers_an_ordinary_pipeline_and_hears_its_result(agent, device, out):
    heard = device.subscribe_json(f"{out.prefix}#")
    pipeline = agent.pipeline(publish(out, "$.event"))

    pipeline.run({"celsius": 21}, by=device, qos=1)

    assert heard.next() == {"celsius": 21}


@pytest.mark.parametrize("prefix", ["", "$share/group/"])
def test_a_device_cannot_subscribe_to_the_agents_topics(agent, device, prefix):
    for topic_filter in RESERVED:
        assert not device.may_subscribe(prefix + topic_filter), topic_filter
        assert agent.client.may_subscribe(prefix + topic_filter), topic_filter


def test_a_leading_wildcard_shows_a_device_nothing_of_a_run(agent, device, out):
    heard = device.subscribe("+/+/+/+/#")

    agent.pipeline(publish(out, "done", topic="a/b/c")).run("private")
    agent.client.publish("the/very/last/one", b"")

    topics = [m.topic for m in heard.until(lambda m: m.topic == "the/very/last/one")]
    assert not [topic for topic in topics if topic.startswith("$")]


@pytest.mark.parametrize("qos", [1, 2])
def test_a_device_cannot_call_a_tool(device, out, qos):
    request = {"args": {"topic": "a", "payload": "a device's"}}

    device.publish(f"{out.topic}/request/1", request, qos=qos)

    out.call({"topic": "a", "payload": "an operator's"})
    assert [message.payload for message in out.drained()] == [b"an operator's"]


@pytest.mark.parametrize(("version", "qos"), [(5, 0), (5, 1), (3, 0), (3, 1)])
def test_a_device_cannot_spend_a_providers_credit(agent, model, version, qos):
    model.always(says("ok"))
    session, device = agent.session(model), agent.device(version=version)

    device.publish(f"$sess/in/{session.sid}", session.first_request("a device's"), qos=qos)
    device.publish(unique("after"), b"", qos=1)

    assert session.ask("an operator's")["type"] == "final"
    assert [prompt.text for prompt in model.prompts.all] == ["an operator's"]


def test_a_device_cannot_forge_an_event_or_a_response(agent, device, out):
    for topic in ("$pipe/p/inst/1/events", f"{out.topic}/response/1", "$sess/out/s"):
        heard = agent.client.subscribe(topic)

        assert device.publish(topic, "forged", qos=1) == NOT_AUTHORIZED

        agent.client.publish(topic, "true")
        assert heard.next().payload == b"true"


def test_a_username_that_nobody_checked_makes_no_operator(agent):
    agent.configure(operators={"usernames": ["lead"], "client_ids": ["lead"]})

    assert not agent.device(username="lead", client_id="lead").may_subscribe("$pipe/#")


def test_loopback_can_lose_its_trust_and_with_it_its_subscriptions(agent, out):
    pipeline = agent.pipeline(publish(out, "done"))
    pipeline.run({})

    agent.configure(operators={"trust_loopback": False})
    agent.client.publish(pipeline.topic, {})

    out.messages.take(2)
    out.drained()
    assert len(pipeline.events.all) == 2
    assert not agent.operator().may_subscribe("$pipe/#")


def test_a_pipeline_for_operators_ignores_a_device(device, guarded):
    guarded.trigger("a device's", by=device, qos=1)

    assert_nothing_ran(guarded)


@pytest.mark.parametrize("holder", ["step", "model", "nested step", "on_failure"])
def test_a_pipeline_that_holds_a_meta_tool_ignores_a_device(agent, model, holder):
    model.always(says("ok"))
    meta = agent.tool("agent__query_tools")
    step = call_tool(meta, {"type": meta.type, "id": meta.id})
    fields = {
        "step": {"steps": [step]},
        "model": {"steps": [llm_loop(model, meta)]},
        "nested step": {
            "steps": [{"id": "each", "type": "foreach", "items": [1], "steps": [step]}]
        },
        "on_failure": {"on_failure": [step]},
    }
    pipeline = agent.pipeline(**fields[holder])

    pipeline.trigger("a device's", by=agent.device(), qos=1)

    assert_nothing_ran(pipeline)


@pytest.mark.parametrize("relay_by", ["step", "model"])
def test_a_device_reaches_no_meta_tool_by_way_of_other_pipelines(agent, model, relay_by):
    meta = agent.tool("agent__query_tools")
    builder = agent.pipeline(call_tool(meta, {"type": meta.type, "id": meta.id}))
    to_builder = agent.tool("message__publish", topic_prefix=builder.topic)
    model.always(
        lambda prompt: (
            says("sent")
            if prompt.results
            else calls(to_builder.function, {"topic": "", "payload": prompt.turns[0].json["event"]})
        )
    )
    steps = {"step": publish(to_builder, "$.event", topic=""), "model": llm_loop(model, to_builder)}
    second = agent.pipeline(steps[relay_by])
    to_second = agent.tool("message__publish", topic_prefix=second.topic)
    first = agent.pipeline(publish(to_second, "$.event", topic=""))
    _ = second.events, builder.events

    first.run({"from": "device"}, by=agent.device())
    second.completed()
    first.run({"from": "operator"})

    assert builder.completed()["event"] == {"from": "operator"}
    assert builder.counts()["started"] == 1


def test_a_device_cannot_end_the_wait_of_a_pipeline_for_operators(agent):
    topic = unique("go")
    pipeline = agent.guarded_pipeline(
        {"id": "wait", "type": "wait", "topic": topic, "result_path": "$.heard"}
    )
    pipeline.trigger({})
    pipeline.await_parked()

    agent.device().publish(topic, "a device's", qos=1)
    agent.client.publish(topic, "an operator's")

    assert pipeline.completed()["heard"]["event"] == "an operator's"


@pytest.mark.parametrize("topic", ["$cap/a/b/request/1", "$sess/in/s", "$delayed/1/$pipe/p"])
def test_no_tool_publishes_to_the_agents_topics(agent, topic):
    tool = agent.tool("message__publish", topic_prefix="")

    assert tool.call({"topic": topic, "payload": {}})["code"] == "invalid_arguments"


def test_a_will_has_the_standing_of_its_client(agent, guarded):
    _ = guarded.events
    wills = agent.operator().subscribe(guarded.topic)

    for connect, text in ((agent.device, b"a device's"), (agent.operator, b"an operator's")):
        connect(will=Message(guarded.topic, text)).drop()
        assert wills.next().payload == text

    assert guarded.completed()["event"] == "an operator's"
    assert guarded.counts()["started"] == 1


def test_a_devices_will_calls_no_tool(agent, out):
    for connect, text in ((agent.device, "a device's"), (agent.operator, "an operator's")):
        request = encode({"args": {"topic": "a", "payload": text}})
        connect(will=Message(f"{out.topic}/request/{unique('will')}", request)).drop()

    assert out.messages.next().payload == b"an operator's"
    assert out.drained() == []


def test_refusals_are_logged_at_a_bounded_rate_with_their_remedy(agent):
    device, attempts = agent.device(), 300

    def refusals():
        lines = agent.broker.log.splitlines()
        return [line for line in lines if "access_denied" in line and device.id in line]

    def refuse_one():
        assert device.publish("$sess/in/s", {}, qos=1) == NOT_AUTHORIZED

    first = eventually(lambda: refuse_one() or refusals(), "a refusal to be logged")[0]
    for _ in range(attempts):
        refuse_one()

    assert "$sess/in/s" in first
    assert "operators.usernames" in first
    assert len(refusals()) < attempts / 5


def test_rest_needs_credentials(agent):
    for method in ("GET", "POST"):
        assert httpx.request(method, f"{agent.api.url}/tools", trust_env=False).status_code == 401


def post_with_cookie(agent, headers):
    """The status of a change made with the login cookie alone, and whether it was made."""
    definition = pipeline_definition()
    cookie = {"cookie": f"emqx_auth={agent.broker.log_in()}"}
    url = f"{agent.api.url}/pipelines"
    status = httpx.post(url, json=definition, headers=cookie | headers, trust_env=False).status_code
    return status, agent.api.status(f"/pipelines/{definition['pipeline_id']}") == 200


@pytest.mark.parametrize(
    "headers",
    [
        {"origin": "https://elsewhere.example"},
        {"origin": "http://127.0.0.1:1"},
        {"origin": "null"},
        {"referer": "https://elsewhere.example/page"},
        {"sec-fetch-site": "cross-site"},
        {"sec-fetch-site": "same-site"},
    ],
    ids=str,
)
def test_a_cookie_makes_no_change_from_another_site(agent, headers):
    assert post_with_cookie(agent, headers) == (403, False)


def test_a_cookie_makes_changes_from_the_brokers_own_pages(agent):
    origin = agent.broker.url.removesuffix("/api/v5")

    for headers in ({"origin": origin}, {"sec-fetch-site": "same-origin"}):
        assert post_with_cookie(agent, headers) == (201, True)
