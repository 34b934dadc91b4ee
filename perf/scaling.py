#!/usr/bin/env python3
"""Prints how much longer voxfuse takes on ten times the volume, for the largest cases that fit.

A case's size is that of its input and its convolution's result. Exits with 1 if too few fit.
"""

import argparse
import math
import sys

import voxfuse_bench
from case_lists import Case, convolved, multiplications, read_cases, with_input
from tables import figure, table

FACTORS = (2.5, 2, 2)


def enlarged(case: Case) -> Case:
    """The work grows tenfold: it follows a convolution's result, and a transposed one's input."""
    shape = list(case["input"])
    for axis, factor in enumerate(FACTORS, start=2):
        if case["op"] == "conv3d":
            shape[axis] += round(convolved(case)[axis] * (factor - 1)) * case["stride"][axis - 2]
        else:
            shape[axis] = round(shape[axis] * factor)
    return with_input(case, shape) | {"name": case["name"] + "_x10"}


def size_of(case: Case) -> int:
    return int(math.prod(case["input"])) + math.prod(convolved(case))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    voxfuse_bench.add_arguments(parser)
    parser.add_argument("--mode", choices=voxfuse_bench.MODES, default="fp32")
    parser.add_argument("--count", type=int, default=5, help="how many cases")
    arguments = parser.parse_args()
    waiting = sorted(read_cases(arguments.cases, arguments.only), key=size_of, reverse=True)
    wanted = min(arguments.count, len(waiting))
    options = [*voxfuse_bench.MODES[arguments.mode], "--runs", "7"]

    rows: list[dict[str, str]] = []
    while waiting and (missing := wanted - len(rows)) > 0:
        pairs = [(case, enlarged(case)) for case in waiting[:missing]]
        del waiting[:missing]
        run = voxfuse_bench.bench(arguments.voxfuse, [c for pair in pairs for c in pair], options)
        for case, large in pairs:
            if case["name"] not in run or large["name"] not in run:
                continue
            before, after = run[case["name"]]["ms"], run[large["name"]]["ms"]
            rows.append(
                {
                    "Case": f"`{case['name']}`",
                    "Larger input": " x ".join(map(str, large["input"])),
                    "ms": figure(before),
                    "Larger, ms": figure(after),
                    "Work ratio": figure(multiplications(large) / multiplications(case)),
                    "Time ratio": figure(after / before),
                }
            )
    if rows:
        print(table(rows, text_columns=2))
    return int(len(rows) < wanted)


if __name__ == "__main__":
    sys.exit(main())
