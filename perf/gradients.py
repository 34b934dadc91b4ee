#!/usr/bin/env python3
"""Times the gradients of each case's input and weight, in voxfuse and in PyTorch, on the CPU.

Needs PyTorch and the Python package. Exits with 1 if the gradients differ.
"""

import argparse
import statistics
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
import torch_timing
import voxfuse as vf
from case_lists import Case, read_cases
from tables import figure, table
from torch import Tensor
from torch_cases import draw_tensors

BOUND = 1e-4  # mostly for PyTorch's own error, in sums of millions of terms


def backward_of(library: Any, case: Case, channels_last: bool) -> Callable[[], tuple[Tensor, ...]]:
    arrange = torch_timing.Variant("fp32", channels_last, compiled=False).arrange
    tensors = draw_tensors(case, "cpu")
    x, weight = (arrange(tensors[name]).requires_grad_() for name in ("input", "weight"))
    keys = ["stride", "padding", "dilation", "groups"]
    keys += ["output_padding"] * (case["op"] == "conv_transpose3d")
    y = getattr(library, case["op"])(x, weight, **{key: case[key] for key in keys})
    dy = arrange(torch.randn(y.shape, generator=torch.Generator().manual_seed(0)))
    return partial(torch.autograd.grad, y, (x, weight), dy, retain_graph=True)


def measure(case: Case) -> tuple[float, float, float]:
    """Both times, of which PyTorch's is that of its faster layout, and the relative difference."""
    times, results = [], []
    for library, channels_last in ((vf, False), (F, False), (F, True)):
        backward = backward_of(library, case, channels_last)
        results.append(backward())
        times.append(torch_timing.median_milliseconds(backward, "cpu"))
    vf.clear_cache()
    errors = [float((a - b).norm() / b.norm()) for a, b in zip(*results[:2], strict=True)]
    return times[0], min(times[1:]), max(errors)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", type=Path, metavar="CASES.json")
    parser.add_argument("--only", nargs="+", metavar="NAME")
    arguments = parser.parse_args()
    cases = [
        it for it in read_cases(arguments.cases) if it["name"] in (arguments.only or it["name"])
    ]
    if not cases:
        parser.error("no case has such a name")
    print(f"PyTorch {torch.__version__}, {torch.get_num_threads()} thread(s)\n", flush=True)
    results = {case["name"]: measure(case) for case in cases}
    rows = [
        {
            "Case": f"`{name}`",
            "voxfuse, ms": figure(ours),
            "PyTorch, ms": figure(theirs),
            "Speed-up": figure(theirs / ours),
            "Difference": f"{error:.1e}",
        }
        for name, (ours, theirs, error) in results.items()
    ]
    mean = statistics.geometric_mean(theirs / ours for ours, theirs, _ in results.values())
    print(f"{table(rows)}\n\nGeometric mean: {mean:.2f}")
    return 0 if all(error <= BOUND for *_, error in results.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
