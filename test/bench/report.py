"""Results as Markdown. Each figure is the median of its rounds."""

from collections.abc import Iterable, Sequence
from statistics import median

from bench.measure import Result
from bench.workload import Workload
from harness.package import VERSION

LABELS = {"ours": VERSION, "reference": "1.0.0", "bare": "no plugin", "standalone": "standalone"}
COLUMNS = {
    "cpu_us": "CPU a run, µs",
    "runs_per_second": "Runs a second",
    "p50_ms": "p50, ms",
    "p99_ms": "p99, ms",
    "peak_mb": "Memory, MB",
}
COSTS = {"cpu": ("cpu_us", "µs"), "memory": ("kept_kb", "kB")}

Measured = Sequence[tuple[Workload, dict[str, Result]]]


def figures(measured: Measured) -> str:
    rows = (
        [workload.title, LABELS[side], *(_cell(result, column) for column in COLUMNS)]
        for workload, results in measured
        for side, result in results.items()
    )
    return _table(["Work", "Side", *COLUMNS.values()], rows, text_columns=2)


def costs(measured: Measured) -> str:
    """The cost of each workload on each side, and ours against the others."""
    sides = [side for side in LABELS if any(side in results for _, results in measured)]
    compared = "ours" in sides and ("reference" in sides or "bare" in sides)
    rows = []
    for workload, results in measured:
        figure, unit = COSTS[workload.cost]
        row = [
            _cell(results[side], figure, f" {unit}") if side in results else "" for side in sides
        ]
        rows.append([workload.title, *row, *[_ratio(results, figure)] * compared])
    return _table(["Work", *(LABELS[side] for side in sides), *["Ratio"] * compared], rows)


def _ratio(results: dict[str, Result], figure: str) -> str:
    cost = {side: cost_of(result, figure) for side, result in results.items() if not result.failure}
    if cost.get("ours", 0) <= 0:
        return ""
    if "bare" in cost:
        added = cost["ours"] - cost["bare"]
        return f"{added / cost['bare']:+.1%} ({added:+.1f} µs) on no plugin"
    return f"{cost['reference'] / cost['ours']:.1f} times less" if "reference" in cost else ""


def cost_of(result: Result, figure: str = "cpu_us") -> float:
    return float(median(getattr(one, figure) for one in result.rounds))


def _cell(result: Result, figure: str, unit: str = "") -> str:
    if result.failure:
        return "failed"
    value = cost_of(result, figure)
    return f"{value:,.{0 if value >= 100 else 1}f}{unit}"


def _table(head: list[str], rows: Iterable[list[str]], text_columns: int = 1) -> str:
    rule = ["---"] * text_columns + ["---:"] * (len(head) - text_columns)
    return "\n".join(f"| {' | '.join(row)} |" for row in (head, rule, *rows))
