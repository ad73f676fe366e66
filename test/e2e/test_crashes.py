"""What survives `kill -9`, a stop, and a journal that fails."""

import os
import shutil
import subprocess
import threading

import pytest

from harness.agent import Agent
from harness.endpoint import Response
from harness.model import calls, says
from harness.mqtt import QUOTA_EXCEEDED
from harness.steps import call_tool, llm_loop, publish, wait_for
from harness.wait import Gate, eventually

OK = Response.json({"ok": True})


class Service:
    """An endpoint behind an `http` tool. It leaves its first `stalls` requests unanswered."""

    def __init__(self, agent, *, stalls=0, method="post", **fields):
        self.gate = Gate()
        self.endpoint = agent.endpoint()
        self.endpoint.script(*[Response.json({"ok": True}, gate=self.gate)] * stalls)
        self.endpoint.always(OK)
        self.requests = self.endpoint.requests
        self.tool = agent.tool("http", method=method, url=self.endpoint.url, **fields)
        self._argument = "query_args" if method == "get" else "body"

    def step(self, value="$.event", **fields):
        return call_tool(self.tool, {self._argument: value}, timeout_ms=300_000, **fields)


@pytest.fixture
def report(agent):
    """Hears of a run's end, which a subscriber could miss while it reconnects."""
    return Service(agent, idempotent=True)


def key(request):
    return request.headers["idempotency-key"]


def test_every_acknowledged_event_ends_after_a_kill(agent, report):
    agent.configure(limits={"max_runs_per_pipeline": 5})
    lookup = Service(agent, stalls=5, method="get")
    pipeline = agent.pipeline(lookup.step(), report.step())
    for number in range(40):
        assert agent.client.publish(pipeline.topic, {"n": number}, qos=1 + number % 2) < 0x80
    lookup.requests.take(5)

    agent.restart(kill=True)

    assert sorted(request.json["n"] for request in report.requests.take(40)) == list(range(40))
    eventually(lambda: pipeline.counts()["completed"] == 40, "the runs to end")
    agent.restart(kill=True)
    pipeline.run({"n": 40}, qos=1)
    assert [request.json["n"] for request in report.requests.all[40:]] == [40]


def waiting_run(agent, *later_steps):
    """Starts a run that waits for a message, and returns that message's topic."""
    pipeline = agent.pipeline(wait_for("${event.topic}"), *later_steps)
    topic = f"door/{os.urandom(4).hex()}"
    pipeline.trigger({"topic": topic}, qos=1)
    pipeline.await_parked()
    return topic


def test_an_acknowledged_message_reaches_its_waiting_run_after_a_kill(agent, report):
    topics = [waiting_run(agent, report.step({"qos": "$.heard.event"})) for _ in range(2)]
    for qos, topic in enumerate(topics, 1):
        assert agent.client.publish(topic, qos, qos=qos) < 0x80

    agent.restart(kill=True)

    eventually(lambda: {it.json["qos"] for it in report.requests.all} == {1, 2}, "both to go on")


@pytest.mark.emqx
def test_a_definition_survives_a_kill_though_mnesia_is_slow_to_log_its_decision(agent):
    agent.broker.eval(
        "sys:suspend(mnesia_recover), timer:apply_after(2500, sys, resume, [mnesia_recover])."
    )
    pipeline = agent.pipeline()

    agent.restart(kill=True)

    assert agent.api.status(pipeline.path) == 200


def test_a_write_that_was_cut_off_is_not_repeated(agent, report):
    finished, cut_off = Service(agent), Service(agent, stalls=1)
    steps = [finished.step(), cut_off.step(on_error="continue", result_path="$.write")]
    agent.pipeline(*steps, report.step("$.write")).trigger({}, qos=1)
    cut_off.requests.next()

    agent.restart(kill=True)

    assert report.requests.next().json["code"] == "outcome_unknown"
    assert len(finished.requests.all) == len(cut_off.requests.all) == 1


def test_an_idempotent_write_is_repeated_under_its_key(agent, report):
    write = Service(agent, stalls=1, idempotent=True)
    pipeline = agent.pipeline(write.step(), report.step())
    pipeline.trigger({}, qos=1)
    first = write.requests.next()

    agent.restart(kill=True)

    assert key(write.requests.next()) == key(first) != key(report.requests.next())
    pipeline.trigger({}, qos=1)
    assert key(write.requests.next()) != key(first)


def test_each_publish_carries_a_key_of_its_own(agent, out):
    agent.pipeline(publish(out, 1), publish(out, 2)).run({}, qos=1)

    keys = {dict(m.properties["UserProperty"])["Idempotency-Key"] for m in out.messages.take(2)}
    assert len(keys) == 2


def test_a_models_finished_turns_and_calls_are_not_repeated(agent, model, report):
    write = Service(agent)
    model.script(calls(write.tool.function, {"body": 1}), says(Gate()), says("Written."))
    pipeline = agent.pipeline(llm_loop(model, write.tool), report.step({"said": "$.answer"}))
    pipeline.trigger({}, qos=1)
    _, cut_off = model.prompts.take(2)

    agent.restart(kill=True)

    assert report.requests.next().json == {"said": "Written."}
    assert [prompt.turns for prompt in model.prompts.all[2:]] == [cut_off.turns]
    assert len(write.requests.all) == 1


def test_a_resumed_run_keeps_its_version_of_the_pipeline(agent, report):
    lookup = Service(agent, stalls=1, method="get")
    pipeline = agent.pipeline(lookup.step(), report.step({"version": 1}))
    pipeline.trigger({}, qos=1)
    lookup.requests.next()
    agent.api.put(pipeline.path, pipeline.definition | {"steps": [report.step({"version": 2})]})

    agent.restart(kill=True)

    assert report.requests.next().json == {"version": 1}


def test_a_stop_journals_the_runs_of_qos_0_events(agent, report):
    agent.configure(limits={"max_runs_per_pipeline": 2})
    finished, lookup = Service(agent), Service(agent, stalls=2, method="get")
    pipeline = agent.pipeline(finished.step(), lookup.step(), report.step())
    for number in range(6):
        pipeline.trigger({"n": number})
    lookup.requests.take(2)
    eventually(lambda: pipeline.counts()["waiting"] == 4, "the other events to wait")

    agent.restart()

    assert sorted(request.json["n"] for request in report.requests.take(6)) == list(range(6))
    assert len(finished.requests.all) == 6


def test_a_stop_lets_a_write_under_way_finish(agent, report):
    write = Service(agent, stalls=1)
    pipeline = agent.pipeline(write.step(), report.step())
    pipeline.trigger({})
    write.requests.next()
    threading.Timer(1, write.gate.open).start()

    agent.restart()

    assert report.requests.next().json == {}
    assert len(write.requests.all) == 1


@pytest.mark.emqx
def test_runs_go_on_when_only_the_plugin_is_restarted(agent, report):
    lookup = Service(agent, stalls=2, method="get")
    pipeline = agent.pipeline(lookup.step(), report.step())
    for qos in (0, 1):
        pipeline.trigger({"qos": qos}, qos=qos)
    lookup.requests.take(2)

    agent.broker.stop_plugin()
    agent.broker.start_plugin()

    assert {request.json["qos"] for request in report.requests.take(2)} == {0, 1}


def test_the_journal_grows_linearly_with_a_conversation_and_forgets_it(host):
    rounds, result_bytes = 20, 30_000
    with host() as broker, Agent(broker) as agent:
        model, endpoint, held = agent.model(), agent.endpoint(), Gate()
        endpoint.always(lambda _: Response.json(os.urandom(result_bytes // 2).hex()))
        tool = agent.tool("http", method="post", url=endpoint.url)
        model.script(*(calls(tool.function, {"body": n}) for n in range(rounds)), says(held, "Ok."))
        pipeline = agent.pipeline(llm_loop(model, tool, max_iterations=rounds + 1))

        pipeline.trigger({}, qos=1)
        model.prompts.take(rounds + 1)

        # The log's file is made at its full length, and filled from its start.
        written = sum(len(it.read_bytes().rstrip(b"\0")) for it in broker.journal_dir.glob("*.jnl"))
        assert 0.4 < written / (rounds * result_bytes) < 1.5
        held.open()
        pipeline.completed()
        agent.restart()
        assert agent.api.get("/runs", status="waiting")["data"] == []
        assert pipeline.counts()["received"] == 0


def test_the_journals_space_is_reclaimed(agent):
    pipeline, event = agent.pipeline(), os.urandom(450_000).hex()
    for _ in range(300):
        assert agent.client.publish(pipeline.topic, event, qos=1) < 0x80

    def megabytes():
        listing = subprocess.run(["du", "-sm", agent.broker.journal_dir], capture_output=True)
        return int(listing.stdout.split()[0])

    eventually(lambda: megabytes() < 135, "half of the 270 MB to be given back")


@pytest.mark.parametrize("damaged", ["version", "*.jnl"])
def test_a_damaged_journal_raises_an_alarm(host, damaged):
    with host() as broker, Agent(broker) as agent:
        lookup = Service(agent, stalls=3, method="get")
        stuck, healthy = agent.pipeline(lookup.step()), agent.pipeline()
        for number in range(3):
            stuck.trigger({"n": number}, qos=1)
        broker.stop()
        (file,) = broker.journal_dir.glob(damaged)
        with file.open("r+b") as stream:
            stream.write(b"\x07" * 40)

        broker.start(healthy=False)
        agent.client.connect()

        eventually(lambda: any("journal" in name for name in broker.alarms()), "the alarm")
        assert healthy.run({"n": 0})["event"] == {"n": 0}
        if "emqx_agent_journal_failed" in broker.alarms():
            assert agent.client.publish(healthy.topic, {}, qos=1) == QUOTA_EXCEEDED
            shutil.move(broker.journal_dir, broker.folder / "damaged")
        eventually(lambda: agent.client.publish(healthy.topic, {}, qos=1) < 0x80, "a journal")


@pytest.fixture
def small_disk(host):
    """A broker whose journal has a file system of 8 MB to itself."""
    broker = host()
    broker.journal_dir.mkdir(parents=True)
    mount = ["mount", "-t", "tmpfs", "-o", "size=8m", "tmpfs", broker.journal_dir]
    if subprocess.run(mount, capture_output=True).returncode != 0:
        broker.close()
        pytest.skip("this user cannot mount a file system")
    with broker:
        yield broker
        subprocess.run(["umount", "--lazy", broker.journal_dir], check=True)


def test_a_full_disk_refuses_events_until_there_is_room(small_disk):
    with Agent(small_disk) as agent:
        agent.configure(limits={"max_runs_per_pipeline": 1})
        report, lookup = Service(agent, idempotent=True), Service(agent, stalls=1, method="get")
        pipeline = agent.pipeline(lookup.step({}), report.step({"n": "$.event.n"}))
        awaited = waiting_run(agent)
        ballast = small_disk.journal_dir / "ballast"
        ballast.write_bytes(bytes(shutil.disk_usage(ballast.parent).free - 200_000))

        def send(number):
            event = {"n": number, "noise": os.urandom(20_000).hex()}
            return agent.client.publish(pipeline.topic, event, qos=1)

        codes = [send(number) for number in range(20)]
        kept = {number for number, code in enumerate(codes) if code < 0x80}
        assert (len(kept) > 1, codes[-1]) == (True, QUOTA_EXCEEDED)
        eventually(lambda: "emqx_agent_journal_failed" in small_disk.alarms(), "the alarm")
        assert agent.pipeline().run({"n": 0})["event"] == {"n": 0}
        assert agent.client.publish(awaited, os.urandom(50_000).hex(), qos=1) == QUOTA_EXCEEDED

        ballast.unlink()
        eventually(lambda: "emqx_agent_journal_failed" not in small_disk.alarms(), "the all-clear")
        assert send(20) < 0x80
        lookup.gate.open()

        reported = report.requests.until(lambda request: request.json["n"] == 20)
        assert {request.json["n"] for request in reported} == kept | {20}
