"""Networks with attention or a warp, and their operators, as PyTorch's exporters write them."""

import re

import pytest
import torch
import torch.nn.functional as F
import voxfuse as vf
from monai.networks import nets
from support import assert_close, in_float64

pytestmark = pytest.mark.filterwarnings("ignore")


class Calling(torch.nn.Module):
    def __init__(self, function, module=None):
        super().__init__()
        self.function, self.module = function, module

    def forward(self, *inputs):
        return self.function(*([self.module] if self.module else []), *inputs)


def exported(module, inputs, folder, dynamo=False, **options):
    torch.onnx.export(module.eval(), tuple(inputs), folder / "m.onnx", dynamo=dynamo, **options)
    return vf.load(folder / "m.onnx")


def check_everywhere(model, inputs, expected, bound=2e-5):
    for device in {"cpu", vf.default_device()}:
        assert_close(model(*(x.to(device) for x in inputs)), expected, bound)


def diffusion():
    return nets.DiffusionModelUNet(3, 2, 2, 1, (8, 16), (False, True), 4, num_head_channels=8)


def autoencoder():
    network = nets.AutoencoderKL(3, 1, 1, 1, (8, 16), (False, True), 3, 4)
    return Calling(lambda it, x: it.reconstruct(x), network)


NETWORKS = {
    "unetr": (lambda: nets.UNETR(1, 2, (32,) * 3, 4, 24, 32, 3), [(1, 1, 32, 32, 32)]),
    "swin": (lambda: nets.SwinUNETR(1, 2, feature_size=12), [(1, 1, 64, 64, 64)]),
    "autoencoder": (autoencoder, [(1, 1, 8, 12, 16)]),
    "diffusion": (diffusion, [(1, 2, 8, 12, 16), (1,)]),
    "voxelmorph": (
        lambda: nets.VoxelMorph(nets.VoxelMorphUNet(3, 2, 8, (8, 8, 8, 8), (8,))),
        [(1, 1, 16, 16, 24)] * 2,
    ),
}


@pytest.mark.parametrize("dynamo", [False, True])
@pytest.mark.parametrize("name", NETWORKS)
def test_monai_networks(name, dynamo, tmp_path):
    make, shapes = NETWORKS[name]
    module, inputs = make().eval(), [torch.rand(shape) for shape in shapes]
    for weight in module.parameters():
        if weight.min() == weight.max():  # a layer of zeros would hide those before it
            weight.data += 0.1 * torch.randn_like(weight)
    model = exported(module, inputs, tmp_path, dynamo)
    # MONAI's embedding of the time is always float32.
    expected = module(*inputs) if name == "diffusion" else in_float64(module, *inputs)
    check_everywhere(model, inputs, expected)
    assert "softmax" not in model.describe(*inputs).lower().replace("/softmax", "")


@pytest.mark.parametrize("name", ["unetr", "swin", "autoencoder"])
@torch.no_grad()
def test_monai_networks_are_compiled_whole(name):
    make, shapes = NETWORKS[name]
    device = vf.default_device()
    module, x = make().eval().to(device), torch.rand(shapes[0], device=device)
    assert_close(torch.compile(module, backend="voxfuse")(x), in_float64(module, x), 2e-5)
    assert vf.explain(module, x).networks == 1


@pytest.mark.parametrize("mode", ["bilinear", "nearest", "bicubic"])
@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
@pytest.mark.parametrize("align", [False, True])
def test_warps(mode, padding, align, tmp_path):
    def warp(x, theta):
        grid = F.affine_grid(theta, (2, 3, *(7, 6, 9)[5 - x.ndim :]), align)
        return F.grid_sample(x, grid, mode, padding, align)

    for axes in (2,) if mode == "bicubic" else (2, 3):
        inputs = [torch.randn(2, 3, *(4, 5, 8)[:axes]), torch.randn(2, axes, axes + 1)]
        model = exported(Calling(warp), inputs, tmp_path, opset_version=20)
        check_everywhere(model, inputs, in_float64(Calling(warp), *inputs))


@pytest.mark.parametrize(
    "expression",
    [
        "(100 * x).sin() + x.cos() + (5 * y).floor() + (5 * x).ceil() + (5 * y).round()",
        "x.abs() ** y + torch.where(x > y, x, -y) + torch.maximum(x, y)",
        "x @ y[0, :, :1].transpose(-1, -2)",
        "torch.einsum('ncdhw,nedhw,e->cn', x, y, y[0, :, 0, 0, 0])",
        "F.scaled_dot_product_attention(x[0], y[0], y[1], y[1, 0, :, :, :6] > -1)",
        "F.scaled_dot_product_attention(x[0], y[0], y[1], is_causal=True)",
        "y[0, 0, 0, 0][x.argmax(1)]",
        "y.gather(1, x.argmax(1, True)) + y.scatter(1, x.argmax(1, True), x[:, :1])",
        "F.max_pool3d(x, (2, 3, 2), (1, 2, 2), 1, 2, ceil_mode=True)",
        "F.max_pool3d(x.relu(), 3, 2, 1, return_indices=True)",
        "F.interpolate(x[0], (9, 5), mode='bicubic')",
        "F.normalize(x, dim=1) + x.roll((2, -3), (2, 4))",
    ],
)
def test_operators(expression, tmp_path):
    module = Calling(eval(f"lambda x, y: {expression}"))
    inputs = [torch.randn(2, 3, 5, 6, 7), torch.randn(2, 3, 5, 6, 7)]
    model = exported(module, inputs, tmp_path)
    check_everywhere(model, inputs[: len(model.input_names)], in_float64(module, *inputs))


@pytest.mark.parametrize("dynamo", [False, True])
@pytest.mark.parametrize("samples", [1, 2])
def test_shifted_windows_take_one_gather_each_way(dynamo, samples, tmp_path):
    from monai.networks.nets.swin_unetr import BasicLayer

    module, x = BasicLayer(16, 2, 2, (3, 3, 3), [0, 0]), torch.randn(samples, 16, 5, 7, 8)
    model = exported(module, [x], tmp_path, dynamo)
    check_everywhere(model, [x], in_float64(module, x))
    passes = re.findall(r"pass \d+: (.*?) \(", model.describe(x))
    assert passes.count("gather") == 3  # the way back from unshifted windows is a copy
    assert "pad" not in passes


def test_memory_grows_linearly_with_the_tokens(tmp_path):
    def workspace(tokens):
        x = torch.zeros(1, 2, tokens, 8)
        module = Calling(lambda x: F.scaled_dot_product_attention(x.relu(), x, x).tanh())
        text = exported(module, [x], tmp_path).describe(x)
        number, unit = re.search(r"workspace\D+([\d.]+) (\w*)B", text).groups()
        return float(number) * {"": 1, "k": 1e3, "M": 1e6}[unit]

    assert 0 < workspace(2000) < 11 * workspace(200)


@pytest.mark.parametrize(
    "expression",
    [
        "F.grid_sample(x, (x[:, :3].movedim(1, -1) - 0.5).sin(), align_corners=False)",
        "torch.where(x > x[:, :1], (9 * x).floor(), x[:, :, :1])",
        "F.scaled_dot_product_attention(x[0], x[0], x[0])[None]",
        "x.gather(2, x.argmax(2, keepdim=True)) + x",
    ],
)
def test_streaming_in_the_least_memory(expression, tmp_path):
    module, x = Calling(eval(f"lambda x: {expression}")), torch.rand(1, 4, 48, 40, 56)
    model = exported(module, [x], tmp_path)
    target = torch.zeros_like(x).numpy()
    with pytest.raises(MemoryError, match="needs at least") as refusal:
        model.stream(x.numpy(), target, memory=1000, progress=False)
    assert ("needs the whole of its input" in str(refusal.value)) == expression.startswith("F.")
    least = int(str(refusal.value).split()[-1])
    model.stream(x.numpy(), target, memory=least, scratch=tmp_path, progress=False)
    assert_close(target, model(x))
