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

import architectures
import h5py
import torch
from torch import Tensor, nn

Extents = tuple[int, int, int]


@dataclass(frozen=True)
class Network:
    make: Callable[[], nn.Module]
    channels: tuple[int, ...]  # of each input
    full: Extents
    cut: Extents  # for a CPU
    traced: Extents | None = (32, 32, 64)  # small ones for the export, unless that fixes them
    samples: int = 1

    def module(self) -> nn.Module:
        torch.manual_seed(0)
        module = self.make().eval().requires_grad_(False)
        for parameter in module.parameters():
            if parameter.min() == parameter.max():  # as in no trained norm; it could be left out
                parameter += 0.1 * torch.randn_like(parameter)
        return module

    def inputs(self, extents: Extents) -> dict[str, Tensor]:
        generator = torch.Generator().manual_seed(1)
        return {
            f"x{i}": torch.rand(self.samples, channels, *extents, generator=generator)
            for i, channels in enumerate(self.channels)
        }


NETWORKS = {
    "dynunet": Network(architectures.dynunet, (4,), (128, 128, 128), (64, 64, 64)),
    "segresnet": Network(architectures.segresnet, (4,), (128, 128, 128), (48, 48, 48)),
    "flat_nnunet": Network(architectures.flat_nnunet, (1,), (32, 256, 224), (16, 128, 96)),
    "resenc": Network(architectures.ResidualEncoderUNet, (1,), (96, 160, 160), (64, 64, 64)),
    "video_resnet": Network(
        architectures.video_resnet, (3,), (16, 112, 112), (4, 56, 56), (2, 16, 16), samples=8
    ),
    "vae_decoder": Network(architectures.vae_decoder, (4,), (16, 24, 24), (6, 8, 8), (2, 2, 2)),
    "closure": Network(architectures.closure, (9,), (128, 128, 128), (64, 64, 64), (4, 4, 4)),
    "symnet": Network(architectures.SymNet, (1, 1), (160, 192, 224), (80, 96, 112)),
    "swin_unetr": Network(architectures.swin_unetr, (1,), (96, 96, 96), (96, 96, 96), None),
    "unetr": Network(architectures.unetr, (1,), (96, 96, 96), (96, 96, 96), None),
    "autoencoder": Network(architectures.Autoencoder, (1,), (160, 224, 160), (48, 64, 48), None),
    "diffusion_unet": Network(architectures.DiffusionUNet, (3,), (20, 28, 20), (12, 16, 12), None),
}


def as_list(results: Tensor | tuple[Tensor, ...]) -> list[Tensor]:
    return list(results) if isinstance(results, tuple) else [results]


def export(name: str, extents: Extents, folder: Path, device: str = "cpu") -> Path:
    """Writes NAME.onnx, and its inputs of these extents as NAME.h5."""
    network, file = NETWORKS[name], folder / f"{name}.onnx"
    module = network.module().to(device)
    sample = {key: x.to(device) for key, x in network.inputs(network.traced or extents).items()}
    outputs = [f"y{i}" for i in range(len(as_list(module(*sample.values()))))]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            module,
            tuple(sample.values()),
            file,
            input_names=list(sample),
            output_names=outputs,
            dynamic_axes={key: {2: "d", 3: "h", 4: "w"} for key in sample if network.traced},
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
