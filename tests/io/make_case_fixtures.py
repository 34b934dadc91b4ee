#!/usr/bin/env python3
"""Writes the case files in fixtures/. Needs PyTorch and h5py; the tests themselves need neither.

Each case states its layer twice: as attributes, for voxfuse, and as PyTorch calls in float64,
which give /expected.
"""

import json
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

FOLDER = Path(__file__).parent / "fixtures"
Shape = tuple[int, ...]


def draw(shapes: dict[str, Shape], dtype: torch.dtype) -> dict[str, Tensor]:
    generator = torch.Generator().manual_seed(0)
    tensors = {}
    for name, shape in shapes.items():
        sample = torch.rand if name in ("input", "variance") else torch.randn
        tensors[name] = sample(shape, generator=generator, dtype=dtype)
    tensors["weight"] /= math.sqrt(math.prod(shapes["weight"][1:]))
    if "variance" in tensors:
        tensors["variance"] += 0.5
    return tensors


def case(
    shapes: dict[str, Shape], dtype: torch.dtype = torch.float32, **attributes: Any
) -> Callable[[Callable[..., Tensor]], None]:
    """Writes cases/NAME.h5 for a function that takes the tensors by name."""

    def write(forward: Callable[..., Tensor]) -> None:
        tensors = draw(shapes, dtype)
        expected = forward(**{name: value.double() for name, value in tensors.items()})
        with h5py.File(FOLDER / "cases" / f"{forward.__name__}.h5", "w") as file:
            for name, value in {**tensors, "expected": expected}.items():
                file[name] = value.numpy()
            for key, setting in attributes.items():
                file.attrs[key] = json.dumps(setting) if key in ("head", "tail") else setting

    return write


def write_headline_cases() -> None:
    @case(
        {
            "input": (2, 3, 7, 9, 11),
            "weight": (16, 3, 3, 3, 3),
            "bias": (16,),
            "multiplier": (16, 1, 1, 1),
        },
        op="conv3d",
        tail=[
            {"op": "multiply", "by": "multiplier"},
            {"op": "instance_norm", "eps": 1e-5},
            {"op": "clamp", "min": -1, "max": 1},
            {"op": "multiply", "by": "multiplier"},
            {"op": "max", "over": ["c"]},
        ],
    )
    def norm_max(input: Tensor, weight: Tensor, bias: Tensor, multiplier: Tensor) -> Tensor:
        y = F.instance_norm(F.conv3d(input, weight, bias) * multiplier)
        return (y.clamp(-1, 1) * multiplier).amax(1)

    @case({"input": (1, 8, 2, 3, 5), "weight": (8, 16, 3, 5, 5)}, op="conv_transpose3d", tail=[])
    def transpose_355(input: Tensor, weight: Tensor) -> Tensor:
        return F.conv_transpose3d(input, weight)


def write_geometry_cases() -> None:
    small: dict[str, Shape] = {"input": (1, 2, 4, 5, 6), "weight": (3, 2, 3, 2, 3)}

    for mode in ("reflect", "replicate", "circular"):

        def padded(input: Tensor, weight: Tensor, mode: str = mode) -> Tensor:
            return F.conv3d(F.pad(input, (2, 1, 0, 2, 1, 0), mode), weight)

        padded.__name__ = f"padding_{mode}"
        case(small, op="conv3d", padding=[1, 0, 2], padding_end=[0, 2, 1], padding_mode=mode)(
            padded
        )

    @case(
        {"input": (2, 4, 2, 3, 4), "weight": (4, 2, 2, 3, 2), "bias": (4,)},
        op="conv_transpose3d",
        stride=[2, 1, 3],
        padding=[1, 0, 2],
        padding_end=[0, 2, 1],
        output_padding=[1, 0, 2],
        dilation=[1, 2, 1],
        groups=2,
    )
    def transpose_everything(input: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        whole = F.conv_transpose3d(input, weight, bias, (2, 1, 3), 0, (1, 0, 2), 2, (1, 2, 1))
        return whole[:, :, 1:, :-2, 2:-1]

    @case(
        {"input": (2, 4, 7, 6, 9), "weight": (6, 2, 2, 3, 2), "bias": (6,)},
        torch.float64,
        op="conv3d",
        stride=[1, 2, 3],
        dilation=[3, 1, 2],
        groups=2,
    )
    def float64(input: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        return F.conv3d(input, weight, bias, (1, 2, 3), 0, (3, 1, 2), 2)

    @case({**small, "input": (2, 4, 5, 6)}, op="conv3d", padding=1, stride=2)
    def unbatched(input: Tensor, weight: Tensor) -> Tensor:
        return F.conv3d(input, weight, padding=1, stride=2)

    @case({**small, "input": (0, 2, 4, 5, 6)}, op="conv3d")
    def empty_batch(input: Tensor, weight: Tensor) -> Tensor:
        return F.conv3d(input, weight)


def write_step_cases() -> None:
    layer: dict[str, Shape] = {"input": (2, 2, 5, 6, 7), "weight": (4, 2, 2, 2, 2), "bias": (4,)}

    @case(
        {**layer, "shift": (6,)},
        op="conv3d",
        tail=[
            {"op": "gelu", "save": "first"},
            {"op": "subtract", "by": "shift"},
            {"op": "silu"},
            {"op": "add", "by": "conv"},
            {"op": "mish"},
            {"op": "divide", "by": 0.5},
            {"op": "hardswish"},
            {"op": "leaky_relu", "negative_slope": 0.3},
            {"op": "tanh"},
            {"op": "leaky_relu"},
            {"op": "sigmoid"},
            {"op": "subtract", "by": "first"},
            {"op": "relu"},
            {"op": "clamp", "max": 0.6},
        ],
    )
    def pointwise(input: Tensor, weight: Tensor, bias: Tensor, shift: Tensor) -> Tensor:
        conv = F.conv3d(input, weight, bias)
        first = F.gelu(conv)
        y = F.hardswish(F.mish(F.silu(first - shift) + conv) / 0.5)
        y = F.leaky_relu(F.leaky_relu(y, 0.3).tanh()).sigmoid()
        return (y - first).relu().clamp(max=0.6)

    @case(
        {**layer, "gamma": (4,), "beta": (4,), "mean": (4,), "variance": (4,), "gain": (5, 6)},
        op="conv3d",
        tail=[
            {"op": "batch_norm", "training": True, "eps": 0.01, "weight": "gamma"},
            {"op": "layer_norm", "over": ["h", "w"], "eps": 0.1, "weight": "gain"},
            {
                "op": "batch_norm",
                "training": False,
                "running_mean": "mean",
                "running_var": "variance",
            },
            {"op": "group_norm", "num_groups": 2, "weight": "gamma", "bias": "beta"},
        ],
    )
    def norms(input: Tensor, weight: Tensor, bias: Tensor, **t: Tensor) -> Tensor:
        y = F.conv3d(input, weight, bias)
        y = F.batch_norm(y, None, None, t["gamma"], training=True, eps=0.01)
        y = F.layer_norm(y, (5, 6), t["gain"], eps=0.1)
        y = F.batch_norm(y, t["mean"], t["variance"])
        return F.group_norm(y, 2, t["gamma"], t["beta"])

    @case(
        {**layer, "input": (1, 2, 10, 12, 14)},
        op="conv3d",
        head=[{"op": "avg_pool3d", "kernel_size": 2}],
        tail=[
            {
                "op": "max_pool3d",
                "kernel_size": [2, 3, 2],
                "stride": [1, 2, 1],
                "padding": [1, 1, 0],
            },
            {"op": "avg_pool3d", "kernel_size": [2, 1, 2]},
        ],
    )
    def pools(input: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        y = F.conv3d(F.avg_pool3d(input, 2), weight, bias)
        return F.avg_pool3d(F.max_pool3d(y, (2, 3, 2), (1, 2, 1), (1, 1, 0)), (2, 1, 2))

    @case(
        layer,
        op="conv3d",
        tail=[
            {"op": "subtract_mean", "over": ["d", "w"]},
            {"op": "min", "over": ["h"]},
            {"op": "softmax", "over": ["c"]},
            {"op": "logsumexp", "over": ["w"], "keepdim": True},
            {"op": "sum", "over": ["d"]},
        ],
    )
    def reductions(input: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        y = F.conv3d(input, weight, bias)
        y = (y - y.mean((2, 4), keepdim=True)).amin(3)
        return y.softmax(1).logsumexp(3, keepdim=True).sum(2)

    @case(layer, op="conv3d", tail=[{"op": "relu"}, {"op": "mean", "over": list("ncdhw")}])
    def one_number(input: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        return F.conv3d(input, weight, bias).relu().mean()


def write_foreign_case() -> None:
    """The types that Fortran and MATLAB give: padded strings, whole floats, other byte orders."""
    volume = np.arange(2 * 4 * 5 * 6).reshape(1, 2, 4, 5, 6) % 17 - 8
    weight = draw({"weight": (3, 2, 2, 2, 2)}, torch.float64)["weight"]
    expected = F.conv3d(torch.from_numpy(volume).double(), weight, None, (1, 2, 1), 1).relu()
    with h5py.File(FOLDER / "cases" / "foreign_types.h5", "w") as file:
        file.create_dataset("input", data=volume.astype(">i2"), compression="gzip", shuffle=True)
        file["weight"] = weight.numpy().astype(">f8")
        file["expected"] = expected.numpy()
        file.attrs["op"] = np.bytes_("conv3d    ")
        file.attrs["tail"] = np.bytes_('\ufeff{"op": "relu"}\r\n'.encode())
        file.attrs["stride"] = np.array([[1.0], [2.0], [1.0]])
        file.attrs["padding"] = np.array([1], dtype="u1")
        file.attrs["groups"] = 1.0
        file.attrs["comment"] = "an attribute of the owner's"


def write_matlab_case() -> None:
    """As `save -v7.3` and h5writeatt leave it: two axes at least, and no leading extents of 1."""
    t = draw({"input": (1, 1, 4, 5, 6), "weight": (1, 3, 2, 2, 2), "bias": (3,)}, torch.float64)
    gamma = torch.tensor([0.5, -1, 2], dtype=torch.float64)
    y = F.conv_transpose3d(t["input"], t["weight"], t["bias"], 2)
    expected = F.instance_norm(y, weight=gamma).clamp(max=1).amax(2, keepdim=True)
    arrays = {
        "input": t["input"][0, 0],
        "weight": t["weight"][0],
        "bias": t["bias"][None, :],
        "gamma": gamma[:, None],
        "expected": expected[0],
    }
    # jsonencode gives each struct of an array the fields of all.
    unset: dict[str, Any] = {key: [] for key in ("weight", "min", "max", "over", "keepdim")}
    steps: list[dict[str, Any]] = [
        {"op": "instance_norm", "weight": "gamma"},
        {"op": "clamp", "max": 1},
        {"op": "max", "over": "d", "keepdim": 1},
    ]
    with h5py.File(FOLDER / "matlab_case.mat", "w", userblock_size=512) as file:
        for name, value in arrays.items():
            file[name] = value.numpy()
            file[name].attrs["MATLAB_class"] = np.bytes_("double")
        file.attrs["op"] = np.bytes_("conv_transpose3d")
        file.attrs["stride"] = [2.0]
        file.attrs["tail"] = np.bytes_(json.dumps([unset | step for step in steps]))


def main() -> None:
    (FOLDER / "cases").mkdir(parents=True, exist_ok=True)
    write_headline_cases()
    write_geometry_cases()
    write_step_cases()
    write_foreign_case()
    write_matlab_case()


if __name__ == "__main__":
    main()
