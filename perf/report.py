#!/usr/bin/env python3
"""Turns the results of perf/compare.py into a Markdown table and an SVG chart."""

import argparse
import json
import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean
from typing import Any

SHRINKING_STEPS = {"max_pool3d", "avg_pool3d", "sum", "mean", "max", "min", "logsumexp"}


@dataclass(frozen=True)
class Row:
    name: str
    case: dict[str, Any]

    @property
    def ours(self) -> dict[str, Any]:
        return dict(self.case["voxfuse"])

    def best(self, mode: str, figure: str) -> float | None:
        """PyTorch's least time or memory over its variants."""
        peers = self.case["pytorch"].items()
        return min((peer[figure] for name, peer in peers if name.startswith(mode)), default=None)

    def speedup(self, mode: str) -> float | None:
        peer = self.best(mode, "ms")
        return peer / self.ours["ms"] if peer else None

    def memory_share(self) -> float | None:
        """Only for cases with a pool or a reduction: the others must hold their whole result."""
        peer = self.best("fp32", "peak_bytes")
        shrinks = SHRINKING_STEPS.intersection(self.case["steps"])
        return self.ours["peak_bytes"] / peer if peer and shrinks else None


def rows_of(results: dict[str, Any]) -> list[Row]:
    return [Row(name, case) for name, case in results["cases"].items()]


def mean_of(rows: list[Row], figure: Callable[[Row], float | None]) -> tuple[float, int] | None:
    """The geometric mean and the number of cases in it."""
    values = [value for row in rows if not row.case["degenerate"] and (value := figure(row))]
    return (geometric_mean(values), len(values)) if values else None


def cells_of(row: Row) -> dict[str, str]:
    def shown(value: float | None, form: str) -> str:
        return "" if value is None else form.format(value)

    cells = {"Case": f"`{row.name}`", "Engine": row.ours["engine"], "ms": f"{row.ours['ms']:.3f}"}
    for mode, title in (("fp32", "strict"), ("tf32", "TF32")):
        cells[f"PyTorch {title}, ms"] = shown(row.best(mode, "ms"), "{:.3f}")
        cells[f"Speed-up, {title}"] = shown(row.speedup(mode), "{:.2f}")
    cells["Error"] = f"{row.ours['rms_error']:.1e}" + ("" if row.ours["accurate"] else " TOO LARGE")
    share = row.memory_share()
    ours = row.ours["peak_bytes"] / 1e6
    cells["Peak MB"] = shown(ours if share else None, "{:.0f}")
    cells["PyTorch peak MB"] = shown(ours / share if share else None, "{:.0f}")
    return cells


def table(results: dict[str, Any]) -> str:
    rows = rows_of(results)
    cells = [cells_of(row) for row in rows]
    columns = [title for title in cells[0] if any(row[title] for row in cells)]
    lines = [columns, ["---" if title in ("Case", "Engine") else "---:" for title in columns]]
    lines += [[row[title] for title in columns] for row in cells]
    text = [f"{results['device']}; {results['peer']}.", ""]
    text += ["| " + " | ".join(line) + " |" for line in lines] + [""]

    tailed = [row for row in rows if row.case["steps"]]
    means = {
        "speed-up over strict float32": mean_of(rows, lambda row: row.speedup("fp32")),
        "speed-up over TF32": mean_of(rows, lambda row: row.speedup("tf32")),
        "peak memory over PyTorch's": mean_of(rows, Row.memory_share),
    }
    if len(tailed) < len(rows):
        title = "speed-up over strict float32, cases with a tail"
        means[title] = mean_of(tailed, lambda row: row.speedup("fp32"))
    text += [
        f"- Geometric mean of the {title}: {mean[0]:.2f} ({mean[1]} cases)"
        for title, mean in means.items()
        if mean
    ]
    return "\n".join(text)


def chart(results: dict[str, Any]) -> str:
    """One bar for each case's speed-up over strict float32, fastest first."""
    rows = [row for row in rows_of(results) if not row.case["degenerate"]]
    bars = sorted(
        ((value, row.name) for row in rows if (value := row.speedup("fp32"))), reverse=True
    )
    left, top, width, pitch = 130, 44, 520, 16
    height = top + pitch * len(bars) + 10
    unit = width / math.ceil(max(bars[0][0], 1))
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{left + width + 50}" height="{height}" '
        'font-family="sans-serif" font-size="11">',
        '<rect width="100%" height="100%" fill="white"/>',
        f'<text x="10" y="18" font-size="13">Speed-up over PyTorch\'s best strict float32 time, '
        f"{results['device']}</text>",
    ]
    for index, (value, name) in enumerate(bars):
        y = top + pitch * index
        parts += [
            f'<text x="{left - 6}" y="{y + 10}" text-anchor="end">{name}</text>',
            f'<rect x="{left}" y="{y}" width="{value * unit:.1f}" height="12" fill="#3b78b5"/>',
            f'<text x="{left + value * unit + 4:.1f}" y="{y + 10}">{value:.1f}</text>',
        ]
    even = left + unit
    parts += [
        f'<path d="M{even:.1f} {top - 4}V{height - 8}" stroke="black" stroke-dasharray="3"/>',
        f'<text x="{even:.1f}" y="{top - 8}" text-anchor="middle">PyTorch</text>',
        "</svg>\n",
    ]
    return "\n".join(parts)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path, metavar="RESULTS.json")
    parser.add_argument("--chart", type=Path, metavar="FILE.svg")
    arguments = parser.parse_args()
    results = json.loads(arguments.results.read_text())
    print(table(results))
    if arguments.chart:
        arguments.chart.write_text(chart(results))


if __name__ == "__main__":
    main()
