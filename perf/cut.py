#!/usr/bin/env python3
"""Prints a case list with the same layers and tails, cut to sizes that suit a few CPU cores."""

import argparse
import math
from pathlib import Path

from case_lists import Case, as_text, convolved, multiplications, read_cases, with_input

MOST_MULTIPLICATIONS = 5e10
MOST_ELEMENTS = 1 << 26  # 256 MiB of float32, which is still far more than a cache holds


def cut(case: Case) -> Case:
    """Halves the batch, and after it the longest axis, until the case fits."""
    while (
        multiplications(case) > MOST_MULTIPLICATIONS
        or max(math.prod(case["input"]), math.prod(convolved(case))) > MOST_ELEMENTS
    ):
        shape = list(case["input"])
        axis = 0 if shape[0] > 1 else shape.index(max(shape[2:]), 2)
        shape[axis] //= 2
        case = with_input(case, shape)
    return case


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", type=Path, metavar="CASES.json")
    print(as_text([cut(case) for case in read_cases(parser.parse_args().cases)]))


if __name__ == "__main__":
    main()
