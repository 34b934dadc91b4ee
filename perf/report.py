#!/usr/bin/env python3
"""Turns the results of perf/compare.py into Markdown tables and an SVG chart."""

import argparse
import json
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import chart
from results import BESIDE, HEADLINE, PORTABLE, Pairing, Row, counted, pairings_of, rows_of
from tables import figure, table


def modes_of(rows: list[Row]) -> list[str]:
    return list(rows[0].case["voxfuse"])


def settings_beside(rows: list[Row]) -> list[str]:
    return [s for s in BESIDE if any(row.ours(m, s) for row in rows for m in modes_of(rows))]


def summary_of(rows: list[Row], pairing: Pairing) -> dict[str, str]:
    def speedups(setting: str) -> dict[str, float]:
        return {row.name: v for row in counted(rows) if (v := row.speedup(pairing, setting))}

    headline = speedups(HEADLINE)
    worst = min(headline, key=lambda name: headline[name])
    cells = {
        "voxfuse": f"`{pairing.ours}`" + ", half storage" * (pairing.ours == "fp16"),
        "Against": pairing.peer,
        "Cases": str(len(headline)),
        "Geometric mean": figure(geometric_mean(headline.values())),
        "Worst case": f"{figure(headline[worst])} `{worst}`",
    }
    for setting in settings_beside(rows):
        values = speedups(setting).values()
        fewer = f" ({len(values)} cases)" * (len(values) != len(headline))
        cells[f"Mean, {setting}"] = figure(geometric_mean(values) if values else None) + fewer
    cells["Largest error"] = f"{max(row.error(pairing.ours) or 0 for row in rows):.1e}"
    return cells


def cells_of(row: Row, rows: list[Row]) -> dict[str, str]:
    modes = modes_of(rows)
    engines = dict.fromkeys(row.ours(mode)["engine"] for mode in modes if row.ours(mode))
    cells = {"Case": f"`{row.name}`", "Engine": ", ".join(engines)}
    for mode in modes:
        beside = ", ".join(figure(row.ms(mode, setting)) for setting in settings_beside(rows))
        cells[f"`{mode}`, ms"] = figure(row.ms(mode)) + f" ({beside})" * bool(beside)
        for pairing in (pairing for pairing in pairings_of(rows) if pairing.ours == mode):
            cells[f"`{mode}` against {pairing.peer}"] = figure(row.speedup(pairing))
    return cells


def portable_table(rows: list[Row]) -> str:
    """Against strict float32, with and without Winograd's method."""
    strict = Pairing("fp32", "fp32")
    lines = []
    for row in rows:
        cells = {"Case": f"`{row.name}`", "Engine": row.ours("fp32", "portable").get("engine", "")}
        for setting in PORTABLE:
            cells[f"{setting}, ms"] = figure(row.ms("fp32", setting))
            cells[f"{setting} against strict"] = figure(row.speedup(strict, setting))
        lines.append(cells)
    mean = dict.fromkeys(lines[0], "") | {"Case": "Geometric mean"}
    for setting in PORTABLE:
        speedups = [v for row in counted(rows) if (v := row.speedup(strict, setting))]
        mean[f"{setting} against strict"] = figure(geometric_mean(speedups) if speedups else None)
    return table([*lines, mean], text_columns=2)


def notes_on(rows: list[Row]) -> list[str]:
    notes = []
    if beside := settings_beside(rows):
        notes.append(f"Times are {HEADLINE}; those in brackets are {' and '.join(beside)}.")
    if shares := [share for row in counted(rows) if (share := row.memory_share())]:
        notes.append(
            f"With a pool or a reduction, peak memory is {geometric_mean(shares):.2f} of PyTorch's"
            f" (geometric mean of {len(shares)} cases)."
        )
    plans = [
        (run["plan_ms"], row.name) for row in rows for m in modes_of(rows) if (run := row.ours(m))
    ]
    if plans:
        notes.append(f"The slowest plan takes {figure(max(plans)[0])} ms (`{max(plans)[1]}`).")
    return notes + [
        f"**`{row.name}` breaks the accuracy contract in `{mode}`**: {row.error(mode):.1e}."
        for row in rows
        for mode in modes_of(rows)
        if not row.is_accurate(mode)
    ]


def text(results: dict[str, Any]) -> str:
    rows = rows_of(results)
    parts = [f"{results['device']}; {results['peer']}."]
    if summaries := [summary_of(rows, pairing) for pairing in pairings_of(counted(rows))]:
        parts.append(table(summaries, text_columns=2))
    parts.append(table([cells_of(row, rows) for row in rows], text_columns=2))
    if any(row.ours("fp32", "portable") for row in rows):
        parts.append(portable_table(rows))
    return "\n\n".join([*parts, "\n".join(f"- {note}" for note in notes_on(rows))])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "results", type=Path, nargs="+", metavar="RESULTS.json", help="of a list, or of its parts"
    )
    parser.add_argument("--chart", type=Path, metavar="FILE.svg")
    arguments = parser.parse_args()
    results, *others = (json.loads(path.read_text()) for path in arguments.results)
    for other in others:
        if other["device"] != results["device"]:
            parser.error(f"the results are from {results['device']} and from {other['device']}")
        results["cases"] |= other["cases"]
    print(text(results))
    if arguments.chart:
        arguments.chart.write_text(chart.svg(results))


if __name__ == "__main__":
    main()
