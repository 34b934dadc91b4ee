#!/usr/bin/env python3
"""Times the gradients of each case's input and weight, in voxfuse and in PyTorch.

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
from torch_timing import Variant

# Mostly for PyTorch's own error, in sums of millions of terms.
BOUNDS = {"fp32": 1e-4, "fp16": 1e-2}
Backward = Callable[[], tuple[Tensor, ...]]


def backward_of(library: Any, case: Case, variant: Variant, device: str, sparse: bool) -> Backward:
    tensors = draw_tensors(case, device)
    x, weight = (variant.arrange(tensors[name]).requires_grad_() for name in ("input", "weight"))
    keys = ["stride", "padding", "dilation", "groups"]
    keys += ["output_padding"] * (case["op"] == "conv_transpose3d")
    y = getattr(library, case["op"])(x, weight, **{key: case[key] for key in keys})
    # Small enough that no sum overflows float16.
    dy = torch.randn(y.shape, generator=torch.Generator(device).manual_seed(0), device=device) / 16
    if sparse:
        dy *= (dy.abs() > 3 / 16) * (1e-2 if variant.mode == "fp16" else 1e-20)
    return partial(torch.autograd.grad, y, (x, weight), variant.arrange(dy), retain_graph=True)


def measure(
    library: Any, case: Case, mode: str, device: str, sparse: bool
) -> tuple[float, list[Tensor]]:
    """The time in the faster layout, and the gradients in both."""
    torch.backends.cudnn.allow_tf32 = mode != "fp32"
    times: list[float] = []
    gradients: list[Tensor] = []
    for channels_last in (False, True):
        backward = backward_of(
            library, case, Variant(mode, channels_last, compiled=False), device, sparse
        )
        gradients += backward()
        times.append(torch_timing.median_milliseconds(backward, device))
        vf.clear_cache()
    return min(times), gradients


def compare(
    case: Case, modes: list[str], device: str, sparse: bool
) -> tuple[float, list[float], float]:
    """Our time in the first mode, PyTorch's in each, and the relative difference in the first."""
    ours, found = measure(vf, case, modes[0], device, sparse)
    theirs = [measure(F, case, mode, device, sparse) for mode in modes]
    pairs = zip(found, theirs[0][1], strict=True)
    errors = [float((a - b).double().norm() / b.double().norm()) for a, b in pairs]
    return ours, [time for time, _ in theirs], max(errors)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", type=Path, metavar="CASES.json")
    parser.add_argument("--only", nargs="+", metavar="NAME")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--mode", choices=BOUNDS, default="fp32")
    parser.add_argument("--sparse", action="store_true", help="tiny gradients, at 0.3%% of outputs")
    parser.add_argument("--tries", type=int, default=10, help="cuDNN's algorithms; some are slow")
    arguments = parser.parse_args()
    cases = [
        it for it in read_cases(arguments.cases) if it["name"] in (arguments.only or it["name"])
    ]
    if not cases:
        parser.error("no case has such a name")
    print(f"PyTorch {torch.__version__}, {torch.get_num_threads()} thread(s)\n", flush=True)
    modes = [arguments.mode] + ["tf32"] * ((arguments.mode, arguments.device) == ("fp32", "cuda"))
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.benchmark_limit = arguments.tries
    results = {}
    for case in cases:
        results[case["name"]] = compare(case, modes, arguments.device, arguments.sparse)
        print(case["name"], results[case["name"]], file=sys.stderr, flush=True)
    rows = [
        {"Case": f"`{name}`", "voxfuse, ms": figure(ours)}
        | {f"PyTorch's {mode}, ms": figure(it) for mode, it in zip(modes, theirs, strict=True)}
        | {"Speed-up": figure(min(theirs) / ours), "Difference": f"{error:.1e}"}
        for name, (ours, theirs, error) in results.items()
    ]
    print(table(rows), end="\n\n")
    for at, mode in enumerate(modes):
        mean = statistics.geometric_mean(theirs[at] / ours for ours, theirs, _ in results.values())
        print(f"Geometric mean against {mode}: {mean:.2f}")
    return 0 if all(error <= BOUNDS[arguments.mode] for *_, error in results.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
