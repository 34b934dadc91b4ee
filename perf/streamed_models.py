#!/usr/bin/env python3
"""Prints how the time of a streamed `voxfuse run` follows its budget and its number of norms.

Times are the processor time of the whole command, and the least of several runs.
"""

import argparse
import resource
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

import h5py
import numpy as np
import onnx
from onnx import helper, numpy_helper
from tables import figure, table


@dataclass(frozen=True)
class Stack:
    """Like layers in a row, after a convolution from one channel."""

    channels: int
    edge: int
    kernel: int = 3  # 0 for no convolution
    has_norm: bool = False
    has_residual: bool = False


BUDGETS = [
    (Stack(320, 8), 12, ("200M", "400M", "1G", "8G")),
    (Stack(128, 32), 6, ("10M", "40M", "128M", "1G")),
    (Stack(64, 64), 6, ("4M", "16M", "64M", "1G")),
]
NORMS = {
    "norm, tanh": Stack(4, 64, kernel=0, has_norm=True),
    "1³ convolution, norm, tanh": Stack(4, 64, kernel=1, has_norm=True),
    "3³ convolution, norm, tanh, residual": Stack(4, 64, has_norm=True, has_residual=True),
}


def write_model(path: Path, stack: Stack, layers: int) -> None:
    random = np.random.default_rng(0)
    constants = {"ones": np.ones(stack.channels), "zeros": np.zeros(stack.channels)}
    nodes: list[onnx.NodeProto] = []

    def add(op: str, *inputs: str, pads: list[int] | None = None) -> str:
        nodes.append(helper.make_node(op, inputs, [f"v{len(nodes)}"], pads=pads))
        return str(nodes[-1].output[0])

    value = "x"
    for layer in range(layers):
        before = value
        if kernel := stack.kernel or (0 if layer else 3):
            shape = (stack.channels, stack.channels if layer else 1, kernel, kernel, kernel)
            constants[f"w{layer}"] = random.standard_normal(shape) / np.sqrt(np.prod(shape[1:]))
            value = add("Conv", value, f"w{layer}", pads=[kernel // 2] * 6)
        if stack.has_norm:
            value = add("Tanh", add("InstanceNormalization", value, "ones", "zeros"))
        if stack.has_residual and layer:
            value = add("Add", value, before)
    graph = helper.make_graph(
        nodes,
        "stack",
        [helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, (1, 1, *[stack.edge] * 3))],
        [helper.make_tensor_value_info(value, onnx.TensorProto.FLOAT, None)],
        [numpy_helper.from_array(array.astype("f4"), name) for name, array in constants.items()],
    )
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)]), path)


def processor_seconds(command: list[str]) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


class Bench:
    def __init__(self, voxfuse: str, runs: int, folder: Path) -> None:
        self.runs = runs
        self.model = folder / "model.onnx"
        self.input = folder / "x.h5"
        self.command = [voxfuse, "run", str(self.model), "--input", str(self.input)]
        self.command += ["-o", str(folder / "out.h5")]

    def prepare(self, stack: Stack, layers: int) -> None:
        write_model(self.model, stack, layers)
        with h5py.File(self.input, "w") as file:
            file["x"] = np.random.default_rng(1).random([stack.edge] * 3, np.float32)

    def seconds(self, budget: str) -> float:
        return min(processor_seconds([*self.command, "--memory", budget]) for _ in range(self.runs))

    def budgets(self) -> list[dict[str, str]]:
        rows = []
        for stack, layers, budgets in BUDGETS:
            self.prepare(stack, layers)
            times = [self.seconds(budget) for budget in budgets]
            worst = max(time / min(times[:i]) for i, time in enumerate(times) if i > 0)
            rows.append(
                {
                    "Model": f"{layers} layers of {stack.channels} channels on {stack.edge}³",
                    "Budgets": ", ".join(budgets),
                    "Seconds": ", ".join(map(figure, times)),
                    "Most over a smaller budget": figure(worst),
                }
            )
        return rows

    def norms(self) -> list[dict[str, str]]:
        rows = []
        for name, stack in NORMS.items():
            times = {}
            for layers in (8, 40, 200):
                self.prepare(stack, layers)
                times[layers] = self.seconds("1G")
            row = {"Each layer": name}
            row |= {f"{layers} layers, s": figure(time) for layers, time in times.items()}
            row["40 over 8"] = figure(times[40] / times[8])
            row["200 over 40"] = figure(times[200] / times[40])
            rows.append(row)
        return rows


def main() -> None:
    parts = {"budgets": Bench.budgets, "norms": Bench.norms}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--voxfuse", default="build/bin/voxfuse", help="the program")
    parser.add_argument("--part", choices=parts, action="append", help="default: both")
    parser.add_argument("--runs", type=int, default=3, help="of each command")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(arguments.voxfuse, arguments.runs, Path(folder))
        for part in arguments.part or parts:
            print(table(parts[part](bench), text_columns=1), end="\n\n", flush=True)


if __name__ == "__main__":
    main()
