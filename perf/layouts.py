#!/usr/bin/env python3
"""Prints voxfuse's rate in each layout, as a share of its rate on row-major tensors.

Exits with 1 if a case does not run or is not accurate.
"""

import argparse
import sys

import voxfuse_bench
from case_lists import read_cases
from tables import figure, table

LAYOUTS = ["row-major", "channels-last", "left", "ghosted"]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    voxfuse_bench.add_arguments(parser)
    parser.add_argument("--mode", choices=voxfuse_bench.MODES, default="fp32")
    arguments = parser.parse_args()
    cases = read_cases(arguments.cases, arguments.only)
    options = [*voxfuse_bench.MODES[arguments.mode], "--check", "--runs", "15"]
    runs = {
        layout: voxfuse_bench.bench(arguments.voxfuse, cases, [*options, "--layout", layout])
        for layout in LAYOUTS
    }

    rows, failed = [], False
    for name in (case["name"] for case in cases):
        times = {
            layout: run[name]["ms"] if name in run and run[name]["accurate"] else None
            for layout, run in runs.items()
        }
        failed |= None in times.values()
        base = times.pop("row-major")
        shares = {
            layout: f"{base / ms:.0%}" if base and ms else "-" for layout, ms in times.items()
        }
        rows.append({"Case": f"`{name}`", "row-major, ms": figure(base)} | shares)
    print(table(rows))
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
