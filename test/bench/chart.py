"""The comparison with 1.0.0 as an SVG image, which reads on light and dark pages."""

from collections.abc import Iterator
from html import escape

from bench.report import LABELS, Measured, cost_of

WIDTH, ROW, BARS_LEFT, BARS_WIDTH = 860, 44, 330, 430
TEXT, OURS, REFERENCE = "#7d8590", "#5e4eff", "#a9afb8"


def svg(measured: Measured) -> str:
    rows = [
        (workload.title, cost_of(results["ours"]), cost_of(results["reference"]))
        for workload, results in measured
        if workload.cost == "cpu"
        and not workload.has_baseline
        and all(side in results and not results[side].failure for side in ("ours", "reference"))
    ]
    title = f"Broker CPU for one run: {LABELS['ours']} (violet) against 1.0.0 (grey)"
    body = (part for n, row in enumerate(rows, 1) for part in _row(n * ROW - 8, *row))
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {ROW * (len(rows) + 1)}"'
        f' font-family="sans-serif" font-size="13" fill="{TEXT}" role="img">'
    )
    heading = f'<text x="0" y="18" font-size="15" font-weight="bold">{title}</text>'
    return "\n".join((opening, f"<title>{title}</title>", heading, *body, "</svg>\n"))


def _row(top: int, title: str, ours: float, reference: float) -> Iterator[str]:
    """Each row has a scale of its own."""
    yield f'<text x="0" y="{top + 20}">{escape(title)}</text>'
    bars = [(ours, OURS, f", {reference / ours:.1f} times less"), (reference, REFERENCE, "")]
    for place, (cost, colour, remark) in enumerate(bars):
        y, width = top + 16 * place, round(BARS_WIDTH * cost / max(ours, reference))
        yield f'<rect x="{BARS_LEFT}" y="{y}" width="{width}" height="14" rx="2" fill="{colour}"/>'
        yield f'<text x="{BARS_LEFT + width + 6}" y="{y + 12}">{cost:,.0f} µs{remark}</text>'
