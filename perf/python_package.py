#!/usr/bin/env python3
"""Times torch.compile(backend="voxfuse") against the C++ library, and a cached call on the host."""

import argparse
import statistics
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import networks
import torch
import voxfuse as vf
import voxfuse_bench
from case_lists import read_cases
from cut import cut
from tables import figure, table
from torch import Tensor, nn
from torch_cases import CaseModule, draw_tensors
from torch_timing import median_milliseconds

DEVICE = vf.default_device()
Row = dict[str, str]


def host_microseconds(as_numpy: bool) -> float:
    """Of a layer so small that, on a CPU, its work can be left in."""
    tensors = [
        torch.randn(shape, device=DEVICE) for shape in ((1, 4, 3, 3, 3), (4, 4, 3, 3, 3), (4,))
    ]
    arrays = [it.cpu().numpy() for it in tensors] if as_numpy else tensors
    rounds = []
    for _ in range(100):
        start = time.perf_counter()
        for _ in range(100):  # too few to fill a GPU's queue
            y = vf.conv3d(*arrays)
        rounds.append(1e4 * (time.perf_counter() - start))
        float(y.sum())  # which waits for a GPU
    return statistics.median(rounds)


def compare(name: str, module: nn.Module, inputs: Sequence[Tensor], library_ms: float) -> Row:
    torch.compiler.reset()
    vf.clear_cache()
    fast = torch.compile(module, backend="voxfuse")
    start = time.perf_counter()
    fast(*inputs)
    first = time.perf_counter() - start
    ms = min(median_milliseconds(lambda: fast(*inputs), DEVICE) for _ in range(3))
    return {
        "Case": name,
        "C++, ms": figure(library_ms),
        "Python, ms": figure(ms),
        "Ratio": f"{ms / library_ms:.2f}",
        "Within 1.05 + 50 µs": "yes" if ms <= 1.05 * library_ms + 0.05 else "no",
        "First call, s": f"{first:.1f}",
        "Convolutions left": str(vf.explain(module, *inputs).pytorch_convolutions),
    }


def case_rows(arguments: argparse.Namespace) -> Iterator[Row]:
    cases = read_cases(arguments.cases, arguments.only)
    if DEVICE == "cpu":
        cases = [cut(case) for case in cases]
    details = voxfuse_bench.bench(arguments.voxfuse, cases, [])
    for case in cases:
        name, tensors = case["name"], draw_tensors(case, DEVICE)
        yield compare(name, CaseModule(case, tensors), [tensors["input"]], details[name]["ms"])
        vf.clear_cache()
        torch.cuda.empty_cache()


def network_rows(arguments: argparse.Namespace) -> Iterator[Row]:
    for name in arguments.networks:
        network = networks.NETWORKS[name]
        extents = network.cut if DEVICE == "cpu" else network.full
        with tempfile.TemporaryDirectory() as folder:
            file = networks.export(name, extents, Path(folder), DEVICE)
            details = networks.bench(arguments.voxfuse, file, [])
        inputs = [x.to(DEVICE) for x in network.inputs(extents).values()]
        yield compare(name, network.module().to(DEVICE), inputs, details["ms"])


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    voxfuse_bench.add_arguments(parser)
    names = list(networks.NETWORKS)
    parser.add_argument("--networks", nargs="*", choices=names, default=names)
    arguments = parser.parse_args()
    print(f"A cached conv3d: {host_microseconds(False):.1f} µs with PyTorch on {DEVICE},", end=" ")
    print(f"{host_microseconds(True):.1f} µs with NumPy\n")
    print(table(list(case_rows(arguments))), end="\n\n", flush=True)
    if arguments.networks:
        print(table(list(network_rows(arguments))))


if __name__ == "__main__":
    main()
