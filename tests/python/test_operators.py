"""Each of PyTorch's operators that voxfuse takes, after a convolution."""

import pytest
import torch
import torch.nn.functional as F
import voxfuse as vf
from support import assert_close, gradients_of, in_float64
from torch import nn


class Probe(nn.Module):
    """The expression reads y, of (2, 4, 4, 6, 8), a vector v and a matrix m."""

    def __init__(self, *expressions):
        super().__init__()
        self.conv = nn.Conv3d(2, 4, 3, padding=1)
        self.v, self.m = nn.Parameter(torch.rand(4) + 0.5), nn.Parameter(torch.randn(4, 4, 3, 3))
        body = "".join(f"    y = conv(x); results.append({it})\n" for it in expressions)
        scope = {"torch": torch, "F": F, "__name__": __name__}
        exec(f"def apply(conv, x, v, m):\n    results = []\n{body}    return results", scope)
        self.apply_to = scope["apply"]

    def forward(self, x):
        return self.apply_to(self.conv, x, self.v, self.m)


SUPPORTED = {
    "activations": """
        F.relu(y, inplace=True); y.relu_(); torch.relu_(y); F.leaky_relu(y, 0.2); F.leaky_relu_(y)
        F.gelu(y); F.gelu(y, approximate="tanh"); F.silu(y, True); F.mish(y); F.hardswish(y)
        y.sigmoid(); torch.special.expit(y); torch.tanh(y); F.elu(y, 0.5); F.celu(y, 2.0); F.selu(y)
        F.softplus(y); F.softsign(y); F.hardsigmoid(y); F.hardtanh(y, -0.2, 0.1); F.relu6(y * 9)
        F.prelu(y, v); F.prelu(y, v[:1]); y.erf(); y.exp(); (y.abs() + 1).log()
        abs(y + 9).sqrt(); -y
        y.clamp(-0.1, 0.2); y.clamp(min=0); torch.clip(y, max=0); y.clamp_min_(0); y.clamp_max(0)
    """,
    "arithmetic": """
        y + 1; 1 - y; 2 / (y * y + 1); y / 3; y * v.view(4, 1, 1, 1); y.sub(y.relu(), alpha=2)
        y.add_(y.tanh()); y.div_(v[:, None, None, None].sqrt()); y ** 2; y.pow(3); y.square()
        (y * y + 1).rsqrt(); (y * y + 1).reciprocal(); torch.maximum(y, -y); torch.min(y, v[0])
        y * x[:, :1]; torch.max(y, x[:1, 1:, :, :1]); y + x.mean(); y ** 0
    """,
    "windows": """
        F.conv2d(y[:, :, 0], m, v, 2, 1); F.conv2d(y[0, :, 0], m, padding="same", dilation=2)
        F.conv1d(y.flatten(2), m[..., 0], padding="valid"); F.conv3d(y, m[:, :2, None], groups=2)
        F.conv_transpose2d(y[:, :, 1], m, v, 2, 1, 1); F.conv_transpose3d(y[1], m[..., None] * 2)
        F.linear(y.movedim(1, -1), m[..., 0, 0], v); F.linear(y.mean((2, 3, 4)), m[..., 0, 0])
        F.max_pool3d(y, 2); F.max_pool3d(y, 3, 2, 1, ceil_mode=True); F.max_pool3d(y[0], (1, 2, 2))
        F.avg_pool3d(y, 3, 2, 1); F.avg_pool3d(y, 3, 2, 1, True, False); F.avg_pool2d(y[0], 2)
        F.avg_pool3d(y, 3, 2, 1, True); F.adaptive_avg_pool3d(y, 1); F.adaptive_max_pool3d(y, 2)
        F.adaptive_avg_pool3d(y, (None, 2, 1)); F.max_pool1d(y[0, 0], 3)
        F.max_pool3d(y, 2, dilation=2)
    """,
    "attention_and_warps": """
        y.sin(); y.cos(); y.floor(); y.ceil(); y.round(); y.abs() ** x[:, :1].abs(); 2 ** y
        y @ y.transpose(3, 4); torch.bmm(y[0, 0], y[1, 1].transpose(1, 2)); y.roll((1, -2), (2, 4))
        torch.einsum("ncdhw,nedhw->nce", y, x); F.scaled_dot_product_attention(y, y.relu(), -y)
        F.scaled_dot_product_attention(y[0, 0], y[1, 0], y[1, 1], is_causal=True, scale=0.2)
        F.scaled_dot_product_attention(y[0], y[1], y[1], y[0, 0] @ y[1, 0].transpose(1, 2))
        F.scaled_dot_product_attention(y[0], y[1], y[1], y[0, ..., :1])
        F.grid_sample(y, y[:, :3].movedim(1, -1), padding_mode="border", align_corners=True)
        F.affine_grid(y[:, :3, :, 0, 0], (2, 1, 3, 4, 5), align_corners=False)
    """,
    "statistics": """
        F.instance_norm(y); F.instance_norm(y, weight=v, bias=v, eps=0.1); F.group_norm(y, 2)
        F.instance_norm(y, v.detach(), v.detach(), use_input_stats=False); F.group_norm(y, 4, v, v)
        F.batch_norm(y, v.detach(), v.detach(), v); F.batch_norm(y, None, None, v, v, True)
        F.layer_norm(y, (6, 8)); F.layer_norm(y.permute(0, 2, 3, 4, 1), [4], v, v)
        y.softmax(1); F.softmax(y, dim=-1); F.log_softmax(y, 1); y.logsumexp(1, True)
        y.sum((2, 4)); y.mean(dim=1, keepdim=True); y.amax(); y.max(); y.amin((0, -1))
        y.mean(axis=2); torch.max(y, 1)[0]; y.min(dim=2, keepdim=True).values
    """,
    "movement": """
        y.view(2, -1).relu(); y.transpose(1, 3).reshape(12, -1); y.unsqueeze(2).squeeze().relu()
        y.permute(4, 0, 2, 1, 3).contiguous(); y[1, :, None, 1:-1, ..., ::3].relu(); y.clone()
        y[:, :1].expand(2, 3, -1, -1, -1) * 2; y.narrow(-1, -3, 2) * 2; y.flip(2, -1)
        y.view(2, 2, 2, 4, 6, 8).permute(0, 1, 3, 2, 4, 5).reshape(2, 2, 8, 6, 8); y.to(x).relu()
        y.repeat(1, 2, 1, 1, 3); torch.tile(y, (2,)); torch.as_tensor(y) * 2
        torch.cat((y, x, y), 1); torch.stack([y[0], y[1]], -1); y.chunk(3, 4)[2] * 2
        torch.mul(*torch.split(y, 2, dim=1)); F.dropout3d(y, training=False) * 2
        F.pad(y, (1, 2)); F.pad(y, (1, -1, 0, 2, 1, 0), value=3.0); F.pad(y, (1, 2) * 3, "reflect")
        F.pad(y, (2, 0) * 3, mode="replicate"); F.pad(y, (1, 2) * 3, "circular")
    """,
    "interpolation": """
        F.interpolate(y, scale_factor=2); F.interpolate(y, (5, 4, 13)); F.interpolate(y[0], 7)
        F.interpolate(y, scale_factor=(1.6, 1 / 3, 1.1)); F.interpolate(y, 9, mode="nearest-exact")
        F.interpolate(y, scale_factor=2, mode="trilinear"); F.interpolate(y, 2, mode="area")
        F.interpolate(y, (7, 1, 5), mode="trilinear", align_corners=True)
        F.interpolate(y, (1, 9, 3), mode="trilinear"); F.interpolate(y[0], 9, mode="bilinear")
        F.interpolate(y, scale_factor=(1.1, 0.6, 1.7), mode="trilinear")
        F.interpolate(y, scale_factor=1.7, mode="trilinear", recompute_scale_factor=True)
        F.interpolate(y, scale_factor=1.1, mode="trilinear"); F.interpolate(y, scale_factor=1.1)
        F.interpolate(y[0], scale_factor=(1.1, 1.6), mode="bilinear")
        F.interpolate(y[0], scale_factor=(1.1, 1.6)); F.interpolate(y[0, 0], scale_factor=1.1)
    """,
}


# The first have no rule, or a computed weight. With a scale that keeps an extent, as 1.1 does here,
# PyTorch's own gradient is not that of its forward pass.
NOT_COMPARED = ("attention", "grid_sample", "detach", "m[", "1.1")


def expressions_of(family):
    return [it.strip() for it in SUPPORTED[family].strip().replace("\n", ";").split(";")]


@pytest.mark.parametrize("family", SUPPORTED)
@torch.no_grad()
def test_supported(family, device):
    expressions = expressions_of(family)
    probe, x = Probe(*expressions).to(device), torch.randn(2, 2, 4, 6, 8, device=device)
    results = torch.compile(probe, backend="voxfuse")(x)
    for text, got, expected, plain in zip(
        expressions, results, in_float64(probe, x), probe(x), strict=True
    ):
        print(text)
        assert_close(got, expected)
        assert got.dtype == plain.dtype
    explanation = vf.explain(probe, x)
    left = [it for it in explanation.operations if it.network is None and "view" not in it.reason]
    assert (left, explanation.networks, explanation.pytorch_convolutions) == ([], 1, 0)


@pytest.mark.parametrize("family", SUPPORTED)
def test_gradients(family):
    """In float64, so that no voxel falls on the other side of a kink."""
    expressions = [
        it for it in expressions_of(family) if not any(word in it for word in NOT_COMPARED)
    ]
    probe, x = Probe(*expressions).double(), torch.randn(2, 2, 4, 6, 8, dtype=torch.float64)
    fast = torch.compile(probe, backend="voxfuse")
    for nth, text in enumerate(expressions):
        print(text)
        found, expected = (
            gradients_of(lambda x, it=it, nth=nth: it(x)[nth], probe, x) for it in (fast, probe)
        )
        assert_close(*(torch.cat([it.flatten() for it in one]) for one in (found, expected)), 1e-6)
    assert vf.explain(probe, x.requires_grad_()).pytorch_convolutions == 0


@pytest.mark.parametrize(
    ("expression", "reason"),
    [
        ("y.cumsum(2)", "voxfuse has no cumsum"),
        ("F.avg_pool3d(y, 2, divisor_override=3)", "divisor_override"),
        ("F.adaptive_avg_pool3d(y, 3)", "windows differ"),
        ("F.interpolate(y[0], 9, mode='bicubic')", "only nearest"),
        ("F.softplus(y, 2)", "default beta"),
        ("F.batch_norm(y, v.detach() * 0, v.detach() * 1, training=True)", "model.eval()"),
        ("torch.max(y, 1)[1]", "no plain tensor"),
        ("y[:, [2, 0]]", "numbers and slices"),
        ("y * (x[:, :1] > 0)", "torch.bool"),
        ("y.clamp(v[0], v[0] + 1)", "only a number"),
        ("torch.div(y, 0.1, rounding_mode='floor').sign()", "rounded"),
        ("y[:0] * 2", "empty"),
        ("F.conv3d(y, y[:, :, :2, :2, :2])", "weight depends on the input"),
    ],
)
@torch.no_grad()
def test_left_to_pytorch(expression, reason, device):
    probe, x = Probe(expression).to(device), torch.randn(2, 2, 4, 6, 8, device=device)
    assert_close(torch.compile(probe, backend="voxfuse")(x), in_float64(probe, x))
    explanation = vf.explain(probe, x)
    assert reason in str(explanation)
    assert explanation.operations[0] == vf.Operation("conv3d", "conv", 1)
    assert explanation.pytorch_convolutions == expression.count("conv3d")
