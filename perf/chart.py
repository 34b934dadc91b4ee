"""Draws the results of perf/compare.py."""

import math
from typing import Any
from xml.sax.saxutils import escape

from results import PAIRINGS, counted, pairings_of, rows_of

COLOURS = dict(zip(PAIRINGS, ["#0072b2", "#56b4e9", "#e69f00", "#009e73"], strict=True))
LEFT, TOP, WIDTH, PITCH = 130, 64, 520, 14


def svg(results: dict[str, Any]) -> str:
    """A line for each case, with a dot for each speed-up on a logarithmic scale."""
    rows = counted(rows_of(results))
    pairings = pairings_of(rows)
    if not pairings:
        raise SystemExit("no case has a time from both programs")
    rows.sort(key=lambda row: -(row.speedup(pairings[0]) or 0))
    powers = [math.log2(value) for row in rows for p in pairings if (value := row.speedup(p))]
    low, high = math.floor(min(*powers, 0)), math.ceil(max(*powers, 1))
    bottom = TOP + PITCH * len(rows)

    def x_of(speedup: float) -> str:
        return f"{LEFT + WIDTH * (math.log2(speedup) - low) / (high - low):.1f}"

    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{LEFT + WIDTH + 30}" '
        f'height="{bottom + 6}" font-family="sans-serif" font-size="11">',
        '<rect width="100%" height="100%" fill="white"/>',
        '<text x="10" y="18" font-size="13">'
        f"Speed-up over PyTorch's best time, {escape(results['device'])}</text>",
    ]
    for index, pairing in enumerate(pairings):
        x = LEFT + 135 * index
        parts.append(
            f'<circle cx="{x}" cy="32" r="4" fill="{COLOURS[pairing]}"/>'
            f'<text x="{x + 8}" y="36">{pairing.ours} against {pairing.peer}</text>'
        )
    for tick in (2.0**power for power in range(low, high + 1)):
        stroke = "black" if tick == 1 else "#ccc"
        parts.append(
            f'<path d="M{x_of(tick)} {TOP - 6}V{bottom}" stroke="{stroke}"/>'
            f'<text x="{x_of(tick)}" y="{TOP - 10}" text-anchor="middle">{tick:g}</text>'
        )
    for index, row in enumerate(rows):
        y = TOP + PITCH * index + PITCH // 2
        parts.append(
            f'<text x="{LEFT - 8}" y="{y + 4}" text-anchor="end">{escape(row.name)}</text>'
            f'<path d="M{LEFT} {y}h{WIDTH}" stroke="#eee"/>'
            + "".join(
                f'<circle cx="{x_of(value)}" cy="{y}" r="4" fill="{COLOURS[pairing]}"/>'
                for pairing in pairings
                if (value := row.speedup(pairing))
            )
        )
    return "\n".join([*parts, "</svg>\n"])
