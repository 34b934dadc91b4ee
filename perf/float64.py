#!/usr/bin/env python3
"""Prints a CPU's time in float64 over that of direct sums in float32."""

import argparse
import statistics

import voxfuse_bench
from case_lists import Case, read_cases
from tables import figure, table


def ratio(arguments: argparse.Namespace, case: Case) -> float:
    doubles, floats = (
        voxfuse_bench.bench(arguments.voxfuse, [case], [*options, "--runs", str(arguments.runs)])
        for options in (["--type", "float64"], ["--without", "winograd"])
    )
    return float(doubles[case["name"]]["ms"] / floats[case["name"]]["ms"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    voxfuse_bench.add_arguments(parser)
    parser.add_argument("--runs", type=int, default=3, help="of which the median counts")
    arguments = parser.parse_args()
    cases = read_cases(arguments.cases, arguments.only)
    ratios = {f"`{case['name']}`": ratio(arguments, case) for case in cases}
    ratios["Geometric mean"] = statistics.geometric_mean(ratios.values())
    print(table([{"Case": name, "float64 over float32": figure(ratios[name])} for name in ratios]))


if __name__ == "__main__":
    main()
