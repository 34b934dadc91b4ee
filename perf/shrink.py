#!/usr/bin/env python3
"""Prints a case list with the same layers and tails on small inputs."""

import argparse
from pathlib import Path

from case_lists import POOL_STEPS, Case, as_text, read_cases, walk, with_input


def shrunk(case: Case) -> Case:
    """At most 2 samples. Each axis gets the least odd extent from 7 that differs from the earlier
    axes' and leaves the convolution and every pool 2 outputs, or else keeps its own."""
    shape = [min(case["input"][0], 2), *case["input"][1:]]
    for i, axis in enumerate("dhw"):
        padding = max(case["padding"][i], (case.get("padding_end") or case["padding"])[i])
        for size in range(7, shape[2 + i], 2):
            trial = [*shape[: 2 + i], size, *shape[3 + i :]]
            windows = [
                (step, out)
                for step, out in walk(case, trial)
                if step is case or step["op"] in POOL_STEPS
            ]
            conv = next(out for step, out in windows if step is case)
            unequal = size not in shape[2 : 2 + i] and all(
                conv[axis] != conv[other] for other in "dhw"[:i]
            )
            if unequal and size > padding and all(out[axis] >= 2 for _, out in windows):
                shape = trial
                break
    return with_input(case, shape)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", type=Path, metavar="CASES.json")
    print(as_text([shrunk(case) for case in read_cases(parser.parse_args().cases)]))


if __name__ == "__main__":
    main()
