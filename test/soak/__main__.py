"""Kills the broker under load, and then overloads it.

With EMQX_HOME the broker is EMQX with the plugin; otherwise it is the standalone binary.
"""

import argparse

from harness import package
from harness.agent import Agent
from harness.broker import Broker
from harness.emqx import Emqx
from harness.standalone import Standalone
from soak import crashes, overload


def new_broker() -> Broker:
    return Emqx() if package.EMQX_HOME else Standalone(package.binary("release"))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m soak", description=__doc__)
    parser.add_argument("--events", type=int, default=100_000, help="default: 100000")
    parser.add_argument("--kills", type=int, default=10, help="default: 10")
    parser.add_argument("--seconds", type=float, default=60, help="of overload (default: 60)")
    parser.add_argument("--seed", type=int, default=1, help="of the failures (default: 1)")
    options = parser.parse_args()
    if not package.EMQX_HOME:
        print("EMQX_HOME is not set, so this tries the standalone binary, not the plugin.")
    with new_broker() as broker, Agent(broker) as agent:
        summary = crashes.run(agent, events=options.events, kills=options.kills, seed=options.seed)
        print(f"{options.kills} kills: {summary}", flush=True)
    with new_broker() as broker, Agent(broker) as agent:
        print(f"Overload: {overload.run(agent, seconds=options.seconds)}")


if __name__ == "__main__":
    main()
