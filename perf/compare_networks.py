#!/usr/bin/env python3
"""Times whole networks in voxfuse and in PyTorch, eager and compiled, back to back on one GPU.

Needs PyTorch, MONAI, torchvision, onnx and h5py. Exits with 1 if a figure is missing or the results
differ. Several processes compile at once, and take turns on the device.
"""

import argparse
import gc
import itertools
import multiprocessing
import os
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import Future, ProcessPoolExecutor, as_completed, wait
from functools import partial
from pathlib import Path
from typing import Any

import networks
import torch
import torch_timing
from networks import NETWORKS
from tables import figure, table
from torch_timing import Variant
from voxfuse_bench import MODES

Figures = dict[str, Any]

# On the largest difference from PyTorch's float64, over its largest value.
BOUNDS = {"fp32": 2e-5, "tf32": 2e-2, "fp16": 2e-2}
PAIRS = [("fp32", "fp32"), ("fp32", "tf32"), ("tf32", "tf32"), ("fp16", "fp16")]
PYTORCH_NAMES = {"fp32": "strict float32", "tf32": "TF32", "fp16": "float16"}


def options_of(arguments: argparse.Namespace, mode: str) -> list[str]:
    return MODES[mode] + ["--tune"] * arguments.tune


def export_and_check(arguments: argparse.Namespace, folder: Path, name: str) -> Figures:
    """The error in each mode."""
    network = NETWORKS[name]
    extents = arguments.extents or network.full
    torch.backends.cudnn.benchmark = False  # trying every algorithm in float64 is slow
    model = networks.export(name, extents, folder, arguments.device)
    module, inputs = network.module().to(arguments.device).double(), network.inputs(extents)
    results = module(*(value.double().to(arguments.device) for value in inputs.values()))
    expected = [result.cpu() for result in networks.as_list(results)]
    del results, module
    torch.cuda.empty_cache()
    errors = {
        mode: networks.error_of(arguments.voxfuse, model, options_of(arguments, mode), expected)
        for mode in arguments.modes
    }
    networks.note(f"{name}'s errors: {errors}", {}, None)
    return errors


def measure_voxfuse(
    arguments: argparse.Namespace, turn: Any, model: Path, errors: dict[str, float]
) -> Figures:
    figures = {}
    with turn:
        for mode, error in errors.items():
            options = [*options_of(arguments, mode), "--runs", "9"]
            figures[mode] = networks.bench(arguments.voxfuse, model, options) | {"error": error}
    return {"voxfuse": figures}


def measure_pytorch(
    arguments: argparse.Namespace, turn: Any, name: str, modes: list[str], channels_last: bool
) -> Figures:
    """The modes have the same element type. Memory includes the weights and the inputs."""
    network, device = NETWORKS[name], arguments.device
    torch.backends.cudnn.benchmark = True
    torch.compiler.reset()  # an earlier task's tensors must not be freed while memory is measured
    gc.collect()
    left_over = torch.cuda.memory_allocated()
    arrange = Variant(modes[0], channels_last, compiled=False).arrange
    module = network.module()
    for tensor in itertools.chain(module.parameters(), module.buffers()):
        tensor.data = (arrange(tensor.data) if tensor.is_floating_point() else tensor).to(device)
    drawn = network.inputs(arguments.extents or network.full)
    inputs = tuple(arrange(value).to(device) for value in drawn.values())
    functions = {False: module}
    if not arguments.eager:
        functions[True] = torch_timing.compile_without_running(module, [inputs])
    figures = {}
    with turn:
        for mode, (compiled, function) in itertools.product(modes, functions.items()):
            torch.backends.cudnn.allow_tf32 = mode != "fp32"
            torch.backends.cudnn.benchmark_limit = arguments.strict_tries if mode == "fp32" else 10
            measured = torch_timing.measure_call(partial(function, *inputs), device, left_over)
            figures[Variant(mode, channels_last, compiled).name] = measured
        torch.cuda.empty_cache()
    return {"pytorch": figures}


def row_of(name: str, result: Figures, mode: str, peer_mode: str) -> dict[str, str]:
    """PyTorch's time and its memory are each the least of its variants."""
    ours = result["voxfuse"][mode]
    theirs = {key: value for key, value in result["pytorch"].items() if key.startswith(peer_mode)}
    fastest = min(theirs, key=lambda key: theirs[key]["ms"])
    memory = min(value.get("peak_bytes", 0) for value in theirs.values())
    return {
        "Network": name,
        "Mode": f"`{mode}`",
        "Against": PYTORCH_NAMES[peer_mode],
        "PyTorch's fastest": fastest,
        "voxfuse, ms": figure(ours["ms"]),
        "PyTorch, ms": figure(theirs[fastest]["ms"]),
        "Speed-up": figure(theirs[fastest]["ms"] / ours["ms"]),
        "voxfuse, MB": figure(ours["peak_bytes"] * 1e-6),
        "PyTorch, MB": figure(memory * 1e-6) if memory else "",
        "Share": f"{ours['peak_bytes'] / memory:.0%}" if memory else "",
        "Largest difference": f"{ours['error']:.1e}",
    }


def start_worker() -> None:
    torch.set_grad_enabled(False)
    torch.set_num_threads(1)


def measure_all(arguments: argparse.Namespace, results: Figures) -> bool:
    """Whether all went well. One task that fails does not cost the others."""
    os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"
    context = multiprocessing.get_context("spawn")
    by_type = [[m for m in arguments.against if (m == "fp16") == half] for half in (False, True)]
    good = True
    with (
        context.Manager() as manager,
        ProcessPoolExecutor(arguments.jobs, context, start_worker) as pool,
        tempfile.TemporaryDirectory() as folder,
    ):
        common = (arguments, turn := manager.Lock())
        with turn:  # nothing is timed while models are checked
            checks = {
                name: pool.submit(export_and_check, arguments, Path(folder), name)
                for name in arguments.only
            }
            tasks = {
                pool.submit(measure_pytorch, *common, name, modes, layout): name
                for name, modes, layout in itertools.product(arguments.only, by_type, (False, True))
                if modes
            }
            wait(checks.values())

        def in_two_rounds() -> Iterator[Future[Figures]]:
            """Compilers on all cores would delay voxfuse's launches."""
            yield from as_completed(list(tasks))
            ours = {
                check
                if check.exception()
                else pool.submit(
                    measure_voxfuse, *common, Path(folder, f"{name}.onnx"), check.result()
                ): name
                for name, check in checks.items()
            }
            tasks.update(ours)
            yield from as_completed(ours)

        for task in in_two_rounds():
            name = tasks[task]
            if error := task.exception():
                networks.note(f"{name} failed: {error!r}", results, None)
                good = False
                continue
            for program, figures in task.result().items():
                results[name][program] |= figures
                times = {key: figure(value["ms"]) for key, value in figures.items()}
                networks.note(f"{name} in {program}, ms: {times}", results, arguments.out)
    return good


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--modes", nargs="+", choices=MODES, default=list(MODES), help="of voxfuse")
    add("--against", nargs="+", choices=MODES, default=list(MODES), help="PyTorch's modes")
    add("--eager", action="store_true", help="leave out torch.compile")
    add("--strict-tries", type=int, default=10, help="cuDNN's algorithms in float32; some are slow")
    add("--tune", action="store_true", help="let voxfuse time its candidates")
    add("--jobs", type=int, default=min(15, os.cpu_count() or 1), help="processes")
    add("--device", choices=["cuda", "cpu"], default="cuda", help="PyTorch's")
    arguments = networks.parse_arguments(parser)
    if arguments.jobs < 1:
        parser.error("--jobs must be at least 1")
    device = torch.cuda.get_device_name() if arguments.device == "cuda" else "CPU"
    print(f"{device}, PyTorch {torch.__version__}\n", flush=True)
    results: Figures = {name: {"voxfuse": {}, "pytorch": {}} for name in arguments.only}
    good = measure_all(arguments, results)
    rows = [
        row_of(name, result, mode, peer_mode)
        for name, result in results.items()
        for mode, peer_mode in PAIRS
        if mode in result["voxfuse"] and any(key.startswith(peer_mode) for key in result["pytorch"])
    ]
    if rows:
        print(table(rows, text_columns=4))
    accurate = all(
        figures["error"] <= BOUNDS[mode]
        for result in results.values()
        for mode, figures in result["voxfuse"].items()
    )
    return 0 if good and accurate else 1


if __name__ == "__main__":
    sys.exit(main())
