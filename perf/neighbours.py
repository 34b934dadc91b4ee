#!/usr/bin/env python3
"""Prints a case list with one layer drawn at random around each layer of another.

Kernels, strides and steps stay. Batch, channels and extents change, and the work stays similar.
"""

import argparse
import math
import random
from pathlib import Path

from case_lists import Case, Step, as_text, multiplications, read_cases, walk, with_input

SPREAD = 1.5  # the largest factor on a channel count, on an extent and on the work
ATTEMPTS = 100_000


def around(value: int, generator: random.Random, spread: float = SPREAD) -> int:
    return max(1, round(value * math.pow(spread, generator.uniform(-1, 1))))


def other_channels(count: int, generator: random.Random) -> int:
    """Networks mostly keep to multiples of 8, apart from their first and last layers."""
    if count < 8:
        return generator.choice([other for other in (count - 1, count + 1) if other > 0])
    unit = 8 if count % 8 == 0 and generator.random() < 0.75 else 2
    while (other := round(around(count, generator) / unit) * unit) == count:
        pass
    return other


def with_valid_groups(step: Step, channels: int) -> Step:
    if step["op"] != "group_norm":
        return step
    divisors = [count for count in range(1, channels + 1) if channels % count == 0]
    return step | {"num_groups": min(divisors, key=lambda n: abs(n - step["num_groups"]))}


def with_other_channels(case: Case, generator: random.Random) -> Case:
    """Equal counts stay equal, and a depthwise layer stays depthwise."""
    samples, before, *extents = case["input"]
    depthwise = case["groups"] == before > 1
    unit = 1 if depthwise else case["groups"]
    inputs = unit * other_channels(before // unit, generator)
    if depthwise or case["out_channels"] == before:
        outputs = inputs * case["out_channels"] // before
    else:
        outputs = unit * other_channels(case["out_channels"] // unit, generator)
    changed = case | {
        "input": [samples, inputs, *extents],
        "out_channels": outputs,
        "groups": inputs if depthwise else unit,
        "tail": [with_valid_groups(step, outputs) for step in case["tail"]],
    }
    if "head" in case:
        changed["head"] = [with_valid_groups(step, inputs) for step in case["head"]]
    return changed


def neighbour(case: Case, seed: int) -> Case:
    generator = random.Random(f"{seed} {case['name']}")
    layer = with_other_channels(case, generator)
    samples, channels, *extents = layer["input"]
    for _ in range(ATTEMPTS):
        shape = [around(samples, generator, 2), channels, *(around(e, generator) for e in extents)]
        if shape[2:] == extents or any(
            min(out.values(), default=1) < 1 for _, out in walk(layer, shape)
        ):
            continue
        drawn = with_input(layer, shape)
        if 1 / SPREAD <= multiplications(drawn) / multiplications(case) <= SPREAD:
            return drawn | {"origin": f"drawn around {case['name']} with seed {seed}"}
    raise SystemExit(f"found no layer with similar work around {case['name']}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", type=Path, metavar="CASES.json")
    parser.add_argument("--seed", type=int, required=True)
    arguments = parser.parse_args()
    print(as_text([neighbour(case, arguments.seed) for case in read_cases(arguments.cases)]))


if __name__ == "__main__":
    main()
