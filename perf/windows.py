#!/usr/bin/env python3
"""Times DynUNet in sliding windows, from a volume to its labels, in voxfuse and in MONAI.

On a GPU all is in float16, and MONAI has the compiled model. On a CPU it is in float32.
"""

import argparse
import math
import tempfile
import threading
import time
import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import torch
import voxfuse as vf
from architectures import dynunet
from monai.inferers import sliding_window_inference
from tables import figure, table
from torch import Tensor, nn
from torch_timing import median_milliseconds

DEVICE = vf.default_device()
ON_GPU = DEVICE != "cpu"
TYPE = torch.float16 if ON_GPU else torch.float32


def seconds_of(label: Callable[[], Tensor], runs: int) -> float:
    """The least, with the first run's preparations left out if there are several."""
    times = []
    for _ in range(runs):
        start = time.perf_counter()
        int(label().flatten()[0])  # which waits
        times.append(time.perf_counter() - start)
    return min(times)


def least_free_bytes(work: Callable[[], object]) -> int:
    done = threading.Event()

    def watch() -> int:
        least = int(torch.cuda.mem_get_info()[0])
        while not done.wait(0.002):
            least = min(least, torch.cuda.mem_get_info()[0])
        return least

    with ThreadPoolExecutor() as pool:
        watcher = pool.submit(watch)
        work()
        done.set()
        return watcher.result()


def measure_voxfuse(module: nn.Module, x: Tensor, edge: int) -> tuple[float, float, float, Tensor]:
    """Its seconds, those of the network alone, its bytes on a GPU, and its labels."""
    patch = x[..., :edge, :edge, :edge].contiguous()
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        file, axes = Path(folder, "model.onnx"), {"x": {2: "d", 3: "h", 4: "w"}}
        sample = (torch.zeros(1, 4, 32, 32, 64),)
        torch.onnx.export(module, sample, file, input_names=["x"], dynamic_axes=axes, dynamo=False)
        model = vf.load(file)
    count = math.prod(math.ceil((extent - edge) / (edge // 2)) + 1 for extent in x.shape[2:])
    alone = count * median_milliseconds(lambda: model(patch), DEVICE) / 1e3
    vf.clear_cache()
    windows, used = vf.SlidingWindows(model, edge, rule="monai", labels=True), 0
    if ON_GPU:
        torch.cuda.empty_cache()
        used = torch.cuda.mem_get_info()[0] + x.nbytes - least_free_bytes(lambda: windows(x))
    return seconds_of(lambda: windows(x), 3), alone, used, windows(x)


def measure_monai(module: nn.Module, x: Tensor, edge: int) -> tuple[float, int, Tensor]:
    """It sums in the input's type."""

    def label() -> Tensor:
        scores = sliding_window_inference(
            x, edge, 1, lambda it: module(it.to(TYPE)), 0.5, "gaussian"
        )
        return scores.argmax(1)

    labels = label().cpu()
    if ON_GPU:
        torch.cuda.reset_peak_memory_stats()
    seconds = seconds_of(label, 2 if ON_GPU else 1)
    return seconds, torch.cuda.max_memory_allocated() if ON_GPU else 0, labels


def row_for(classes: int, extents: list[int], edge: int) -> dict[str, str]:
    torch.manual_seed(0)
    module = dynunet(classes).eval()
    x = torch.rand(1, 4, *extents, device=DEVICE, dtype=TYPE)
    seconds, alone, used, labels = measure_voxfuse(module, x, edge)
    labels = labels.cpu()
    vf.clear_cache()
    module = module.to(DEVICE, TYPE, memory_format=torch.channels_last_3d)
    theirs = torch.compile(module, dynamic=False) if ON_GPU else module
    their_seconds, their_bytes, their_labels = measure_monai(theirs, x, edge)
    x = x.float()
    wide_bytes = measure_monai(theirs, x, edge)[1] if ON_GPU else 0
    return {
        "Classes": str(classes),
        "voxfuse, s": figure(seconds),
        "Over the network's own": f"{seconds / alone - 1:.1%}",
        "MONAI, s": figure(their_seconds),
        "Speed-up": figure(their_seconds / seconds),
        "voxfuse, GB": figure(used / 1e9) if ON_GPU else "",
        "MONAI with float16 sums, GB": figure(their_bytes / 1e9) if ON_GPU else "",
        "with float32 sums": figure(wide_bytes / 1e9) if ON_GPU else "",
        "Equal labels": f"{(labels == their_labels).float().mean():.3%}",
    }


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--classes", type=int, nargs="+", default=[3, 118] if ON_GPU else [3])
    parser.add_argument(
        "--extents", type=int, nargs=3, default=[320, 384, 384] if ON_GPU else [128, 128, 192]
    )
    parser.add_argument("--window", type=int, default=128)
    arguments = parser.parse_args()
    torch.backends.cudnn.benchmark = True
    print(table([row_for(n, arguments.extents, arguments.window) for n in arguments.classes], 0))


if __name__ == "__main__":
    main()
