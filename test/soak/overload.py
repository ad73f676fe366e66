"""Ten times as many events as a pipeline can take."""

import time
from concurrent.futures import ThreadPoolExecutor

import psutil

from harness.agent import Agent
from harness.endpoint import Request, Response
from harness.steps import call_tool
from harness.wait import eventually

MIB = 1 << 20
RUNS_AT_ONCE, SECONDS_A_RUN = 5, 0.1
SUSTAINABLE_RATE = RUNS_AT_ONCE / SECONDS_A_RUN
EVENT = b"x" * 32_000
#: The quality of service of each publisher.
PUBLISHERS = (0, 0, 1, 1)
#: For the journal's caches and the allocator's whims.
SLACK_BYTES = 48 * MIB


def _answer_slowly(_: Request) -> Response:
    time.sleep(SECONDS_A_RUN)
    return Response.json({})


def run(agent: Agent, *, seconds: float, **limits: int) -> str:
    """Returns a summary, or raises `AssertionError`. The bounds must be reached by half-time."""
    agent.configure(limits={"max_runs_per_pipeline": RUNS_AT_ONCE} | limits)
    endpoint = agent.endpoint()
    endpoint.always(_answer_slowly)
    pipeline = agent.pipeline(call_tool(agent.tool("http", method="get", url=endpoint.url), {}))
    pause = len(PUBLISHERS) / (10 * SUSTAINABLE_RATE)
    each, start = int(seconds / pause), time.monotonic()

    def publish(qos: int) -> int:
        """Returns how many events were refused."""
        client, refused = agent.device(), 0
        for number in range(each):
            time.sleep(max(0, start + number * pause - time.monotonic()))
            refused += client.publish(pipeline.topic, EVENT, qos=qos) >= 0x80
        return refused

    broker, resident = psutil.Process(agent.broker.pid), []
    with ThreadPoolExecutor(len(PUBLISHERS)) as pool:
        jobs = [pool.submit(publish, qos) for qos in PUBLISHERS]
        while not all(job.done() for job in jobs):
            counts = pipeline.counts()
            assert counts["received"] == counts["started"] + counts["waiting"] + counts["refused"]
            resident.append(broker.memory_info().rss)
            time.sleep(0.25)
        told = sum(job.result() for job in jobs)
    sent, took = each * len(PUBLISHERS), time.monotonic() - start
    eventually(lambda: pipeline.counts()["received"] == sent, f"all {sent} events to be counted")

    counts = pipeline.counts()
    assert counts["refused"] >= max(told, 1), f"{told} refusals were sent, against {counts}"
    assert counts["failed"] == 0, counts
    halfway, peak = max(resident[: len(resident) // 2]), max(resident)
    memory = f"{resident[0] // MIB} MiB at first, {halfway // MIB} halfway, {peak // MIB} at most"
    assert peak <= halfway + SLACK_BYTES, f"memory did not level off: {memory}"
    return f"{sent} events in {took:.0f} s, {counts['refused']} refused; {memory}"
