#!/usr/bin/env python3
"""Exports small networks with both of PyTorch's exporters, into fixtures/onnx.

Needs PyTorch, MONAI, onnx, onnxscript, ONNX Runtime and h5py. The expected values are PyTorch's,
in float64.
"""

import copy
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from monai.networks import nets
from monai.networks.blocks import SubpixelUpsample
from monai.networks.nets import vnet
from onnx_fixtures import FOLDER, Array, draw, run, strip, write_case
from torch import Tensor, nn
from torch.nn import functional

GENERATOR = np.random.default_rng(7)


class Spelt(nn.Module):
    """What exporters spell out in arithmetic. Each must come back as one step."""

    def __init__(self) -> None:
        super().__init__()
        self.group, self.layer = nn.GroupNorm(2, 4), nn.LayerNorm(4)

    def forward(self, x: Tensor) -> tuple[Tensor, ...]:
        centred = x - x.mean(1, keepdim=True)
        groups = x.reshape(x.shape[0], 2, 2, *x.shape[2:])
        over = (2, 3, 4, 5)
        spread = groups.var(over, unbiased=False, keepdim=True) + 1e-3
        return (
            functional.gelu(x),
            functional.silu(x),
            functional.mish(x),
            functional.hardswish(x),
            functional.softsign(x),
            functional.softplus(x),
            self.group(x),
            self.layer(x.permute(0, 2, 3, 4, 1)).permute(0, 4, 1, 2, 3),
            centred / torch.sqrt(centred.pow(2).mean(1, keepdim=True) + 1e-6),
            ((groups - groups.mean(over, keepdim=True)) * spread.rsqrt()).reshape(x.shape),
        )


class Layers(nn.Module):
    """The parts of classifiers and super-resolution networks, and arithmetic on shapes."""

    def __init__(self) -> None:
        super().__init__()
        self.shuffle, self.linear = SubpixelUpsample(3, 4, 1, 2), nn.Linear(4, 4)
        self.prelu, self.batch = nn.PReLU(4), nn.BatchNorm3d(4)
        self.plane, self.line = nn.Conv2d(4, 4, 3, padding=1), nn.ConvTranspose1d(4, 2, 3, 2)

    def forward(self, x: Tensor) -> tuple[Tensor, ...]:
        pooled = self.linear(functional.adaptive_avg_pool3d(x, 1).flatten(1))
        thin = x[:, :1]
        return (
            self.shuffle(x),
            pooled,
            x * pooled.sigmoid()[:, :, None, None, None],
            self.linear(x.permute(0, 2, 3, 4, 1)).permute(0, 4, 1, 2, 3),
            self.prelu(self.batch(x)),
            functional.gelu(thin, approximate="tanh"),
            functional.interpolate(thin[:, :, 1:, ::2], x.shape[2:], mode="trilinear"),
            functional.interpolate(thin, scale_factor=(1.5, 1, 2)),
            functional.pad(thin, (1, 2, 0, 1, 1, 0), mode="reflect"),
            functional.pad(thin, (1, 1, 1, 1, 1, 1), mode="circular"),
            functional.avg_pool3d(x, 3, 2, 1, count_include_pad=False),
            functional.pixel_shuffle(self.plane(x[:, :, 0]), 2),
            self.line(x[:, :, 1, 2]),
            functional.normalize(x, dim=1).chunk(2, 1)[1],
            functional.log_softmax(x, 1).flip(4),
            x.softmax(1).argmax(1),
        )


class Walls(nn.Module):
    """Assignments, as boundary conditions have them."""

    def forward(self, x: Tensor) -> tuple[Tensor, ...]:
        walls, inside, stripes, masked = x * 1.5, torch.zeros_like(x), x + 1, x * 2
        walls[..., 0] = x[..., -1]
        walls[:, :, -1] = 0.5
        walls[:, 1, :, 0] += x[:, 0, :, 1]
        inside[:, :, 1:-1, 1:, :-1] = x[:, :, 2:, 1:, 1:]
        stripes[..., ::2] = x[..., 1::2]
        masked[x > 0] = -1
        return walls, inside, stripes, masked


def periodic_layers() -> nn.Module:
    """The last has a weight that the file computes."""
    layers = [nn.Conv3d(2, 2, 3, padding=1, padding_mode="circular") for _ in range(3)]
    nn.utils.spectral_norm(layers[-1])
    network = nn.Sequential(*layers).requires_grad_(False)
    for _ in range(5):  # which finds the norm
        network(torch.zeros(1, 2, 3, 3, 3))
    return network


def narrow_vnet() -> nn.Module:
    """MONAI's has no setting for its width. Its blocks, with an eighth of the channels."""
    network = nets.VNet(3, 1, 1)
    act = ("elu", {"inplace": True})
    network.in_tr = vnet.InputTransition(3, 1, 2, act)
    for width, convolutions in ((32, 1), (64, 2), (128, 3), (256, 2)):
        setattr(network, f"down_tr{width}", vnet.DownTransition(3, width // 16, convolutions, act))
    for width, before, convolutions in ((256, 32, 2), (128, 32, 2), (64, 16, 1), (32, 8, 1)):
        block = vnet.UpTransition(3, before, width // 8, convolutions, act)
        setattr(network, f"up_tr{width}", block)
    network.out_tr = vnet.OutputTransition(3, 4, 1, act)
    return network


def randomise(network: nn.Module) -> nn.Module:
    """Norms start as the identity, which would hide a misread scale or statistic."""
    for name, value in network.state_dict().items():
        if value.dim() == 1 and value.is_floating_point():
            value.uniform_(*((-0.5, 0.5) if name.endswith(("bias", "mean")) else (0.5, 1.5)))
    return network.eval()


def export(network: nn.Module, x: Array, way: str) -> onnx.ModelProto:
    """`way` is the exporter, the opset, and whether the batch and the extents are left open."""
    exporter, opset, shapes = way.split("_")
    sample = torch.from_numpy(x)
    options: dict[str, Any] = {"dynamo": exporter == "dynamo", "opset_version": int(opset)}
    if shapes == "open" and exporter == "dynamo":
        options["dynamic_shapes"] = (dict.fromkeys((0, 2, 3, 4), torch.export.Dim.AUTO),)
    elif shapes == "open":
        options["dynamic_axes"] = {"x": {0: "n", 2: "d", 3: "h", 4: "w"}}
    if shapes == "open":  # the file must not depend on the sample's shape
        sample = sample.repeat(2, 1, 2, 2, 2)
    outputs = list(results_of(network, x))
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "model.onnx")
        torch.onnx.export(
            network, (sample,), file, input_names=["x"], output_names=outputs, **options
        )
        model = onnx.load(file)
    strip(model)
    return model


def results_of(network: nn.Module, x: Array) -> dict[str, Array]:
    results = copy.deepcopy(network).double()(torch.from_numpy(x).double())
    listed = results if isinstance(results, tuple) else (results,)
    return {f"y{i}": result.detach().numpy() for i, result in enumerate(listed)}


def write(name: str, network: nn.Module, shape: tuple[int, ...], ways: list[str]) -> None:
    x = draw(GENERATOR, *shape)
    write_case(name, {"x": x, **results_of(randomise(network), x)})
    for way in ways:
        file = FOLDER / f"{name}.{way}.onnx"
        data = file.with_name(file.name + ".data")
        data.unlink(missing_ok=True)
        # The newer exporter keeps its weights in a second file.
        external = way.startswith("dynamo") and name == "unet"
        onnx.save(export(network, x, way), file, save_as_external_data=external, location=data.name)


def write_vnet(way: str) -> None:
    """Its weights take 3 MB, so the test makes them again, and ONNX Runtime gives the result."""
    x = draw(GENERATOR, 1, 1, 16, 16, 16)
    model, count = export(randomise(narrow_vnet()), x, way), 0
    for tensor in (tensor for tensor in model.graph.initializer if len(tensor.dims) == 5):
        length = len(tensor.raw_data)
        onnx.external_data_helper.set_external_data(tensor, "drawn.data", 4 * count, length)
        tensor.ClearField("raw_data")
        count += length // 4
    state, weights = 1, np.empty(count, np.float32)
    for i in range(count):  # std::minstd_rand, as in onnx_networks_test.cpp
        state = state * 48271 % 2147483647
        weights[i] = (state % 2048 - 1024) / 32768
    (FOLDER / f"vnet_{way}.onnx").write_bytes(model.SerializeToString())
    with tempfile.TemporaryDirectory() as folder:
        weights.tofile(Path(folder, "drawn.data"))
        Path(folder, "vnet.onnx").write_bytes(model.SerializeToString())
        write_case(f"vnet_{way}", {"x": x, **run(Path(folder, "vnet.onnx"), {"x": x})})


def main() -> None:
    torch.manual_seed(7)
    torch.set_num_threads(1)
    FOLDER.mkdir(exist_ok=True)
    groups = ("group", {"num_groups": 2})
    unet = nets.UNet(3, 1, 2, (2, 4, 4), (2, 2), num_res_units=2)
    dynunet = nets.DynUNet(3, 1, 2, [3, 3, 3], [1, 2, 2], [2, 2], [2, 3, 4], res_block=True)
    segresnet = nets.SegResNet(3, 2, 1, 2, norm=groups, blocks_down=(1, 1), blocks_up=(1,))
    mednext = nets.MedNeXt(
        3, 2, blocks_down=(1,), blocks_bottleneck=1, blocks_up=(1,), kernel_size=3
    )
    write("unet", unet, (2, 1, 8, 8, 8), ["script_13_open", "dynamo_20_fixed"])
    write("dynunet", dynunet, (1, 1, 8, 8, 12), ["script_17_fixed", "dynamo_21_open"])
    write("segresnet", segresnet, (2, 1, 4, 6, 8), ["script_11_open", "dynamo_23_open"])
    write("mednext", mednext, (1, 1, 6, 8, 8), ["script_14_open", "dynamo_18_fixed"])
    ways = ["script_11_open", "script_20_fixed", "dynamo_18_fixed", "dynamo_25_open"]
    write("spelt", Spelt(), (2, 4, 2, 3, 3), ways)
    write("layers", Layers(), (2, 4, 3, 4, 3), ways)
    write_vnet("script_17_open")
    write_vnet("dynamo_20_fixed")
    write(
        "walls", Walls(), (2, 2, 3, 3, 4), ["script_17_open", "dynamo_18_fixed", "dynamo_25_open"]
    )
    ways = ["script_9_fixed", "script_17_open", "dynamo_20_fixed"]
    write("periodic", periodic_layers(), (1, 2, 3, 4, 5), ways)


if __name__ == "__main__":
    main()
