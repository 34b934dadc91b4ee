#!/usr/bin/env python3
"""Prints the table of docs/mpi.md: a model, not a measurement, of one layer on many GPUs."""

import argparse
import itertools
import math
from dataclasses import dataclass

from tables import figure, table

Triple = tuple[int, ...]

ELEMENT_BYTES = 4
SUMMARY_BYTES = 32  # for each channel
SHELL_THICKNESS = (4, 4, 16)  # as in core/src/distributed/shell.cpp
LEAST_INTERIOR = 0.25
SHELL_COST = 2  # times that of the interior, for each voxel
LATENCY = 10e-6
DEVICE_RATE = 2.5e12
HOST_RATE = 50e9


@dataclass(frozen=True)
class Layer:
    name: str
    channels: int
    kernel: Triple
    normalised_channels: int
    seconds_per_voxel: float  # in fp32 on an H200, from docs/performance.md


LAYERS = (
    Layer("nnunet_decoder", 64, (3, 3, 3), 32, 4.76e-3 / (2 * 128**3)),
    Layer("transpose_355", 32, (3, 5, 5), 0, 6.63e-3 / (16 * 64**3)),
)


def even_grid(ranks: int) -> Triple:
    """For a cube: the least surface, and then the most cuts along d and h."""
    counts = [count for count in range(ranks, 0, -1) if ranks % count == 0]
    grids = (grid for grid in itertools.product(counts, repeat=3) if math.prod(grid) == ranks)
    return min(grids, key=sum)


def row(layer: Layer, extent: int, ranks: int, link_rate: float) -> dict[str, str]:
    """For the rank with the most neighbours."""
    grid = even_grid(ranks)
    block = [math.ceil(extent / count) for count in grid]
    sides = [min(count - 1, 2) for count in grid]
    voxels = math.prod(block)
    read = math.prod(b + s * (k // 2) for b, s, k in zip(block, sides, layer.kernel, strict=True))
    halo = ELEMENT_BYTES * layer.channels * (read - voxels)
    messages = math.prod(1 + s for s in sides) - 1
    interior = math.prod(
        max(b - s * t, 0) for b, s, t in zip(block, sides, SHELL_THICKNESS, strict=True)
    )
    exchange = messages * LATENCY + halo / link_rate
    if interior < LEAST_INTERIOR * voxels:
        work = exchange + voxels * layer.seconds_per_voxel
    else:
        work = max(exchange, interior * layer.seconds_per_voxel)
        work += SHELL_COST * (voxels - interior) * layer.seconds_per_voxel
    collectives = 4 if layer.normalised_channels else 2
    agreeing = collectives * LATENCY * math.log2(ranks)
    agreeing += (ranks - 1) * layer.normalised_channels * SUMMARY_BYTES / link_rate
    direct = work + 4 * halo / DEVICE_RATE + agreeing
    ideal = extent**3 * layer.seconds_per_voxel / ranks
    return {
        "Layer": f"`{layer.name}`",
        "Block": " \N{MULTIPLICATION SIGN} ".join(map(str, block)),
        "GPUs": f"{ranks:,}",
        "Halo, MB": figure(halo / 1e6),
        "Exchange, ms": figure(exchange * 1e3),
        "Total, ms": figure(direct * 1e3),
        "Efficiency": f"{ideal / direct:.0%}",
        "Through the host, ms": figure((direct + 2 * halo / HOST_RATE) * 1e3),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--extent", type=int, default=1024, help="of the cubic volume")
    parser.add_argument("--gpus", type=int, nargs="+", default=[8, 32, 128, 512, 1024])
    parser.add_argument("--link", type=float, default=25, help="GB/s for each GPU, each way")
    options = parser.parse_args()
    if min(options.extent, options.link, *options.gpus) <= 0:
        parser.error("--extent, --gpus and --link must be positive")
    cases = itertools.product(LAYERS, options.gpus)
    print(table([row(layer, options.extent, n, options.link * 1e9) for layer, n in cases], 2))


if __name__ == "__main__":
    main()
