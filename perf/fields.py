#!/usr/bin/env python3
"""Prints voxfuse's time on each field of `bench --data`, over its time on noise.

With --without, it is over its time on the same field without those engines.

Exits with 1 if a case does not run.
"""

import argparse
import statistics

import voxfuse_bench
from case_lists import Case, read_cases
from tables import figure, table
from voxfuse_bench import MODES

FIELDS = ["noise", "masked", "ct", "pulse", "front", "sparse", "lognormal", "land"]
Ratios = dict[str, dict[str, float]]


def measure(
    arguments: argparse.Namespace, cases: list[Case], options: list[str]
) -> dict[str, voxfuse_bench.Details]:
    options = [*MODES[arguments.mode], *options, "--runs", str(arguments.runs)]
    times = voxfuse_bench.bench(arguments.voxfuse, cases, options)
    if missing := [case["name"] for case in cases if "ms" not in times.get(case["name"], {})]:
        raise SystemExit(f"voxfuse gave no time for {missing[0]}")
    return times


def ratio(arguments: argparse.Namespace, case: Case, field: str) -> float:
    """The two take turns, so that a machine's slow spells reach both."""
    settings = [["--data", field], ["--data", field, "--without", arguments.without]]
    rounds = [
        [measure(arguments, [case], options)[case["name"]]["ms"] for options in settings]
        for _ in range(arguments.rounds)
    ]
    default, without = map(min, zip(*rounds, strict=True))
    return float(default / without)


def over_noise(arguments: argparse.Namespace, cases: list[Case]) -> Ratios:
    noise = measure(arguments, cases, ["--data", "noise"])
    times = {field: measure(arguments, cases, ["--data", field]) for field in arguments.fields}
    return {
        name: {field: times[field][name]["ms"] / noise[name]["ms"] for field in times}
        for name in noise
    }


def over_other_engines(arguments: argparse.Namespace, cases: list[Case]) -> Ratios:
    ratios = {
        case["name"]: {field: ratio(arguments, case, field) for field in arguments.fields}
        for case in cases
        if measure(arguments, [case], [])[case["name"]]["engine"] in arguments.without.split(",")
    }
    if not ratios:
        raise SystemExit(f"no case runs on {arguments.without}")
    return ratios


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    voxfuse_bench.add_arguments(parser)
    add = parser.add_argument
    add("--without", metavar="a,b", help="the engines to leave out")
    add("--mode", choices=MODES, default="fp32")
    add("--fields", nargs="+", choices=FIELDS, default=FIELDS)
    add("--runs", type=int, default=3, help="of which the median counts")
    add("--rounds", type=int, default=2, help="with --without; the fastest counts")
    arguments = parser.parse_args()
    if min(arguments.runs, arguments.rounds) < 1:
        parser.error("--runs and --rounds must be at least 1")

    compare = over_other_engines if arguments.without else over_noise
    ratios = compare(arguments, read_cases(arguments.cases, arguments.only))
    rows = {f"`{name}`": row for name, row in ratios.items()}
    rows["Geometric mean"] = {
        field: statistics.geometric_mean(row[field] for row in ratios.values())
        for field in arguments.fields
    }
    print(table([{"Case": name} | {k: figure(v) for k, v in rows[name].items()} for name in rows]))


if __name__ == "__main__":
    main()
