#!/usr/bin/env python3
"""Prints voxfuse's time on each field of `bench --data`, over its time without some engines.

Exits with 1 if a case does not run.
"""

import argparse
import statistics

import voxfuse_bench
from case_lists import Case, read_cases
from tables import figure, table

FIELDS = ["noise", "masked", "ct", "pulse", "front", "sparse", "lognormal", "land"]


def measure(arguments: argparse.Namespace, case: Case, options: list[str]) -> voxfuse_bench.Details:
    options = [*options, "--runs", str(arguments.runs)]
    details = voxfuse_bench.bench(arguments.voxfuse, [case], options).get(case["name"], {})
    if "ms" not in details:
        raise SystemExit(f"voxfuse gave no time for {case['name']}")
    return details


def ratio(arguments: argparse.Namespace, case: Case, field: str) -> float:
    """The two take turns, so that a machine's slow spells reach both."""
    settings = [["--data", field], ["--data", field, "--without", arguments.without]]
    rounds = [
        [measure(arguments, case, options)["ms"] for options in settings]
        for _ in range(arguments.rounds)
    ]
    default, without = map(min, zip(*rounds, strict=True))
    return float(default / without)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    voxfuse_bench.add_arguments(parser)
    add = parser.add_argument
    add("--without", default="winograd", metavar="a,b", help="the engines to leave out")
    add("--fields", nargs="+", choices=FIELDS, default=FIELDS)
    add("--runs", type=int, default=3, help="of which the median counts")
    add("--rounds", type=int, default=2, help="of such runs, of which the fastest counts")
    arguments = parser.parse_args()
    if min(arguments.runs, arguments.rounds) < 1:
        parser.error("--runs and --rounds must be at least 1")

    ratios = {
        case["name"]: {field: ratio(arguments, case, field) for field in arguments.fields}
        for case in read_cases(arguments.cases, arguments.only)
        if measure(arguments, case, [])["engine"] in arguments.without.split(",")
    }
    if not ratios:
        raise SystemExit(f"no case runs on {arguments.without}")
    rows = {f"`{name}`": row for name, row in ratios.items()}
    rows["Geometric mean"] = {
        field: statistics.geometric_mean(row[field] for row in ratios.values())
        for field in arguments.fields
    }
    print(table([{"Case": name} | {k: figure(v) for k, v in rows[name].items()} for name in rows]))


if __name__ == "__main__":
    main()
