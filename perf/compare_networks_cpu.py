#!/usr/bin/env python3
"""Times whole networks in voxfuse and ONNX Runtime, back to back with the same threads.

Needs PyTorch, MONAI, onnx, ONNX Runtime and h5py. Exits with 1 if the results differ.
"""

import argparse
import os
import statistics
import sys
import tempfile
from pathlib import Path
from typing import Any

import networks
import onnxruntime
import torch
import torch_timing
from tables import figure, table

BOUND = 2e-5


def time_runtime(arguments: argparse.Namespace, model: Path, inputs: Any) -> tuple[float, Any]:
    """With all its optimisations, and timed as `voxfuse bench` times. Also gives its outputs."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = arguments.threads
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    feed = {name: value.numpy() for name, value in inputs.items()}
    outputs = [torch.from_numpy(output) for output in session.run(None, feed)]
    flush = torch.empty(torch_timing.FLUSH_BYTES, dtype=torch.uint8)
    times = [
        torch_timing.milliseconds_on_cpu(lambda: session.run(None, feed), flush)
        for _ in range(arguments.runs)
    ]
    return statistics.median(times), outputs


def measure(arguments: argparse.Namespace, name: str, folder: Path) -> dict[str, Any]:
    network = networks.NETWORKS[name]
    extents = arguments.extents or network.cut
    model = networks.export(name, extents, folder)
    details = networks.bench(arguments.voxfuse, model, ["--runs", str(arguments.runs)])
    milliseconds, expected = time_runtime(arguments, model, network.inputs(extents))
    error = networks.error_of(arguments.voxfuse, model, [], expected)
    return {"extents": extents, "voxfuse": details, "runtime_ms": milliseconds, "error": error}


def row_of(name: str, result: dict[str, Any]) -> dict[str, str]:
    return {
        "Network": name,
        "Input": "×".join(map(str, result["extents"])),  # noqa: RUF001
        "voxfuse, ms": figure(result["voxfuse"]["ms"]),
        "ONNX Runtime, ms": figure(result["runtime_ms"]),
        "Speed-up": figure(result["runtime_ms"] / result["voxfuse"]["ms"]),
        "Largest difference": f"{result['error']:.1e}",
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=1, help="more than 1 needs Kokkos' OpenMP")
    parser.add_argument("--runs", type=int, default=5, help="of which the median counts")
    arguments = networks.parse_arguments(parser)
    if min(arguments.threads, arguments.runs) < 1:
        parser.error("--threads and --runs must be at least 1")
    os.environ["OMP_NUM_THREADS"] = str(arguments.threads)
    torch.set_num_threads(1)  # its idle threads would spin beside the timed ones
    print(f"ONNX Runtime {onnxruntime.__version__}, {arguments.threads} thread(s)\n")
    results: dict[str, Any] = {}
    with tempfile.TemporaryDirectory() as folder:
        for name in arguments.only:
            results[name] = measure(arguments, name, Path(folder))
            networks.note(f"{name} is done", results, arguments.out)
    print(table([row_of(name, result) for name, result in results.items()], text_columns=2))
    return 0 if all(result["error"] <= BOUND for result in results.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
