"""Two core nodes and a replicant. Tests share them, since a node takes long to start.

No test can tell which node owns a key, so those about owners use enough keys to meet every node.
"""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import replace

import httpx
import pytest

from harness.agent import Agent, await_routes, pipeline_definition
from harness.broker import BOOT_PATIENCE
from harness.devices import Talker, host_agent
from harness.emqx import cluster, cluster_node
from harness.handles import Pipeline, Tool
from harness.model import Usage, calls, failure, says, set_result
from harness.names import unique
from harness.package import TARBALL
from harness.runs import ended, listed
from harness.steps import closed_object, llm_loop, publish, wait_for
from harness.volcengine import Volcengine
from harness.wait import Gate, eventually

pytestmark = pytest.mark.emqx

KEYS = [f"key{n}" for n in range(12)]
BUDGET = {"tokens": 10_000, "period_ms": 86_400_000, "key": "event.key"}


def members(node):
    with suppress(httpx.TransportError):
        if (answer := node.api.request("GET", "/status")).is_success:
            return {row["node"] for row in answer.json()["nodes"]}
    return None


def await_members(nodes):
    names = {node.node for node in nodes}
    eventually(lambda: all(members(n) == names for n in nodes), f"{names} to meet", BOOT_PATIENCE)


@pytest.fixture(scope="module")
def shared_nodes():
    with cluster(2, replicants=1, streams=False) as nodes:
        yield nodes


@pytest.fixture
def nodes(shared_nodes):
    for node in shared_nodes:
        if not node.is_running:
            node.start()
    await_members(shared_nodes)
    logged = [len(node.log) for node in shared_nodes]
    yield shared_nodes
    for node, start in zip(shared_nodes, logged, strict=True):
        print(node.node, node.log[start:])


@pytest.fixture
def agents(nodes):
    with ExitStack() as stack:
        yield [stack.enter_context(Agent(node)) for node in nodes]


@pytest.fixture
def agent(agents):
    return agents[0]


@pytest.fixture
def model(agent, nodes):
    """Answers with how many inputs its conversation holds."""
    model = agent.model()
    model.always(count_inputs)
    path = f"/ai/providers/{model.provider}"
    eventually(lambda: all(node.core.status(path) == 200 for node in nodes), "the provider")
    return model


def count_inputs(prompt, *gates):
    return says(*gates, str(sum(turn.role == "user" for turn in prompt.turns)))


def watched(agents, *steps, **fields):
    """A pipeline whose lifecycle events reach the first node's client from every node."""
    pipeline = agents[0].pipeline(*steps, **fields)
    _ = pipeline.events
    await_routes(agents)
    return pipeline


def remembering(agents, model, *tools, **fields):
    step = llm_loop(model, *tools, persistent=True, key_expression="event.key", **fields)
    return watched(agents, step)


def answers(pipeline, by):
    return [pipeline.run({"key": key}, by=by.client)["answer"] for key in KEYS]


def test_a_change_on_any_node_is_live_on_all_once_it_is_answered(agents, out):
    pipeline = watched(agents)

    for version, editor in enumerate(agents):
        editor.api.put(pipeline.path, pipeline.definition | {"steps": [publish(out, version)]})
        for sender in reversed(agents):
            pipeline.run({}, by=sender.client)
            assert out.messages.next().json == version

    agents[1].api.put(pipeline.path, pipeline.definition | {"active": False})
    agents[2].api.delete(pipeline.path)
    assert [agent.api.status(pipeline.path) for agent in agents] == [404] * 3


def test_a_meta_tools_change_reaches_nodes_that_nobody_asks(agents, out):
    update, moved = agents[0].tool("agent__update_tool"), f"{out.prefix}moved/"
    await_routes(agents)

    change = {"type": out.type, "id": out.id, "definition": {"topic_prefix": moved}}
    assert update.call(change)["status"] == "ok"

    def topics():
        tools = [Tool(agent.client, out.definition) for agent in agents]
        return {tool.call({"topic": "a", "payload": 1})["result"]["topic"] for tool in tools}

    eventually(lambda: topics() == {f"{moved}a"}, "every node to use the new prefix")


def test_concurrent_edits_on_different_nodes_are_all_kept(agents):
    edits = [(agent, pipeline_definition()) for _ in range(10) for agent in agents]

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda edit: edit[0].api.post("/pipelines", edit[1]), edits))

    first, *others = [agent.api.get("/pipelines") for agent in agents]
    assert {row["pipeline_id"] for row in first} >= {edit["pipeline_id"] for _, edit in edits}
    assert others == [first, first]


def test_only_one_of_the_nodes_that_create_the_same_tool_succeeds(agents):
    tool = {"type": "message__publish", "id": unique("tool"), "desc": "Raced for"}

    def create(agent):
        return agent.api.request("POST", "/tools", tool | {"topic_prefix": f"{agent.client.id}/"})

    with ThreadPoolExecutor() as pool:
        statuses = [answer.status_code for answer in pool.map(create, agents)]

    assert sorted(statuses) == [201, 409, 409]
    path, winner = f"/tools/message__publish/{tool['id']}", agents[statuses.index(201)]
    assert {agent.api.get(path)["topic_prefix"] for agent in agents} == {f"{winner.client.id}/"}


@pytest.mark.parametrize("qos", [0, 1, 2])
def test_one_event_starts_one_run_and_every_node_counts_them_all(agents, out, qos):
    pipeline = watched(agents, publish(out, "$.event"))
    for agent in agents:
        agent.client.subscribe(pipeline.topic)

    for n in range(30):
        pipeline.trigger(n, by=agents[n % 3].client, qos=qos)

    assert sorted(message.json for message in out.messages.take(30)) == list(range(30))
    eventually(lambda: pipeline.counts()["completed"] == 30, "the runs to end")
    views = [Pipeline(agent.client, pipeline.definition) for agent in agents]
    assert [view.counts()["received"] for view in views] == [30] * 3
    assert out.drained() == []


def test_every_node_lists_the_runs_and_the_statuses_of_all(agents, nodes, out):
    pipeline = watched(agents)
    for agent in agents:
        pipeline.run({}, by=agent.client, qos=1)

    for agent in agents:
        runs = listed(agent.api, 3, pipeline_id=pipeline.id)
        assert {run["node"] for run in runs} == {node.node for node in nodes}
        assert {ended(agent.api, run["iid"])["status"] for run in runs} == {"completed"}
        assert agent.api.get("/tools/statuses")[out.ref]["status"] == "running"
        chart = agent.api.get("/activity", pipeline_id=pipeline.id)["pipelines"][pipeline.id]
        assert chart["total"]["runs"] == sum(bar["runs"] for bar in chart["bars"]) == 3


def test_a_tool_is_called_once_from_any_node(agents, out):
    responses = agents[0].client.subscribe_json(f"{out.topic}/response/+")
    await_routes(agents)

    for n, agent in enumerate(agents):
        agent.client.publish(f"{out.topic}/request/{n}", {"args": {"topic": "a", "payload": n}})
        assert responses.next()["req_id"] == str(n)

    assert [message.json for message in out.messages.take(3)] == [0, 1, 2]
    assert out.drained() == []


def test_a_device_is_kept_out_on_every_node_and_settings_reach_them_all(agents):
    assert not any(agent.device().may_subscribe("$pipe/#") for agent in agents)

    agents[0].configure(operators={"trust_loopback": False})

    assert not any(agent.client.may_subscribe("$pipe/#") for agent in agents)


def test_frames_from_any_node_reach_one_session_in_order(agents, model):
    sessions = [agents[0].session(model) for _ in KEYS]
    await_routes(agents)

    for session in sessions:
        for turn, sender in enumerate(agents):
            for n in range(3 * turn, 3 * turn + 3):
                frame = session.first_request(n) | {"persistent": True, "iid": str(n)}
                sender.client.publish(f"$sess/in/{session.sid}", frame)
            finals = [session.expect("final") for _ in range(3)]
            assert [(int(f["iid"]), int(f["text"])) for f in finals] == [
                (n, n + 1) for n in range(3 * turn, 3 * turn + 3)
            ]


def test_a_tool_result_can_come_through_another_node_than_its_request(agents, model):
    model.always(lambda p: says(p.results[0].text) if p.results else calls("read", {"n": 1.5}))
    sessions = [agents[0].session(model) for _ in KEYS]
    await_routes(agents)

    for n, session in enumerate(sessions):
        session.request("read it", tools=[{"name": "read", "description": "Reads."}])
        call = session.expect("tool_request")
        result = {"call_id": call["call_id"], "response": {"status": "ok", "result": n}}
        agents[1 + n % 2].client.publish(
            f"$sess/in/{session.sid}", {"type": "tool_result"} | result
        )

        assert call["args"] == {"n": 1.5}
        assert session.expect("final")["text"] == str(n)


def test_a_bad_frame_is_answered_wherever_its_session_is(agents, model):
    sessions = [agents[0].session(model) for _ in KEYS]
    await_routes(agents)

    for session in sessions:
        session.send({"type": "request", "input": "no model is named"})
        session.send("not JSON")
        assert [session.end()["type"] for _ in range(2)] == ["error", "error"]


def test_every_node_lists_shows_and_ends_every_session(agents, model):
    idle, busy = ([agents[0].session(model) for _ in range(6)] for _ in range(2))
    await_routes(agents)
    for session in idle:
        session.ask("remember me", persistent=True)
    model.always(says(Gate()))
    for session in busy:
        session.request("take your time")
    model.prompts.take(12)

    expected = {s.sid: "idle" for s in idle} | {s.sid: "busy" for s in busy}
    for agent in agents:
        shown = {row["sid"]: row["status"] for row in agent.api.get("/sessions")["data"]}
        assert shown.items() >= expected.items()
        assert {s.sid: agent.api.get(s.path)["status"] for s in idle + busy} == expected

    for session in idle + busy:
        agents[2].api.delete(session.path)
        assert agents[1].api.status(session.path) == 404


def test_a_persistent_step_keeps_its_conversation_across_nodes(agents, model):
    pipeline = remembering(agents, model)

    assert [answers(pipeline, agent) for agent in agents] == [[n] * len(KEYS) for n in (1, 2, 3)]


def test_runs_on_several_nodes_take_turns_in_one_conversation(agents, model):
    pipeline = remembering(agents, model)

    for n in range(12):
        pipeline.trigger({"key": "one"}, by=agents[n % 3].client)

    assert sorted(pipeline.completed()["answer"] for _ in range(12)) == list(range(1, 13))


def test_a_conversation_on_another_node_calls_tools_and_gives_results_and_errors(
    agents, model, out
):
    def converse(prompt):
        if prompt.results:
            return set_result({"celsius": 20.5})
        return calls(out.function, {"topic": "a", "payload": prompt.turns[0].json["event"]})

    model.always(converse)
    schema = closed_object(celsius="number")
    pipeline = remembering(agents, model, out, set_result_schema=schema, temperature=0.25)

    assert answers(pipeline, agents[0]) == [{"celsius": 20.5}] * len(KEYS)
    assert [message.json["key"] for message in out.drained()] == KEYS
    assert {prompt.body["temperature"] for prompt in model.prompts.all} == {0.25}

    model.always(failure(400, "the model objects"))
    assert all("the model objects" in pipeline.fail({"key": key})["reason"] for key in KEYS)


def test_a_budget_and_the_usage_cover_the_cluster(agents, model):
    model.always(says("ok", usage=Usage(input=6000, output=0)))
    pipeline = watched(agents, llm_loop(model), budget=BUDGET)

    for n, key in enumerate(KEYS):
        first, second, third = (agents[(n + turn) % 3].client for turn in range(3))
        pipeline.run({"key": key}, by=first)
        pipeline.run({"key": key}, by=second)
        assert pipeline.fail({"key": key}, by=third)["code"] == "budget_exceeded"

    for agent in agents:
        [row] = agent.api.get("/usage", pipeline_id=pipeline.id)["data"]
        assert (row["calls"], row["input_tokens"]) == (2 * len(KEYS), 12_000 * len(KEYS))


def waiting_run(pipeline, on):
    """Starts a run that waits for a message, and returns that message's topic."""
    topic = unique("door")
    pipeline.trigger({"topic": topic}, by=on.client, qos=1)
    pipeline.await_parked()
    return topic


WAIT = wait_for("${event.topic}")


def test_a_wait_step_hears_a_message_from_any_node(agents):
    pipeline = watched(agents, WAIT)

    for n, agent in enumerate(agents):
        topic = waiting_run(pipeline, on=agent)
        agents[(n + 1) % 3].device().publish(topic, {"closed": n})

        assert pipeline.completed()["heard"]["event"] == {"closed": n}


@pytest.mark.parametrize("ending", ["stop", "kill"])
def test_conversations_and_budgets_go_on_when_their_node_ends(agents, nodes, model, ending):
    pipeline = remembering(agents, model)
    spender = watched(agents, llm_loop(model), budget=BUDGET)
    sessions = [agents[0].session(model) for _ in KEYS]
    await_routes(agents)
    model.script(*[says("ok", usage=Usage(input=11_000))] * len(KEYS))
    answers(spender, agents[0])
    answers(pipeline, agents[0])
    for session in sessions:
        session.ask("first", persistent=True)

    if ending == "kill":
        nodes[1].kill()
    else:
        nodes[1].eval("application:stop(emqx_agent).")
    await_members([nodes[0], nodes[2]])

    try:
        assert answers(pipeline, agents[2]) == [2] * len(KEYS)
        for session in sessions:
            session.request("second")
            # An owner that is killed just as it answers can leave an `error` after its `final`.
            end = session.end()
            if ending == "kill" and end.get("code") == "node_unreachable":
                end = session.end()
            assert end.get("text") == "2", end
        assert {spender.fail({"key": key})["code"] for key in KEYS} == {"budget_exceeded"}
        missed = watched([agents[0], agents[2]])
    finally:
        if ending == "kill":
            agents[1].restart()
        else:
            nodes[1].eval("application:start(emqx_agent).")
    await_members(nodes)
    await_routes(agents)

    assert answers(pipeline, agents[1]) == [3] * len(KEYS)
    assert missed.run("caught up", by=agents[1].client)["event"] == "caught up"


def test_a_step_whose_conversation_is_cut_off_by_a_kill_asks_again_elsewhere(agents, nodes, model):
    pipeline, held = remembering(agents, model), Gate()
    answers(pipeline, agents[0])
    model.always(lambda prompt: count_inputs(prompt, held))
    for key in KEYS:
        pipeline.trigger({"key": key})
    model.prompts.take(2 * len(KEYS))

    nodes[2].kill()
    held.open()

    assert [pipeline.completed()["answer"] for _ in KEYS] == [2] * len(KEYS)


def test_the_voice_chat_of_a_killed_node_is_stopped_by_another(agents, nodes, model):
    cloud = Volcengine(agents[0].endpoint())
    talker = Talker(agents[2].device(), host_agent(agents[0], model, rtc=cloud.rtc))
    task_id = talker.request("startVoiceChat")["result"]["taskId"]

    nodes[2].kill()

    assert cloud.stops.next()["TaskId"] == task_id


@pytest.mark.parametrize("ending", ["stop", "kill"])
def test_each_request_ends_once_when_its_sessions_node_ends(agents, nodes, model, ending):
    sessions, held = [agents[0].session(model) for _ in 2 * KEYS], Gate()
    await_routes(agents)
    for session in sessions:
        session.ask("first", persistent=True)
    model.always(lambda prompt: count_inputs(prompt, held))
    for session in sessions:
        session.request("second", iid="second")
        session.request("third", iid="third")
    model.prompts.take(2 * len(sessions))

    if ending == "kill":
        nodes[2].kill()
    else:
        nodes[2].eval("application:stop(emqx_agent).")
    try:
        await_members(nodes[:2])
        held.open()
        ends = [[session.end(), session.end()] for session in sessions]
        model.always(count_inputs)
        later = [session.ask("fourth", iid="fourth") for session in sessions]
    finally:
        if ending == "stop":
            nodes[2].eval("application:start(emqx_agent).")

    assert {tuple((end["iid"], end.get("code")) for end in pair) for pair in ends} == {
        (("second", None), ("third", None)),
        (("second", "node_unreachable"), ("third", "node_unreachable")),
    }
    assert {(end["iid"], end["text"]) for end in later} == {("fourth", "2"), ("fourth", "4")}


def test_both_sides_of_a_partition_work_and_agree_once_it_is_healed(agents, nodes, model):
    pipeline = remembering(agents, model)
    answers(pipeline, agents[0])
    apart = Pipeline(agents[1].client, pipeline.definition)
    others = f"['{nodes[0].node}', '{nodes[2].node}']"

    nodes[1].eval(f"[{{erlang:set_cookie(N, apart), erlang:disconnect_node(N)}} || N <- {others}].")
    try:
        await_members([nodes[1]])
        await_members([nodes[0], nodes[2]])
        assert answers(pipeline, agents[0]) == answers(apart, agents[1]) == [2] * len(KEYS)
        rivals = [agent.pipeline() for agent in agents[:2]]
    finally:
        mend = "{erlang:set_cookie(N, erlang:get_cookie()), net_adm:ping(N)}"
        nodes[1].eval(f"[{mend} || N <- {others}].")

    def kept():
        return {tuple(node.api.status(rival.path) for rival in rivals) for node in nodes}

    eventually(lambda: kept() in ({(200, 404)}, {(404, 200)}), "one side to win", BOOT_PATIENCE)
    await_members(nodes)
    with ExitStack() as stack:
        healed = [stack.enter_context(Agent(node)) for node in nodes]
        pipeline = Pipeline(healed[0].client, pipeline.definition)
        _, later = pipeline.events, watched(healed)
        assert [later.run(1, by=agent.client)["event"] for agent in healed] == [1] * 3
        assert answers(pipeline, healed[1]) == [3] * len(KEYS)


def test_a_node_that_joins_catches_up_and_disturbs_no_work(agents, nodes, model, out):
    pipeline, waiter = remembering(agents, model, out), watched(agents, WAIT)
    answers(pipeline, agents[0])
    topic = waiting_run(waiter, on=agents[0])

    with cluster_node(tarball=TARBALL, streams=False) as joiner:
        joiner.api.post("/pipelines", pipeline_definition())
        held = Gate()
        use_tool = calls(out.function, {"topic": "a", "payload": 1})
        model.always(lambda p: count_inputs(p) if p.results else replace(use_tool, chunks=[held]))
        for key in KEYS:
            pipeline.trigger({"key": key})
        model.prompts.take(2 * len(KEYS))

        joiner.join(nodes[0])
        await_members([*nodes, joiner])
        held.open()

        assert [pipeline.completed()["answer"] for _ in KEYS] == [2] * len(KEYS)
        assert joiner.api.get("/export") == agents[0].api.get("/export")
        with Agent(joiner) as newcomer:
            later = watched([*agents, newcomer])
            assert later.run("new", by=newcomer.client)["event"] == "new"
            assert answers(pipeline, newcomer) == [3] * len(KEYS)
            newcomer.client.publish(topic, "closed")
            assert waiter.completed()["heard"]["event"] == "closed"

        joiner.ctl("cluster", "leave")
        await_members(nodes)
