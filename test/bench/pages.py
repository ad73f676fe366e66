"""Measures how soon each page of /ui is usable, with many pipelines and runs.

A page is opened in a fresh tab of Chromium, with nothing cached, and is usable once it shows its
data. With EMQX_HOME this measures the plugin in EMQX; otherwise the standalone binary.
"""

import argparse
import statistics
import sys

from playwright.sync_api import Browser

from harness.agent import Agent, pipeline_definition
from harness.broker import Broker
from harness.browser import chromium, logged_in
from harness.emqx import Emqx
from harness.model import says
from harness.package import EMQX_HOME
from harness.standalone import Standalone
from harness.steps import break_if, llm_loop, publish
from harness.wait import eventually

LIMIT_MS = 1000
BATCH = 1000
#: One run in this many fails.
FAILING = 97
#: One pipeline in this many asks a model, or else waits for an approval, once.
SPECIAL = 10

#: Resolves to the milliseconds since the navigation began, at the frame after the element is there.
WHEN_SHOWN = """selector => new Promise(function look(resolve) {
    requestAnimationFrame(() =>
        document.querySelector(selector) ? resolve(performance.now()) : look(resolve));
})"""


def furnish(agent: Agent, pipelines: int, runs: int) -> None:
    out, valve = agent.publisher(), agent.publisher(approval={"within_ms": 86_400_000})
    out_of_sight = agent.tool("message__publish", topic_prefix="unheard/")
    model = agent.model()
    model.always(says("The bearing is worn."))
    steps = [
        publish(out_of_sight, "$.event", topic="$.event.line"),
        break_if("$.event.ask", negated=True),
        llm_loop(model, out, persistent=True),
        publish(valve, "$.answer"),
    ]
    definitions = [pipeline_definition(*steps, pipeline_id=f"line-{n}") for n in range(pipelines)]
    for first in range(0, pipelines, 100):
        agent.api.post("/import", {"pipelines": definitions[first : first + 100]})

    def count() -> int:
        counts = agent.api.get("/status")["pipelines"].values()
        return sum(it["completed"] + it["failed"] + it["parked"] for it in counts)

    for number in range(runs):
        asks = number < pipelines and number % SPECIAL == 1
        event = {"line": None if number % FAILING == 0 else "a", "celsius": 71.5, "ask": asks}
        agent.client.publish(f"$evt/line-{number % pipelines}/reading", event)
        if (sent := number + 1) % BATCH == 0 or sent == runs:
            eventually(lambda: count() == sent, f"{sent} runs", timeout=120)


def places(broker: Broker) -> dict[str, tuple[str, str]]:
    """Each page's address, and an element that shows that it has its data."""
    iid = broker.api.get("/runs", pipeline_id="line-0", status="failed")["data"][-1]["iid"]
    row = "tbody tr"
    return {
        "Overview": ("/", ".activity:has(h3 a) .bars"),
        "Pipelines": ("/pipelines", row),
        "A pipeline": ("/pipelines/line-1", ".node"),
        "Runs": ("/runs", row),
        "Runs of a pipeline": ("/runs?pipeline_id=line-1", row),
        "Runs of the oldest trace": (f"/runs?trace_id={iid}", row),
        "The oldest run": (f"/runs/{iid}", ".timeline li"),
        "Approvals": ("/approvals", ".approval"),
        "Tools": ("/tools", f"{row} .badge"),
        "Connections": ("/connections", ".empty"),
        "Agents": ("/agents", ".empty"),
        "Providers": ("/providers", row),
        "Sessions": ("/sessions", row),
        "Usage": ("/usage", row),
    }


def time_to_use(browser: Browser, broker: Broker, place: str, selector: str) -> float:
    with logged_in(browser, broker) as page:
        page.goto(f"ui#{place}", wait_until="domcontentloaded")
        return float(page.wait_for_function(WHEN_SHOWN, arg=selector).json_value())


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.pages", description=__doc__)
    parser.add_argument("--pipelines", type=int, default=1000, help="default: 1000")
    parser.add_argument("--runs", type=int, default=100_000, help="default: 100000")
    parser.add_argument("--rounds", type=int, default=5, help="for each page (default: 5)")
    options = parser.parse_args()
    if not (2 <= options.pipelines <= options.runs and options.rounds >= 1):
        parser.error("it takes 2 pipelines, a run for each and a round, at least")

    with Emqx() if EMQX_HOME else Standalone() as broker, Agent(broker) as agent:
        furnish(agent, options.pipelines, options.runs)
        host = "EMQX" if EMQX_HOME else "The standalone binary"
        print(f"{host}, with {options.pipelines:,} pipelines and {options.runs:,} runs\n")
        print("| Page | Median ms | Slowest ms |\n|---|--:|--:|")
        medians = []
        with chromium() as browser:
            for name, place in places(broker).items():
                times = [time_to_use(browser, broker, *place) for _ in range(options.rounds)]
                medians.append(statistics.median(times))
                print(f"| {name} | {medians[-1]:.0f} | {max(times):.0f} |", flush=True)
    return max(medians) > LIMIT_MS


if __name__ == "__main__":
    sys.exit(main())
