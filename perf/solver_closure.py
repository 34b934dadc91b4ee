#!/usr/bin/env python3
"""Times closures called from Fortran, on floats and doubles, against TorchScript on the CPU."""

import argparse
import statistics
import subprocess
import tempfile
import time
import warnings
from pathlib import Path

import architectures
import torch
from tables import figure, table
from torch import nn


def small() -> nn.Module:
    """As in examples/fortran."""
    layers = [nn.Conv3d(a, b, 3, padding=1, padding_mode="circular") for a, b in ((3, 16), (16, 3))]
    return nn.Sequential(layers[0], nn.GELU(), layers[1])


def torchscript_milliseconds(module: nn.Module, x: torch.Tensor) -> float:
    """The best of a traced, a frozen and an optimised module, in both layouts."""
    best = float("inf")
    for layout in (torch.contiguous_format, torch.channels_last_3d):
        given = x.contiguous(memory_format=layout)
        traced = torch.jit.trace(module.to(memory_format=layout), given)
        for way in (traced, torch.jit.freeze(traced), torch.jit.optimize_for_inference(traced)):
            times = []
            for _ in range(35):
                start = time.perf_counter()
                way(given)
                times.append(1e3 * (time.perf_counter() - start))
            best = min(best, statistics.median(times[5:]))
    return best


@torch.no_grad()
def compare(
    program: Path, name: str, module: nn.Module, channels: int, edge: int
) -> dict[str, str]:
    x = torch.rand(1, channels, edge, edge, edge)
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "closure.onnx")
        torch.onnx.export(module, (x,), file, dynamo=False)
        command = [str(program), str(file), str(channels), str(edge)]
        floats, mixed, doubles = map(float, subprocess.check_output(command).split())
    script = torchscript_milliseconds(module, x)
    return {
        "Closure": name,
        "`float`, ms": figure(floats),
        "`double` in float32, over that": f"{mixed / floats:.2f}",
        "float64, over that": f"{doubles / floats:.2f}",
        "TorchScript in float32, ms": figure(script),
        "over `double` in float32": f"{script / mixed:.1f}",
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", type=Path, default="build/tests/bindings/time_closure")
    parser.add_argument("--edge", type=int, default=32)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    closures = {"3, 16, 3": (small(), 3), "9, 24, 48, 48, 24, 6": (architectures.closure(), 9)}
    rows = [
        compare(arguments.program, name, module.eval(), channels, arguments.edge)
        for name, (module, channels) in closures.items()
    ]
    print(table(rows))


if __name__ == "__main__":
    main()
