#!/usr/bin/env python3
"""Trains through torch.compile: the time of a step, or a small U-Net's loss curve.

Needs PyTorch, MONAI and the Python package, and matplotlib for the curve.
"""

import argparse
import dataclasses
import gc
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path

import torch
import torch.nn.functional as F
from networks import NETWORKS, as_list
from tables import figure, table
from torch import Tensor, nn

STEPS = 200


def step_of(module: nn.Module, backend: str | None, mixed: bool = False) -> Callable[..., float]:
    """Each call takes one step of Adam on `loss(outputs)`, and returns that loss."""
    model = torch.compile(module, backend=backend, dynamic=False) if backend else module
    optimiser = torch.optim.Adam(module.parameters(), 1e-3)
    device = next(module.parameters()).device.type
    scaler = torch.amp.GradScaler(device, enabled=mixed)

    def step(inputs: list[Tensor], loss: Callable[[list[Tensor]], Tensor]) -> float:
        optimiser.zero_grad()
        with torch.autocast(device, torch.float16, enabled=mixed):
            outputs = as_list(model(*inputs))
        value = loss([y.float() for y in outputs])
        scaler.scale(value).backward()
        scaler.step(optimiser)
        scaler.update()
        return float(value.item())

    return step


def inputs_of(name: str, device: str) -> list[Tensor]:
    """A GPU gets the full extents, and at least two samples."""
    network = NETWORKS[name]
    if device == "cpu":
        return list(network.inputs(network.cut).values())
    network = dataclasses.replace(network, samples=max(network.samples, 2))
    return [x.to(device) for x in network.inputs(network.full).values()]


def measure(
    name: str, backend: str | None, layout: torch.memory_format, arguments: argparse.Namespace
) -> tuple[float, int]:
    """A step's seconds, and the peak of what PyTorch's allocator holds on a GPU."""
    torch.compiler.reset()
    gc.collect()
    module = NETWORKS[name].module().requires_grad_().to(arguments.device, memory_format=layout)
    step = step_of(module, backend, arguments.mixed)
    inputs = [x.contiguous(memory_format=layout) for x in inputs_of(name, arguments.device)]
    times, on_gpu = [], arguments.device == "cuda"
    for _ in range(17 if on_gpu else 7):
        if on_gpu:
            torch.cuda.reset_peak_memory_stats()
        start = time.perf_counter()
        step(inputs, lambda outputs: torch.stack([y.square().mean() for y in outputs]).sum())
        times.append(time.perf_counter() - start)
    return statistics.median(times[2:]), torch.cuda.max_memory_allocated() if on_gpu else 0


def timed(name: str, arguments: argparse.Namespace) -> dict[str, str]:
    ours, our_bytes = measure(name, "voxfuse", torch.contiguous_format, arguments)
    theirs, their_bytes = min(
        measure(name, backend, layout, arguments)
        for backend in [None, "inductor"][: 1 if arguments.eager else 2]
        for layout in (torch.contiguous_format, torch.channels_last_3d)
    )
    return {
        "Network": f"`{name}`",
        "Input": "×".join(map(str, inputs_of(name, arguments.device)[0].shape)),  # noqa: RUF001
        "voxfuse, s": figure(ours),
        "PyTorch, s": figure(theirs),
        "Speed-up": figure(theirs / ours),
    } | ({"Memory, without packed weights": f"{our_bytes / their_bytes:.0%}"} if our_bytes else {})


def blobs(generator: torch.Generator) -> tuple[Tensor, Tensor]:
    """Two noisy volumes, with labels for their dark and their bright regions."""
    smooth = F.interpolate(torch.randn(2, 1, 4, 4, 4, generator=generator), 24, mode="trilinear")
    labels = (smooth[:, 0] > -0.3).long() + (smooth[:, 0] > 0.3)
    return smooth + 0.5 * torch.randn(smooth.shape, generator=generator), labels


def train(backend: str | None, device: str, steps: int = STEPS) -> tuple[list[float], Tensor]:
    """The loss at each step, and the last weights."""
    from monai.networks.nets import DynUNet

    torch.manual_seed(0)
    module = DynUNet(3, 1, 3, [3] * 3, [1, 2, 2], [2, 2], [8, 16, 32]).to(device)
    step, generator, losses = step_of(module, backend), torch.Generator().manual_seed(1), []
    for _ in range(steps):
        image, labels = (it.to(device) for it in blobs(generator))
        losses.append(step([image], lambda y, labels=labels: F.cross_entropy(y[0], labels)))
    return losses, nn.utils.parameters_to_vector(module.parameters())


def draw_curve(file: Path, device: str) -> bool:
    """Whether two runs end with the same bits."""
    from matplotlib import pyplot

    torch.backends.cudnn.allow_tf32 = False
    (theirs, _), (ours, weights), (_, again) = (
        train(it, device) for it in (None, "voxfuse", "voxfuse")
    )
    pyplot.rcParams["svg.fonttype"] = "none"
    _, axes = pyplot.subplots(figsize=(6, 3), layout="constrained")
    axes.plot(theirs, color="#e69f00", linewidth=4, label="PyTorch")
    axes.plot(ours, color="#0072b2", linewidth=1, label="voxfuse")
    axes.set(xlabel="step", ylabel="cross entropy")
    axes.legend()
    pyplot.savefig(file)
    apart = max(abs(one / other - 1) for one, other in zip(ours, theirs, strict=True))
    print(f"Last losses: {ours[-1]:.4f} and PyTorch's {theirs[-1]:.4f}; at most {apart:.2%} apart.")
    print(f"Two runs end with the same bits: {torch.equal(weights, again)}")
    return bool(torch.equal(weights, again))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--only", nargs="+", choices=NETWORKS, default=["dynunet", "segresnet", "closure"])
    add("--eager", action="store_true", help="leave out PyTorch's compiler")
    add("--device", choices=["cpu", "cuda"], default="cpu")
    add("--mixed", action="store_true", help="autocast to float16, with loss scaling")
    add("--curve", type=Path, metavar="FILE.svg", help="in place of the times")
    arguments = parser.parse_args()
    if arguments.curve:
        return 0 if draw_curve(arguments.curve, arguments.device) else 1
    print(f"PyTorch {torch.__version__}, {torch.get_num_threads()} thread(s)\n", flush=True)
    torch.backends.cudnn.benchmark = True
    print(table([timed(name, arguments) for name in arguments.only], text_columns=2))
    return 0


if __name__ == "__main__":
    sys.exit(main())
