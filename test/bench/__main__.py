"""Measures the broker's CPU for a run, runs a second, latency and memory.

With EMQX_HOME it measures the plugin in EMQX, and with REFERENCE_TARBALL also 1.0.0; otherwise the
standalone binary. CPU is the user and system time of the whole broker process. Every run's result
is checked, and a wrong or missing one fails the benchmark.
"""

import argparse
import resource
import sys
from pathlib import Path

from bench import chart, generator, report
from bench.measure import SIDES, measure
from bench.workloads import WORKLOADS
from harness.package import EMQX_HOME, REFERENCE_TARBALL


def parse_options() -> argparse.Namespace:
    possible = ["standalone"]
    if EMQX_HOME:
        possible = ["ours", *["reference"] * bool(REFERENCE_TARBALL), "bare", "standalone"]
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    parser.add_argument(
        "workloads", nargs="*", metavar="WORKLOAD", help=f"some of {', '.join(WORKLOADS)}"
    )
    parser.add_argument(
        "--wide", action="store_true", help="the other interfaces and sizes, not the main workloads"
    )
    parser.add_argument(
        "--sides",
        type=lambda text: text.split(","),
        default=possible[:-1] or possible,
        help=f"some of {','.join(SIDES)}; bare is EMQX without a plugin",
    )
    parser.add_argument("--rounds", type=int, default=11, help="for each side (default: 11)")
    parser.add_argument("--seconds", type=float, default=0.7, help="of a round (default: 0.7)")
    parser.add_argument("--chart", type=Path, help="also write the ratios to this SVG file")
    options = parser.parse_args()
    if unknown := set(options.workloads) - set(WORKLOADS):
        parser.error(f"no workload {', '.join(unknown)}; there are {', '.join(WORKLOADS)}")
    if impossible := set(options.sides) - set(possible):
        parser.error(
            f"no side {', '.join(impossible)}; with EMQX_HOME and REFERENCE_TARBALL as they are,"
            f" there are {', '.join(possible)}"
        )
    if options.rounds < 1 or options.seconds <= 0:
        parser.error("--rounds and --seconds must be above 0")
    return options


def main() -> int:
    options = parse_options()
    if not EMQX_HOME:
        print("EMQX_HOME is not set, so this measures the standalone binary, not the plugin.\n")
    # Ten thousand streams need as many sockets, in the broker and in the model.
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    generator.build()
    measured = []
    group = [name for name, workload in WORKLOADS.items() if workload.is_wide == options.wide]
    for name in options.workloads or group:
        workload = WORKLOADS[name]
        print(f"Measuring {name}", file=sys.stderr)
        can_run = {"bare": workload.has_baseline, "reference": workload.has_reference}
        sides = [side for side in options.sides if can_run.get(side, True)]
        measured.append((workload, measure(workload, sides, options.rounds, options.seconds)))
    print(report.figures(measured), report.costs(measured), sep="\n\n")
    if options.chart:
        options.chart.write_text(chart.svg(measured))
    return any(result.failure for _, results in measured for result in results.values())


if __name__ == "__main__":
    sys.exit(main())
