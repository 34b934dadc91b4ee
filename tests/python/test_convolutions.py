"""The two operators and their tails, against PyTorch in float64."""

import random

import pytest
import torch
import torch.nn.functional as F
import voxfuse as vf
from support import assert_close, fields


def random_layer(draw, transposed):
    def three(low, high):
        return tuple(draw.randint(low, high) for _ in range(3))

    groups = draw.choice([1, 1, 2])
    first, last = groups * draw.randint(1, 9), groups * draw.randint(1, 9)
    options = {"stride": three(1, 2), "padding": three(0, 2), "dilation": three(1, 2)}
    if transposed:
        options["output_padding"] = tuple(draw.randrange(step) for step in options["stride"])
    channels = (first, last // groups) if transposed else (last, first // groups)
    samples = draw.choice([(), (1,), (2,)])
    shapes = (*samples, first, *three(7, 11)), (*channels, *three(1, 4)), (last,)
    return [torch.randn(shape) for shape in shapes], {**options, "groups": groups}


@pytest.mark.parametrize("name", ["conv3d", "conv_transpose3d"])
def test_random_geometries(name, device):
    draw = random.Random(name)
    for _ in range(30):
        tensors, options = random_layer(draw, name != "conv3d")
        y = getattr(vf, name)(*(it.to(device) for it in tensors), **options)
        assert (y.device.type, y.dtype) == (device, torch.float32)
        assert_close(y, getattr(F, name)(*(it.double() for it in tensors), **options))


def test_arguments_by_position_are_pytorchs():
    x, weight = torch.randn(1, 4, 5, 6, 7).double(), torch.randn(4, 2, 2, 3, 3).double()
    arguments = x, weight, None, 2, [1], (1, 1, 0), 2, 3
    assert_close(vf.conv_transpose3d(*arguments), F.conv_transpose3d(*arguments), 1e-13)
    arguments = x, weight, None, 2, 1, torch.Size([1, 2, 1]), 2
    assert_close(vf.conv3d(*arguments), F.conv3d(*arguments), 1e-13)


@pytest.mark.filterwarnings("ignore:Using padding='same'")
@pytest.mark.parametrize("padding", ["same", "valid", 2])
@pytest.mark.parametrize("mode", ["zeros", "reflect", "replicate", "circular"])
def test_padding(padding, mode):
    layer = torch.nn.Conv3d(2, 3, (2, 3, 4), padding=padding, padding_mode=mode).double()
    x = torch.randn(1, 2, 5, 6, 7).double()
    assert_close(
        vf.conv3d(x, layer.weight, layer.bias, padding=padding, padding_mode=mode), layer(x), 1e-13
    )


def test_errors_stay_local_on_fields(device):
    weight = torch.randn(16, 16, 3, 3, 3)
    for name, x in fields((1, 16, 12, 16, 20)).items():
        y = vf.conv3d(x.to(device), weight.to(device), padding=1).cpu()
        exact = F.conv3d(x.double(), weight.double(), padding=1)
        bound = 4e-6 * F.conv3d(x.double().abs(), weight.double().abs(), padding=1)
        assert torch.equal(y.isnan(), exact.isnan()), name
        assert not ((y - exact).abs() > bound).any(), name


@pytest.mark.parametrize(
    ("dtype", "bound"), [(torch.float64, 1e-13), (torch.float16, 2e-3), (torch.bfloat16, 2e-2)]
)
def test_element_types(dtype, bound, device):
    x, weight = torch.randn(1, 4, 6, 6, 6).to(dtype), torch.randn(5, 4, 3, 3, 3).to(dtype)
    y = vf.conv3d(x.to(device), weight.to(device))
    assert y.dtype == dtype
    assert_close(y, F.conv3d(x.double(), weight.double()), bound)


def test_autocast(device):
    x, weight = torch.randn(1, 4, 6, 6, 6, device=device), torch.randn(4, 4, 1, 1, 1, device=device)
    with torch.autocast(device, torch.bfloat16):
        y = vf.conv3d(x, weight, tail=vf.Tail().add(x))
    assert y.dtype == torch.bfloat16
    assert_close(y, F.conv3d(x.double(), weight.double()) + x, 2e-2)


def test_an_empty_batch(device):
    y = vf.conv3d(torch.empty(0, 2, 4, 4, 4, device=device), torch.ones(3, 2, 3, 3, 3))
    assert y.shape == (0, 3, 2, 2, 2)


# Each takes a vector and a whole tensor of operands.
TAILS = {
    "headline": (
        lambda t, v, r: (
            t.multiply(v.view(4, 1, 1, 1))
            .instance_norm()
            .clamp(-1, 1)
            .multiply(v.view(4, 1, 1, 1))
            .max("c")
        ),
        lambda y, v, r: (
            F.instance_norm(y * v.view(4, 1, 1, 1)).clamp(-1, 1) * v.view(4, 1, 1, 1)
        ).amax(1),
    ),
    "residual": (
        lambda t, v, r: t.group_norm(2, v, v, eps=1e-3).add(r).leaky_relu(0.2).subtract("conv"),
        lambda y, v, r: F.leaky_relu(F.group_norm(y, 2, v, v, 1e-3) + r, 0.2) - y,
    ),
    "saved": (
        lambda t, v, r: t.gelu().save("g").sigmoid().multiply("g").divide(3).elu(0.5).silu(),
        lambda y, v, r: F.silu(F.elu(F.gelu(y).sigmoid() * F.gelu(y) / 3, 0.5)),
    ),
    "activations": (
        lambda t, v, r: t.mish().prelu(r).hardswish().tanh().activation("softsign").relu(),
        lambda y, v, r: F.softsign(
            F.hardswish(torch.where(y > 0, F.mish(y), F.mish(y) * r)).tanh()
        ).relu(),
    ),
    "pools": (
        lambda t, v, r: t.max_pool3d(2, 1, ceil_mode=True).avg_pool3d(3, 2, 1, True, False),
        lambda y, v, r: F.avg_pool3d(F.max_pool3d(y, 2, 1, ceil_mode=True), 3, 2, 1, True, False),
    ),
    "reductions": (
        lambda t, v, r: t.mean("d").logsumexp(("w",), True).softmax("ch").min("w").sum("c"),
        lambda y, v, r: y.mean(2).logsumexp(3).flatten(1).softmax(1).view(2, 4, 6).sum(1),
    ),
    "layer_norm": (
        lambda t, v, r: t.subtract_mean("hw").layer_norm("c", v, v).clamp(max=0.5),
        lambda y, v, r: (
            F.layer_norm((y - y.mean((3, 4), True)).movedim(1, -1), [4], v, v)
            .movedim(-1, 1)
            .clamp(max=0.5)
        ),
    ),
    "batch_norms": (
        lambda t, v, r: t.batch_norm(weight=v).relu().batch_norm(v.detach(), v.detach(), bias=v),
        lambda y, v, r: F.batch_norm(
            F.batch_norm(y, None, None, v, training=True).relu(), v.detach(), v.detach(), bias=v
        ),
    ),
}


@pytest.mark.parametrize("name", TAILS)
def test_tails_and_their_gradients(name, device):
    build, plain = TAILS[name]
    shapes = (2, 3, 7, 8, 9), (4, 3, 3, 3, 3), (4,), (2, 4, 5, 6, 7)
    exact = [torch.randn(shape, dtype=torch.float64) for shape in shapes]
    exact[1] /= 9
    exact[2] = exact[2].abs() + 0.5
    exact = [it.requires_grad_() for it in exact]
    x, weight, vector, whole = given = [
        it.detach().to(device, torch.float32).requires_grad_() for it in exact
    ]
    y = vf.conv3d(x, weight, tail=build(vf.Tail(), vector, whole))
    expected = plain(F.conv3d(*exact[:2]), *exact[2:])
    assert_close(y, expected)

    seed = torch.randn(y.shape)
    found = torch.autograd.grad(y, given, seed.to(device), materialize_grads=True)
    assert_close(found, torch.autograd.grad(expected, exact, seed, materialize_grads=True), 1e-4)


def test_second_derivatives():
    x, weight = torch.randn(1, 2, 2, 2, 3).double(), torch.randn(2, 2, 2, 1, 2).double()

    def function(x, weight):
        return vf.conv_transpose3d(x, weight * x.sum(), stride=2, tail=vf.Tail().tanh())

    arguments = (x / 3).requires_grad_(), weight.requires_grad_()
    assert torch.autograd.gradcheck(function, arguments, fast_mode=True)
    assert torch.autograd.gradgradcheck(function, arguments, fast_mode=True)


def test_a_tail_can_be_the_start_of_several():
    x, weight = torch.randn(1, 1, 3, 3, 3), torch.ones(1, 1, 1, 1, 1)
    start = vf.Tail().multiply(2)
    first, second = start.relu(), start.add(x)
    assert_close(
        [vf.conv3d(x, weight, tail=it) for it in (start, first, second)],
        [2 * x, (2 * x).relu(), 3 * x],
    )


X, WEIGHT = torch.ones(1, 2, 4, 4, 4), torch.ones(3, 2, 3, 3, 3)


@pytest.mark.parametrize(
    ("arguments", "text"),
    [
        ({"stride": (1, 0, 1)}, "stride: is (1, 0, 1); each value must be at least 1"),
        ({"stride": (1, 2)}, "stride: is (1, 2); it must be one whole number, or three"),
        ({"padding": 0.5}, "padding: is 0.5"),
        ({"padding": "full"}, "padding: is 'full'"),
        ({"padding": "same", "stride": 2}, "needs a stride of 1"),
        ({"padding": 2**70}, "padding: is"),
        ({"groups": 1.5}, "groups: is 1.5"),
        ({"padding_mode": "wrap"}, 'padding_mode: is "wrap"; it must be one of zeros'),
        ({"math": "fp8"}, 'math: is "fp8"'),
        ({"input": X.int()}, "input: holds int32"),
        ({"input": X[0, 0]}, "input: "),
        ({"weight": WEIGHT.long()}, "weight: holds int64"),
        ({"weight": None}, "weight: holds object"),
        ({"weight": WEIGHT[:, :1]}, "weight: "),
        ({"bias": torch.ones(4)}, "bias: "),
        ({"tail": vf.Tail().max("x")}, 'axis: is "x"'),
        ({"tail": vf.Tail().relu().add("skip")}, "tail: step 2 (add)"),
        ({"tail": vf.Tail().add(torch.ones(5, 5))}, "tail: step 1 (add)"),
        ({"tail": "relu"}, "tail: is 'relu'"),
    ],
)
def test_refusals(arguments, text):
    for _ in range(2):  # nothing half made is kept
        with pytest.raises(vf.Error) as caught:
            vf.conv3d(**{"input": X, "weight": WEIGHT, **arguments})
        assert text in str(caught.value)
        assert str(caught.value) == f"{caught.value.argument}: {caught.value.problem}"
