"""Times REST and start-up with many pipelines and a full history, and watches the idle plugin.

Run it as `python -m bench.scale`, after `make release`.
"""

import argparse
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from statistics import median

from bench import generator
from bench.measure import UNLIMITED, Driver, broker_for
from bench.scene import EVENT_SCHEMA, Scene, call
from bench.workloads import WORKLOADS
from harness.agent import pipeline_definition
from harness.broker import Broker
from harness.emqx import Emqx
from harness.package import EMQX_HOME
from harness.postgres import Postgres

IDLE_SECONDS = 10
OWN_THREADS = ("agent", "fjall")


def timed(title: str, action: Callable[[], object], times: int = 5) -> None:
    def once() -> float:
        start = time.perf_counter()
        action()
        return time.perf_counter() - start

    print(f"| {title} | {median(once() for _ in range(times)) * 1e3:,.0f} ms |", flush=True)


def time_definitions(scene: Scene, total: int) -> None:
    """Imports pipelines until there are `total`."""
    api = scene.broker.api
    step = call(scene.publisher(EVENT_SCHEMA), topic="result", payload="$.event")
    added = [pipeline_definition(step) for _ in range(total - len(api.get("/pipelines")))]
    document = {"pipelines": added}
    timed(f"Import {len(added):,} pipelines", lambda: api.post("/import", document), times=1)
    one = f"/pipelines/{added[0]['pipeline_id']}"
    timed(f"Save one among {total:,}", lambda: api.put(one, added[0] | {"desc": str(time.time())}))
    for path in ("/pipelines", "/export", "/status", "/metrics"):
        timed(f"`GET {path}` with {total:,}", _getter(scene.broker, path))


def time_history(broker: Broker, driver: Driver, runs: int) -> None:
    driver.round(UNLIMITED, 1)
    (oldest,) = broker.api.get("/runs")["data"]
    driver.round(UNLIMITED, runs - 1)
    for title, query in {
        "newest": "",
        "of a pipeline": f"pipeline_id={oldest['pipeline_id']}&status=completed",
        "failed, of which there are none": "status=failed",
        "with the oldest's `trace_id`": f"trace_id={oldest['trace_id']}",
    }.items():
        timed(f"Page of {runs:,} runs: {title}", _getter(broker, f"/runs?{query}"))
    timed("Open the oldest run", _getter(broker, f"/runs/{oldest['iid']}"))
    files = [file for file in broker.data_dir.rglob("history/*") if file.is_file()]
    print(f"| History on disk | {sum(file.stat().st_size for file in files) / 1e6:,.0f} MB |")


def time_start(broker: Broker, what: str) -> None:
    if isinstance(broker, Emqx):
        broker.stop_plugin()
        timed(f"Start the plugin with {what}", broker.start_plugin, times=1)
    else:
        broker.stop()
        timed(f"Start with {what}", broker.start, times=1)
    timed("The first page of runs after that", _getter(broker, "/runs"), times=1)


def watch_idle(broker: Broker) -> None:
    def nanoseconds() -> int:
        tasks = Path(f"/proc/{broker.pid}/task").iterdir()
        own = (it for it in tasks if any(word in (it / "comm").read_text() for word in OWN_THREADS))
        return sum(int((task / "schedstat").read_text().split()[0]) for task in own)

    # Spare threads end after ten idle seconds.
    time.sleep(12)
    before = nanoseconds()
    time.sleep(IDLE_SECONDS)
    spent = (nanoseconds() - before) / 1e3 / IDLE_SECONDS
    print(f"| CPU of the agent's threads while idle | {spent:,.0f} µs a second |")


def _getter(broker: Broker, path: str) -> Callable[[], object]:
    return lambda: broker.api.request("GET", path).raise_for_status()


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.scale", description=__doc__)
    parser.add_argument("--pipelines", type=int, default=10_000)
    parser.add_argument("--runs", type=int, default=1_000_000)
    options = parser.parse_args()
    generator.build()
    workload = WORKLOADS["publish"]
    with ExitStack() as stack:
        broker = stack.enter_context(broker_for("ours" if EMQX_HOME else "standalone", workload))
        scene = Scene(broker, "", Postgres, stack)
        workload.set_up(scene)
        print("| Work | Takes |\n|---|---:|")
        time_history(broker, Driver(workload, broker), options.runs)
        for total in (options.pipelines // 10, options.pipelines):
            time_definitions(scene, total)
        time_start(broker, f"{options.pipelines:,} pipelines and {options.runs:,} runs")
        watch_idle(broker)


if __name__ == "__main__":
    main()
