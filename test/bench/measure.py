"""Runs one workload on fresh brokers, one for each side, in interleaved rounds."""

import ctypes
import json
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import asdict, dataclass, field
from functools import cache

import psutil

from bench import generator
from bench.scene import Scene
from bench.workload import Workload
from harness import package
from harness.broker import Broker
from harness.emqx import Emqx
from harness.postgres import Postgres
from harness.standalone import Standalone

# EMQX would otherwise end the subscriber when thousands of results arrive together.
EMQX_CONFIG = {"force_shutdown.enable": False}
TARBALLS = {"ours": package.TARBALL, "reference": package.REFERENCE_TARBALL, "bare": None}
SIDES = (*TARBALLS, "standalone")

WARM_UP_SECONDS = 1.0
# The VM keeps freed memory for about ten seconds.
REST_SECONDS = 12
PATIENCE_MS = 60_000
UNLIMITED = 10**9
# Eight digits, so that all events have one length.
FIRST_NUMBER = 10_000_000


@dataclass(frozen=True)
class Round:
    cpu_us: float
    runs_per_second: float
    p50_ms: float
    p99_ms: float
    #: The broker's resident memory at its highest.
    peak_mb: float
    #: How much more resident memory it holds afterwards, for each run.
    kept_kb: float


@dataclass
class Result:
    rounds: list[Round] = field(default_factory=list)
    failure: str | None = None


class RoundFailedError(Exception):
    pass


def cpu_clock_of(pid: int) -> int:
    """Counts a process's user and system time in nanoseconds, where `/proc` has only ticks."""
    clock = ctypes.c_int()
    ctypes.CDLL(None).clock_getcpuclockid(pid, ctypes.byref(clock))
    return clock.value


class Driver:
    def __init__(self, workload: Workload, broker: Broker) -> None:
        self._workload = workload
        self._api = broker.api
        self._port = broker.mqtt_port
        self._process = psutil.Process(broker.pid)
        self._cpu_clock = cpu_clock_of(broker.pid)
        self._broker = broker
        self._next_number = FIRST_NUMBER
        self._counted = 0

    def round(self, seconds: float, max_runs: int = UNLIMITED, is_trial: bool = False) -> Round:
        workload = self._workload
        weigh = (
            self._resident_at_rest if workload.cost == "memory" and not is_trial else self._resident
        )
        job = {
            "port": self._port,
            **asdict(workload.traffic),
            "first_number": self._next_number,
            "expected": workload.expected,
            "in_flight": workload.in_flight,
            "duration_ms": round(seconds * 1000),
            "max_runs": max_runs,
            "patience_ms": PATIENCE_MS,
        }
        resident = [weigh()]
        cpu_before = time.clock_gettime(self._cpu_clock)
        with generator.start({"drive": job}, subprocess.PIPE) as process:
            while True:
                try:
                    output, complaint = process.communicate(timeout=0.2)
                    break
                except subprocess.TimeoutExpired:
                    resident.append(self._resident())
        if process.returncode:
            raise RoundFailedError(complaint.strip())
        cpu = time.clock_gettime(self._cpu_clock) - cpu_before
        resident.append(weigh())
        report = json.loads(output)
        self._next_number += report["runs"]
        copies, _ = workload.traffic.unanswered or (0, "")
        runs = report["runs"] * (1 + copies)
        self._counted += report["runs"] * (copies or 1)
        return Round(
            cpu_us=cpu * 1e6 / runs,
            runs_per_second=runs * 1e6 / report["elapsed_us"],
            p50_ms=report["p50_us"] / 1e3,
            p99_ms=report["p99_us"] / 1e3,
            peak_mb=max(resident) / 1e6,
            kept_kb=(resident[-1] - resident[0]) / 1e3 / runs,
        )

    def check_count(self, name: str) -> str | None:
        """What is wrong, unless this count of the pipeline holds every event that was sent."""
        (counts,) = self._api.get("/status")["pipelines"].values()
        sent = self._counted
        return None if counts[name] == sent else f"{counts[name]} of {sent} events are {name}"

    def _resident_at_rest(self) -> int:
        """Waits until the broker has given back what it has freed."""
        if isinstance(self._broker, Emqx):
            self._broker.eval("lists:foreach(fun erlang:garbage_collect/1, processes()).")
        time.sleep(REST_SECONDS)
        return self._resident()

    def _resident(self) -> int:
        return self._process.memory_info().rss


def measure(
    workload: Workload, sides: Sequence[str], rounds: int, seconds: float
) -> dict[str, Result]:
    results = {side: Result() for side in sides}
    with ExitStack() as stack:
        drivers = _prepare(stack, workload, sides)

        def play(side: str, one_round: Callable[[Driver], Round]) -> list[Round]:
            try:
                return [] if results[side].failure else [one_round(drivers[side])]
            except RoundFailedError as error:
                results[side].failure = str(error)
                print(f"{side}: {error}", file=sys.stderr)
                return []

        runs = workload.runs
        # A round in which all runs start together cannot be tried at a smaller size.
        if runs != workload.in_flight:
            for side in sides:
                play(
                    side, lambda driver: driver.round(min(seconds, WARM_UP_SECONDS), is_trial=True)
                )
        limits = (UNLIMITED, runs) if runs else (seconds, UNLIMITED)
        # A difference of a few percent needs more rounds than a ratio does.
        rounds *= 4 if "bare" in sides else 1
        for number in range(1 if runs else rounds):
            for side in reversed(sides) if number % 2 else sides:
                results[side].rounds += play(side, lambda driver: driver.round(*limits))
        for side, result in results.items():
            if workload.counted_as and side != "bare" and not result.failure:
                result.failure = drivers[side].check_count(workload.counted_as)
    return results


def _prepare(stack: ExitStack, workload: Workload, sides: Sequence[str]) -> dict[str, Driver]:
    url = stack.enter_context(generator.server(workload.routes))
    postgres = cache(lambda: stack.enter_context(Postgres()))
    brokers = {side: broker_for(side, workload) for side in sides}
    for broker in brokers.values():
        stack.callback(broker.close)
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda broker: broker.start(), brokers.values()))
    for side, broker in brokers.items():
        if side in ("ours", "standalone"):
            broker.configure(workload.settings)
        if side != "bare":
            workload.set_up(Scene(broker, url, postgres, stack))
    return {side: Driver(workload, broker) for side, broker in brokers.items()}


def broker_for(side: str, workload: Workload) -> Broker:
    if side == "standalone":
        return Standalone(package.binary("release"))
    return Emqx(TARBALLS[side], streams=workload.streams, config=EMQX_CONFIG)
