"""Case lists, and the shapes in them. Needs no PyTorch."""

import json
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

Case = dict[str, Any]
Step = dict[str, Any]

POOL_STEPS = {"max_pool3d", "avg_pool3d"}
REDUCTION_STEPS = {"sum", "mean", "max", "min", "logsumexp"}


def read_cases(path: Path, only: str = "") -> list[Case]:
    """The cases of a list, or those named in `only`, with commas between the names."""
    cases: list[Case] = json.loads(path.read_text())
    names = only.split(",") if only else [case["name"] for case in cases]
    if unknown := set(names) - {case["name"] for case in cases}:
        raise SystemExit(f"{path} has no case named {', '.join(sorted(unknown))}")
    return [case for case in cases if case["name"] in names]


def as_text(cases: list[Case]) -> str:
    return "[\n" + ",\n".join(json.dumps(case) for case in cases) + "\n]"


def window_of(pool: Step) -> tuple[list[int], list[int], list[int]]:
    size: list[int] = pool["kernel_size"]
    return size, pool.get("stride", size), pool.get("padding", [0, 0, 0])


def walk(case: Case, shape: list[int]) -> Iterator[tuple[Step, dict[str, int]]]:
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
            elif step["op"] in POOL_STEPS:
                span, stride, pad = (values[i] for values in window_of(step))
                extents[axis] = (extents[axis] + 2 * pad - span) // stride + 1
        if step["op"] in REDUCTION_STEPS:
            extents = {
                axis: 1 if axis in step["over"] else size
                for axis, size in extents.items()
                if axis not in step["over"] or step.get("keepdim", False)
            }
        yield step, extents


def convolved(case: Case) -> list[int]:
    """The shape of the convolution's result."""
    return next(list(out.values()) for step, out in walk(case, case["input"]) if step is case)


def multiplications(case: Case) -> int:
    """Of the direct convolution."""
    samples, _, *extents = convolved(case) if case["op"] == "conv3d" else case["input"]
    pairs: int = case["input"][1] * case["out_channels"] // case["groups"]
    return pairs * int(math.prod([samples, *extents, *case["kernel"]]))


def with_input(case: Case, shape: list[int]) -> Case:
    """The case on another input, with operands that suit it."""
    operands = dict(case.get("operands", {}))
    for step, extents in walk(case, shape):
        if step.get("by") in operands:
            old = operands[step["by"]]
            aligned = list(extents.values())[len(extents) - len(old) :]
            operands[step["by"]] = [
                1 if was == 1 else now for was, now in zip(old, aligned, strict=True)
            ]
        elif step["op"].endswith("_norm"):
            operands |= {
                step[key]: [extents[axis] for axis in step.get("over", "c")]
                for key in ("weight", "bias", "running_mean", "running_var")
                if key in step
            }
    return {**case, "input": shape, **({"operands": operands} if operands else {})}
