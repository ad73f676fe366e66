"""Access by the ways that only EMQX has: authentication, streams, queues, delays and roles."""

import pytest

from harness.agent import pipeline_definition
from harness.api import checked
from harness.broker import PLUGIN_PATH
from harness.emqx import Emqx
from harness.model import says
from harness.mqtt import NOT_AUTHORIZED
from harness.names import unique
from harness.steps import llm_loop, publish
from harness.wait import eventually

pytestmark = pytest.mark.emqx

AUTHENTICATOR = "/authentication/password_based:built_in_database"
PASSWORD = "Correct-horse-9"


@pytest.fixture(scope="module")
def shared_broker():
    queues = {"mq.enable": True, "durable_storage.mq_messages.n_shards": 2}
    with Emqx(config=queues | {"mqtt.exclusive_subscription": True}) as node:
        eventually(lambda: node.core.status("/queues") == 200, "queues to start")
        yield node


@pytest.fixture
def log_in(agent):
    """Turns authentication on, and gives a function that connects as a new user."""
    core = agent.broker.core
    kind = {"mechanism": "password_based", "backend": "built_in_database"}
    core.post("/authentication", kind | {"password_hash_algorithm": {"name": "sha256"}})

    def log_in(username, *, is_superuser=False, connect=agent.device, **options):
        user = {"user_id": username, "password": PASSWORD, "is_superuser": is_superuser}
        core.post(f"{AUTHENTICATOR}/users", user)
        return connect(username=username, password=PASSWORD, **options)

    yield log_in
    core.delete(AUTHENTICATOR)


def subscriptions(broker, client):
    return {row["topic"] for row in broker.core.get(f"/clients/{client.id}/subscriptions")}


def test_the_settings_name_the_authenticated_clients_that_are_operators(agent, log_in):
    agent.configure(operators={"usernames": ["lead", "browser"], "client_ids": ["console"]})

    assert log_in("lead").may_subscribe("$pipe/#")
    assert log_in("browser", websocket=True).may_subscribe("$pipe/#")
    assert log_in("anyone", client_id="console").may_subscribe("$pipe/#")
    assert not log_in("sensor").may_subscribe("$pipe/#")


def test_a_superuser_is_an_operator(agent, log_in):
    pipeline = agent.guarded_pipeline()

    assert pipeline.run("root's", by=log_in("root", is_superuser=True))["event"] == "root's"


def test_loopback_is_no_help_to_an_authenticated_client(agent, log_in):
    assert not log_in("local", connect=agent.operator).may_subscribe("$pipe/#")


def test_an_operator_who_is_struck_off_loses_subscriptions_and_calls(agent, log_in, out):
    agent.configure(operators={"usernames": ["former"]})
    former, request = log_in("former"), {"args": {"topic": "a", "payload": 1}}
    former.subscribe("$pipe/#")
    assert former.publish(f"{out.topic}/request/1", request, qos=1) == 0

    agent.configure(operators={"usernames": []})

    assert former.publish(f"{out.topic}/request/1", request, qos=1) == NOT_AUTHORIZED
    eventually(lambda: not subscriptions(agent.broker, former), "the subscription to go")


def test_what_emqx_denies_stays_denied_to_an_operator(agent):
    core, source = agent.broker.core, "/authorization/sources/file"
    before = core.get(source)
    core.put(source, before | {"rules": '{deny, all, all, ["$pipe/#"]}.\n{allow, all}.'})
    try:
        assert not agent.operator().may_subscribe("$pipe/#")
        assert agent.operator().may_subscribe("$sess/#")
        assert not agent.device().may_subscribe("$sess/#")
    finally:
        core.put(source, before)


@pytest.mark.parametrize(("prefix", "path"), [("$stream", "/streams"), ("$queue", "/queues")])
def test_a_device_neither_creates_nor_reads_a_store_of_the_agents_topics(agent, prefix, path):
    device, name = agent.device(), unique("store")

    def exists():
        return name in [row["name"] for row in agent.broker.core.get(path)["data"]]

    assert not device.may_subscribe(f"{prefix}/{name}/$pipe/#")
    assert not exists()

    assert agent.client.may_subscribe(f"{prefix}/{name}/$pipe/{name}/#")
    eventually(exists, "the operator's subscription to create it")
    assert not device.may_subscribe(f"{prefix}/{name}")
    assert not device.may_subscribe(f"{prefix}/{name}/harmless/#")
    assert device.may_subscribe(f"{prefix}/{unique('store')}/{unique('harmless')}/#")


@pytest.mark.parametrize("prefix", ["$s/earliest/", "$q/", "$exclusive/"])
def test_the_other_prefixes_lead_a_device_nowhere(agent, prefix):
    assert not agent.device().may_subscribe(f"{prefix}$pipe/#")


def test_a_delayed_publish_has_the_standing_of_its_sender(agent, out):
    pipeline, device = agent.guarded_pipeline(), agent.device()
    _ = pipeline.events
    delivered = agent.operator().subscribe(pipeline.topic)

    assert device.publish(f"$delayed/1/{out.topic}/request/1", {}, qos=1) == NOT_AUTHORIZED
    device.publish(f"$delayed/1/{pipeline.topic}", "a device's", qos=1)
    delivered.next()
    agent.client.publish(f"$delayed/1/{pipeline.topic}", "an operator's")

    assert pipeline.completed()["event"] == "an operator's"
    assert pipeline.counts()["started"] == 1


def test_two_delays_do_not_carry_a_device_to_a_tool(agent, out):
    for client, text in ((agent.device(), "a device's"), (agent.client, "an operator's")):
        request = {"args": {"topic": "a", "payload": text}}
        client.publish(f"$delayed/1/$delayed/1/{out.topic}/request/1", request, qos=1)
    agent.client.publish(f"$delayed/4/{out.prefix}end", b"")

    heard = out.messages.until(lambda message: message.topic.endswith("end"))
    assert b"a device's" not in [message.payload for message in heard]


def test_a_tools_delayed_publish_has_the_standing_of_its_run(agent):
    guarded = agent.guarded_pipeline()
    _ = guarded.events
    delivered = agent.operator().subscribe(guarded.topic)
    later = agent.tool("message__publish", topic_prefix=f"$delayed/1/{guarded.topic}")
    relay = agent.pipeline(publish(later, "$.event", topic=""))

    relay.run("a device's", by=agent.device())
    delivered.next()
    relay.run("an operator's")

    assert guarded.completed()["event"] == "an operator's"
    assert guarded.counts()["started"] == 1


def test_rest_publish_and_rules_are_operators(agent):
    pipeline, source, core = agent.guarded_pipeline(), unique("source"), agent.broker.core
    _ = pipeline.events
    republish = {"function": "republish", "args": {"topic": pipeline.topic, "payload": "rule"}}
    core.post("/rules", {"sql": f'SELECT * FROM "{source}"', "actions": [republish]})

    core.post("/publish", {"topic": pipeline.topic, "payload": "REST"})
    assert pipeline.completed()["event"] == "REST"
    agent.device().publish(source, {})
    assert pipeline.completed()["event"] == "rule"


def test_a_subscription_made_while_the_plugin_was_stopped_yields_nothing(agent, out):
    pipeline, device = agent.pipeline(publish(out, "done")), agent.device()
    agent.broker.stop_plugin()
    try:
        filters = ["$pipe/#", "$share/group/$cap/#", f"$stream/{unique('store')}/$pipe/#"]
        forbidden = [device.subscribe(topic_filter) for topic_filter in filters]
        allowed = device.subscribe(f"{out.prefix}#")
        _ = pipeline.events
    finally:
        agent.broker.start_plugin()

    pipeline.run("private")

    assert allowed.next().payload == b"done"
    eventually(lambda: len(subscriptions(agent.broker, device)) == 1, "the others to be removed")
    assert [message for inbox in forbidden for message in inbox.all] == []


def test_a_subscription_made_for_a_device_through_rest_is_removed(agent):
    device = agent.device()

    agent.broker.core.post(f"/clients/{device.id}/subscribe", {"topic": "$pipe/#"})
    device.subscribe("marker")

    eventually(lambda: subscriptions(agent.broker, device) == {"marker"}, "its removal")


def bearer(token):
    return {"auth": None, "headers": {"authorization": f"Bearer {token}"}}


@pytest.fixture(params=["user", "API key"])
def request_as(agent, request):
    """Gives a function that makes requests of the plugin with a new login of this role."""
    core = agent.broker.core

    def create(path, login):
        """An API key cannot create logins."""
        return checked(core.request("POST", path, login, **bearer(agent.broker.log_in())))

    def request_as(role):
        name = unique("login").replace("-", "_")
        if request.param == "user":
            user = {"username": name, "password": PASSWORD, "role": role, "description": ""}
            # EMQX lets no user with a list of scopes reach a plugin.
            create("/users", user | {"scopes": "unset"})
            options = bearer(core.post("/login", {"username": name, "password": PASSWORD})["token"])
        else:
            key = create("/api_key", {"name": name, "role": role, "desc": "", "enable": True})
            options = {"auth": (key["api_key"], key["api_secret"])}
        return lambda method, path, body=None: core.request(
            method, PLUGIN_PATH + path, body, **options
        )

    return request_as


def routes(agent, **params):
    """Every method and path of the API, with `params` filled in."""
    for path, methods in agent.api.get("/openapi.json")["paths"].items():
        for method in methods.keys() - {"parameters"}:
            yield method.upper(), path.format_map(Placeholders(params))


class Placeholders(dict):
    def __missing__(self, _name):
        return "any"


def test_a_viewer_reads_no_secret_and_changes_nothing(agent, model, request_as):
    model.always(says("ok"))
    pipeline = agent.pipeline(llm_loop(model))
    pipeline.run({})
    secret = unique("secret")
    url, headers = agent.endpoint().url, {"authorization": secret}
    http = agent.tool("http", method="get", url=url, headers=headers)
    config = {"server": "127.0.0.1:1", "database": "plant", "username": "a", "password": secret}
    connection = {"id": http.id, "type": "postgresql", "enable": False, "config": config}
    agent.api.post("/connections", connection)
    viewer, before = request_as("viewer"), agent.api.get("/export")

    assert viewer("GET", pipeline.path).json() == agent.api.get(pipeline.path)
    for method, path in routes(agent, type=http.type, id=http.id):
        answer = viewer(method, path, None if method == "GET" else pipeline_definition())
        assert (answer.status_code == 403) == (method != "GET"), (method, path)
        assert model.key not in answer.text, path
        assert secret not in answer.text, path

    assert agent.api.get("/export") == before


@pytest.mark.parametrize("role", ["administrator", "viewer"])
def test_a_user_of_a_namespace_gets_nothing(agent, out, request_as, role):
    namespace = unique("tenant")
    agent.broker.core.post(f"/mt/ns/{namespace}")
    tenant = request_as(f"ns:{namespace}::{role}")

    for method, path in routes(agent, type=out.type, id=out.id):
        assert tenant(method, path).status_code == 403, (method, path)
