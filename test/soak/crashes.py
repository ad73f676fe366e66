"""Numbered QoS 1 events, while the broker is killed and the model and the endpoint fail."""

import itertools
import random
import threading
from collections import Counter, deque
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

from harness.agent import Agent
from harness.endpoint import Response
from harness.model import Reply, failure, says
from harness.mqtt import Client
from harness.steps import call_tool, llm_loop
from harness.wait import eventually

PUBLISHERS = 4
FAILURE_RATE = 0.02
OK = Response.json({})


class Trial:
    """A run asks the model, has an effect that must not repeat, and then reports how both went.

    The report stands for the run's end: unlike a subscriber, it is there during every restart.
    """

    def __init__(self, agent: Agent, seed: int) -> None:
        chance = random.Random(seed)
        self.agent = agent
        #: How often each event was sent. Each delivery counts as a new event.
        self.sent: Counter[int] = Counter()
        self.acknowledged: set[int] = set()
        self.is_up = threading.Event()
        self.is_over = False
        self.effects, self.reports, model = agent.endpoint(), agent.endpoint(), agent.model()
        hiccups: list[Reply | Response] = [says("Fi", cut=True), *map(failure, (400, 429, 500))]
        faults = [Response(500), Response.json({}, cut=True)]
        model.always(
            lambda _: chance.choice(hiccups) if chance.random() < FAILURE_RATE else says("Fine.")
        )
        self.effects.always(
            lambda _: chance.choice(faults) if chance.random() < FAILURE_RATE else OK
        )
        self.reports.always(OK)

        effect = agent.tool("http", method="post", url=self.effects.url)
        report = agent.tool("http", method="post", url=self.reports.url, idempotent=True)
        outcome = {"n": "$.event.n", "status": "$.effect.status", "code": "$.effect.code"}
        agent.configure(limits={"max_runs_per_pipeline": 64})
        self.pipeline = agent.pipeline(
            llm_loop(model, on_error="continue"),
            call_tool(effect, {"body": "$.event"}, on_error="continue", result_path="$.effect"),
            call_tool(report, {"body": outcome}),
        )

    def publish(self, numbers: range) -> None:
        """Takes a new client after each kill, since an old one would send again uncounted."""
        unsent = deque(numbers)
        while unsent and self.is_up.wait() and not self.is_over:
            with suppress(OSError), closing(Client.device(self.agent.broker)) as client:
                while unsent and not self.is_over:
                    self.sent[unsent[0]] += 1
                    if client.publish(self.pipeline.topic, {"n": unsent[0]}, qos=1) < 0x80:
                        self.acknowledged.add(unsent.popleft())

    def play(self, events: int, kills: int, patience: float) -> None:
        """Kills are spread over the runs, which lag behind the events."""
        with ThreadPoolExecutor(PUBLISHERS) as pool:
            shares = (range(first, events, PUBLISHERS) for first in range(PUBLISHERS))
            jobs = [pool.submit(self.publish, share) for share in shares]
            try:
                self.is_up.set()
                for kill in range(1, kills + 1):
                    self._await_reports(events * kill // (kills + 1), patience)
                    self.is_up.clear()
                    self.agent.broker.restart(kill=True)
                    self.is_up.set()
                for job in jobs:
                    job.result(patience)
            finally:
                self.is_over = True
                self.is_up.set()
        eventually(self._is_idle, "every run to end", patience)

    def check(self) -> str:
        # An idempotency key starts with the id of its run.
        def run_of(key: str) -> str:
            return key.rpartition("-")[0]

        ends = {run_of(r.headers["idempotency-key"]): r.json for r in self.reports.requests.all}
        effects = Counter(run_of(r.headers["idempotency-key"]) for r in self.effects.requests.all)
        runs = Counter(end["n"] for end in ends.values())
        flaws = {
            "acknowledged events never ended": self.acknowledged - set(runs),
            "events ran more often than they were sent": runs - self.sent,
            "runs repeated their effect": [run for run, count in effects.items() if count > 1],
            "runs had an effect and no end": set(effects) - set(ends),
            "runs reported an effect that they did not have": [
                run for run, end in ends.items() if end["status"] == "ok" and run not in effects
            ],
        }
        for flaw, cases in flaws.items():
            assert not cases, f"{len(cases)} {flaw}, such as {list(itertools.islice(cases, 5))}"
        outcomes = Counter(end["code"] or "ok" for end in ends.values())
        return f"{len(self.acknowledged)} events, {len(ends)} runs; effects: {dict(outcomes)}"

    def _await_reports(self, count: int, patience: float) -> None:
        eventually(lambda: len(self.reports.requests.all) >= count, f"{count} runs", patience)

    def _is_idle(self) -> bool:
        counts = self.pipeline.counts()
        return counts["received"] == counts["completed"] + counts["failed"] + counts["refused"]


def run(agent: Agent, *, events: int, kills: int, seed: int = 1, patience: float = 300) -> str:
    """Returns a summary, or raises `AssertionError`. No phase may take over `patience` seconds."""
    trial = Trial(agent, seed)
    trial.play(events, kills, patience)
    return trial.check()
