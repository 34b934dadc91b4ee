#!/usr/bin/env python3
"""Prints a case list with the same layers and tails on small inputs."""

import argparse
import json
from collections.abc import Iterator
from pathlib import Path

from torch_cases import BINARY, POOLS, REDUCTIONS, Case, Step, read_cases, window_of


def _walk(case: Case, shape: list[int]) -> Iterator[tuple[Step, dict[str, int]]]:
    """Each step with the extents of its result. The case stands for the convolution."""
    extents = dict(zip("ncdhw", shape, strict=True))
    for step in [*case.get("head", []), case, *case["tail"]]:
        extents = dict(extents)
        for i, axis in enumerate("dhw"):
            if step is case:
                pad = case["padding"][i] + (case.get("padding_end") or case["padding"])[i]
                span, stride = case["dilation"][i] * (case["kernel"][i] - 1) + 1, case["stride"][i]
                extents["c"] = case["out_channels"]
                extents[axis] = (
                    (extents[axis] + pad - span) // stride + 1
                    if case["op"] == "conv3d"
                    else (extents[axis] - 1) * stride + span - pad + case["output_padding"][i]
                )
            elif step["op"] in POOLS:
                span, stride, pad = (values[i] for values in window_of(step))
                extents[axis] = (extents[axis] + 2 * pad - span) // stride + 1
        if step["op"] in REDUCTIONS:
            extents = {
                axis: 1 if axis in step["over"] else size
                for axis, size in extents.items()
                if axis not in step["over"] or step.get("keepdim", False)
            }
        yield step, extents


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
                for step, out in _walk(case, trial)
                if step is case or step["op"] in POOLS
            ]
            conv = next(out for step, out in windows if step is case)
            unequal = size not in shape[2 : 2 + i] and all(
                conv[axis] != conv[other] for other in "dhw"[:i]
            )
            if unequal and size > padding and all(out[axis] >= 2 for _, out in windows):
                shape = trial
                break
    operands = dict(case.get("operands", {}))
    for step, extents in _walk(case, shape):
        if step["op"] in BINARY and step["by"] in operands:
            old = operands[step["by"]]
            aligned = list(extents.values())[len(extents) - len(old) :]
            operands[step["by"]] = [
                1 if was == 1 else now for was, now in zip(old, aligned, strict=True)
            ]
        elif step["op"] == "layer_norm":
            operands |= {
                step[key]: [extents[a] for a in step["over"]]
                for key in ("weight", "bias")
                if key in step
            }
    return {**case, "input": shape, **({"operands": operands} if operands else {})}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", type=Path, metavar="CASES.json")
    lines = [json.dumps(shrunk(case)) for case in read_cases(parser.parse_args().cases)]
    print("[\n" + ",\n".join(lines) + "\n]")


if __name__ == "__main__":
    main()
