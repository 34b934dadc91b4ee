"""The networks that are compared, with random weights, and voxfuse's runs of their ONNX files."""

import argparse
import json
import subprocess
import sys
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import torch
from torch import Tensor, nn

Extents = tuple[int, int, int]


def dynunet() -> nn.Module:
    """nnU-Net's usual plan for 128^3: six levels of 32 to 320 channels."""
    from monai.networks.nets import DynUNet

    return DynUNet(3, 4, 3, [3] * 6, [1] + [2] * 5, [2] * 5, [32, 64, 128, 256, 320, 320])


def segresnet() -> nn.Module:
    """With the 32 first channels of its paper."""
    from monai.networks.nets import SegResNet

    return SegResNet(3, init_filters=32, in_channels=4, out_channels=3)


class SymNet(nn.Module):
    """The layers of SYMNet (Mok and Chung, 2020), a U-Net that registers two scans."""

    def __init__(self) -> None:
        super().__init__()

        def pair(first: int, middle: int, last: int, stride: int = 1) -> nn.Module:
            one, two = nn.Conv3d(first, middle, 3, stride, 1), nn.Conv3d(middle, last, 3, 1, 1)
            return nn.Sequential(one, nn.ReLU(inplace=True), two, nn.ReLU(inplace=True))

        downs = [(2, 7, 7, 1), (7, 14, 14, 2), (14, 28, 28, 2), (28, 56, 56, 2), (56, 112, 56, 2)]
        self.down = nn.ModuleList(pair(*widths) for widths in downs)
        self.up = nn.ModuleList(nn.ConvTranspose3d(c, c, 2, 2) for c in (56, 28, 14, 14))
        merges = [(112, 56, 28), (56, 28, 14), (28, 28, 14), (21, 14, 14)]
        self.merge = nn.ModuleList(pair(*widths) for widths in merges)
        self.heads = nn.ModuleList(nn.Conv3d(14, 3, 5, padding=2, bias=False) for _ in range(2))

    def forward(self, fixed: Tensor, moving: Tensor) -> tuple[Tensor, ...]:
        x, skips = torch.cat((fixed, moving), 1), []
        for down in self.down:
            x = down(x)
            skips.append(x)
        skips.pop()
        for up, merge in zip(self.up, self.merge, strict=True):
            x = merge(torch.cat((up(x).relu_(), skips.pop()), 1))
        return tuple(nn.functional.softsign(head(x)) for head in self.heads)


@dataclass(frozen=True)
class Network:
    make: Callable[[], nn.Module]
    channels: tuple[int, ...]  # of each input
    full: Extents
    cut: Extents  # for a CPU

    def module(self) -> nn.Module:
        torch.manual_seed(0)
        return self.make().eval().requires_grad_(False)

    def inputs(self, extents: Extents) -> dict[str, Tensor]:
        generator = torch.Generator().manual_seed(1)
        return {
            f"x{i}": torch.rand(1, channels, *extents, generator=generator)
            for i, channels in enumerate(self.channels)
        }


NETWORKS = {
    "dynunet": Network(dynunet, (4,), (128, 128, 128), (64, 64, 64)),
    "segresnet": Network(segresnet, (4,), (128, 128, 128), (48, 48, 48)),
    "symnet": Network(SymNet, (1, 1), (160, 192, 224), (80, 96, 112)),
}


def as_list(results: Tensor | tuple[Tensor, ...]) -> list[Tensor]:
    return list(results) if isinstance(results, tuple) else [results]


def export(name: str, extents: Extents, folder: Path) -> Path:
    """Writes NAME.onnx for any extents, and its inputs of these extents as NAME.h5."""
    network, file = NETWORKS[name], folder / f"{name}.onnx"
    module, sample = network.module(), network.inputs((32, 32, 64))
    outputs = [f"y{i}" for i in range(len(as_list(module(*sample.values()))))]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            module,
            tuple(sample.values()),
            file,
            input_names=list(sample),
            output_names=outputs,
            dynamic_axes={key: {2: "d", 3: "h", 4: "w"} for key in sample},
            dynamo=False,  # which takes a tenth of the time
        )
    with h5py.File(file.with_suffix(".h5"), "w") as data:
        for key, value in network.inputs(extents).items():
            data[key] = value.numpy()
    return file


def call(program: Path, *arguments: str | Path) -> None:
    done = subprocess.run([program, *arguments], check=False, stdout=subprocess.DEVNULL)
    if done.returncode != 0:
        raise RuntimeError(f"voxfuse {arguments[0]} ended with status {done.returncode}")


def bench(program: Path, model: Path, options: list[str]) -> dict[str, Any]:
    """The `--details` for inputs like those beside the model, with the time of each pass."""
    with h5py.File(model.with_suffix(".h5")) as data:
        shapes = [f"--shape={key}={','.join(map(str, data[key].shape))}" for key in data]
    details = model.with_suffix(".json")
    call(program, "bench", model, "--profile", "--details", details, *shapes, *options)
    return dict(json.loads(details.read_text())[model.stem])


def error_of(program: Path, model: Path, options: list[str], expected: list[Tensor]) -> float:
    """The largest difference of `voxfuse run`, over the largest expected value."""
    output = model.with_suffix(".out.h5")
    call(program, "run", model, "--input", model.with_suffix(".h5"), "-o", output, *options)
    with h5py.File(output) as data:
        errors = [
            (torch.from_numpy(data[f"y{i}"][()]) - value).abs().max() / value.abs().max()
            for i, value in enumerate(expected)
        ]
    output.unlink()
    return float(torch.stack(errors).max())


def parse_arguments(parser: argparse.ArgumentParser) -> argparse.Namespace:
    """Adds what both comparisons take."""
    add = parser.add_argument
    add("--voxfuse", type=Path, default="build/bin/voxfuse", metavar="FILE")
    add("--only", nargs="+", choices=NETWORKS, default=list(NETWORKS))
    add("--extents", nargs=3, type=int, metavar=("D", "H", "W"), help="in place of each one's own")
    add("--out", type=Path, metavar="RESULTS.json", help="also has the time of each pass")
    arguments = parser.parse_args()
    if not arguments.voxfuse.is_file():
        parser.error(f"there is no program {arguments.voxfuse}; build it or name it")
    arguments.voxfuse = arguments.voxfuse.resolve()
    return arguments


def note(progress: str, results: dict[str, Any], out: Path | None) -> None:
    """Saves the results too, so that an interrupted run keeps what it has."""
    print(progress, file=sys.stderr, flush=True)
    if out:
        out.write_text(json.dumps(results, indent=1) + "\n")
