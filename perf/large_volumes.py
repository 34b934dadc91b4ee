#!/usr/bin/env python3
"""Prints the memory and the times of `voxfuse run` on volumes larger than its budget.

Parts: `memory` is the peak resident memory and the time of a volume and of ten times as much;
`overlap` sets a streamed run's total beside the longest of its reading, computing and writing;
`ranks` sets two ranks beside one, and needs a build with MPI. Exits with 1 if the ranks disagree.
"""

import argparse
import json
import math
import os
import re
import shlex
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import h5py
import numpy as np
from tables import figure, table

THREADS = ("reading", "computing", "writing")
PLANE = 256  # h and w; the number of planes sets a volume's size


@dataclass(frozen=True)
class Layer:
    op: str
    channels: int
    weight: tuple[int, ...]
    tail: tuple[dict[str, object], ...] = ()
    padding: int = 0


SCALE: dict[str, object] = {"op": "multiply", "by": "multiplier"}
CLAMP: dict[str, object] = {"op": "clamp", "min": -1, "max": 1}
NORM: dict[str, object] = {"op": "instance_norm"}
LAYERS = {
    "norm_max": Layer(
        "conv3d", 3, (16, 3, 3, 3, 3), (SCALE, NORM, CLAMP, SCALE, {"op": "max", "over": ["c"]})
    ),
    "transpose_355": Layer("conv_transpose3d", 32, (32, 64, 3, 5, 5)),
    "conv_norm": Layer("conv3d", 32, (32, 32, 3, 3, 3), (NORM, {"op": "leaky_relu"}), padding=1),
}


@dataclass(frozen=True)
class Run:
    wall: float  # seconds, as are the program's own times
    total: float
    busy: dict[str, float]
    blocks: int
    peak_bytes: int


def write_case(path: Path, layer: Layer, megabytes: float) -> tuple[int, ...]:
    """Writes an input of about that size, a few planes at a time. Returns its shape."""
    planes = max(round(megabytes * 1e6 / (4 * layer.channels * PLANE**2)), 4)
    shape = (1, layer.channels, planes, PLANE, PLANE)
    random = np.random.default_rng(0)
    slab = random.random((19, PLANE, PLANE), np.float32)
    with h5py.File(path, "w") as file:
        file.attrs.update(op=layer.op, padding=layer.padding, tail=json.dumps(layer.tail))
        weight = random.standard_normal(layer.weight, np.float32)
        file["weight"] = weight / math.sqrt(math.prod(layer.weight[1:]))
        if SCALE in layer.tail:
            file["multiplier"] = random.standard_normal((layer.weight[0], 1, 1, 1), np.float32)
        volume = file.create_dataset("input", shape, "f4")
        for channel in range(layer.channels):
            values = np.roll(slab, channel, axis=1)
            for first in range(0, planes, len(slab)):
                volume[0, channel, first : first + len(slab)] = values[: planes - first]
    with path.open("rb") as written:  # or the disk would still be busy during the run
        os.fsync(written.fileno())
    return shape


def high_water_mark(process: int) -> int:
    """Of its resident bytes. That of `wait4` would include this script's own."""
    found = re.search(r"VmHWM:\s*(\d+) kB", Path(f"/proc/{process}/status").read_text())
    return 1024 * int(found[1]) if found else 0


def run_once(command: list[str]) -> Run:
    start = time.perf_counter()
    peak_bytes = 0
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        while process.poll() is None:
            peak_bytes = max(peak_bytes, high_water_mark(process.pid))
            time.sleep(0.005)
        output = process.communicate()[0]
    wall = time.perf_counter() - start
    if process.returncode != 0:
        sys.exit(f"{shlex.join(command)} ended with status {process.returncode}")

    def number(pattern: str) -> float:
        found = re.search(pattern, output, re.MULTILINE)
        return float(found[1]) if found else 0

    return Run(
        wall,
        total=number(r"^time +([\d.]+) ms") / 1e3,
        busy={thread: number(rf"{thread} ([\d.]+) ms") / 1e3 for thread in THREADS},
        blocks=int(number(r"streamed in (\d+)")),
        peak_bytes=peak_bytes,
    )


def median(runs: list[Run]) -> Run:
    return sorted(runs, key=lambda run: run.wall)[len(runs) // 2]


class Bench:
    def __init__(self, arguments: argparse.Namespace, folder: Path) -> None:
        self.arguments = arguments
        self.case = folder / "case.h5"
        self.output = folder / "out.h5"
        self.budget = ["--memory", f"{arguments.budget}MB"]

    def prepare(self, name: str, megabytes: float) -> dict[str, str]:
        shape = write_case(self.case, LAYERS[name], megabytes)
        return {"Case": f"`{name}`", "Input": " x ".join(map(str, shape[1:]))}

    def run_into(self, output: Path, options: list[str], ranks: int = 0) -> Run:
        launcher = [*shlex.split(self.arguments.launcher), str(ranks)] if ranks else []
        command = [self.arguments.voxfuse, "run", str(self.case), "-o", str(output), *options]
        output.unlink(missing_ok=True)
        np.ones(int(self.arguments.touch * 1e6), np.uint8)
        return run_once(launcher + command)

    def run(self, options: list[str]) -> Run:
        return median([self.run_into(self.output, options) for _ in range(self.arguments.runs)])

    def memory(self, name: str) -> list[dict[str, str]]:
        rows = []
        seconds = []
        for factor in (1, 10):
            row = self.prepare(name, factor * self.arguments.input)
            run = self.run(self.budget)
            seconds.append(run.wall)
            row["Input, MB"] = figure(self.case.stat().st_size / 1e6)
            row["Budget, MB"] = str(self.arguments.budget)
            row["Blocks"] = str(run.blocks)
            row["Peak resident, MB"] = figure(run.peak_bytes / 1e6)
            row["Seconds"] = figure(run.wall)
            row["Time ratio"] = figure(run.wall / seconds[0])
            rows.append(row)
        return rows

    def overlap(self, name: str) -> list[dict[str, str]]:
        row = self.prepare(name, self.arguments.input)
        run = self.run(self.budget)
        row["Blocks"] = str(run.blocks)
        row |= {f"{thread.capitalize()}, s": figure(run.busy[thread]) for thread in THREADS}
        row["Total, s"] = figure(run.total)
        row["Total over longest"] = figure(run.total / max(run.busy.values()))
        return [row]

    def ranks(self, name: str) -> list[dict[str, str]]:
        rows = []
        labels = self.prepare(name, self.arguments.input)
        first = self.output.with_name("one_rank.h5")
        # Without a budget one rank prints only its computing time, so whole commands are timed.
        for options in ([], self.budget):
            ones, twos = [], []
            for _ in range(self.arguments.runs):  # in turns, as a shared machine's speed drifts
                ones.append(self.run_into(first, options, ranks=1))
                twos.append(self.run_into(self.output, options, ranks=2))
            one, two = median(ones), median(twos)
            gains = [a.wall / b.wall for a, b in zip(ones, twos, strict=True)]
            error = difference(self.output, first)
            if not error <= 2e-5:
                sys.exit(f"{name}: two ranks differ from one by {error:.2g}")
            figures = {
                "Budget, MB": str(self.arguments.budget) if options else "none",
                "One rank, s": figure(one.wall),
                "Two ranks, s": figure(two.wall),
                "Speed-up": figure(one.wall / two.wall),
                "Of single turns": f"{figure(min(gains))} to {figure(max(gains))}",
                "Of computing": figure(
                    (one.busy["computing"] or one.total) / two.busy["computing"]
                ),
                "Difference": f"{error:.1e}",
            }
            rows.append(labels | figures)
        return rows


def difference(path: Path, reference: Path) -> float:
    """The largest, over the reference's largest magnitude."""
    errors, sizes = [], []
    with h5py.File(path) as one, h5py.File(reference) as other:
        for index in range(other["output"].shape[1]):
            values = other["output"][0, index]
            errors.append(np.abs(one["output"][0, index] - values).max())
            sizes.append(np.abs(values).max())
    return float(np.max(errors) / np.max(sizes))


def main() -> None:
    parts = {"memory": Bench.memory, "overlap": Bench.overlap, "ranks": Bench.ranks}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--voxfuse", default="build/bin/voxfuse", help="the program")
    parser.add_argument("--part", choices=parts, action="append", help="default: the first two")
    parser.add_argument("--only", choices=LAYERS, action="append", help="default: all layers")
    parser.add_argument("--input", type=float, default=256, metavar="MB", help="its size")
    parser.add_argument("--budget", type=int, default=32, metavar="MB")
    parser.add_argument("--runs", type=int, default=1, help="of each command")
    parser.add_argument(
        "--touch",
        type=float,
        default=0,
        metavar="MB",
        help="to write and free before each run, where a virtual machine's host takes free pages",
    )
    parser.add_argument("--folder", help="for the files (default: the temporary one)")
    parser.add_argument("--launcher", default="mpirun -n", help="up to the number of ranks")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=arguments.folder) as folder:
        bench = Bench(arguments, Path(folder))
        for part in arguments.part or ["memory", "overlap"]:
            rows = [row for name in arguments.only or LAYERS for row in parts[part](bench, name)]
            print(table(rows, text_columns=2), end="\n\n", flush=True)


if __name__ == "__main__":
    main()
