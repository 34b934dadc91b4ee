"""torch.compile on models that mix voxfuse's operators with others."""

import copy
import random

import numpy as np
import pytest
import torch
import torch.nn.functional as F
import voxfuse as vf
from support import MODELS, assert_close, gradients_of, in_float64, misses
from torch import nn


def compiled(model, **settings):
    return torch.compile(model, backend="voxfuse", **settings)


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Conv3d(2, 4, 3, padding=1), nn.ConvTranspose3d(4, 2, 1)
        self.norm, self.stored = nn.GroupNorm(2, 4), nn.BatchNorm3d(2)

    def forward(self, x):
        y = self.stored(self.second(F.leaky_relu(self.norm(self.first(x)), 0.1, inplace=True)))
        y += x
        return y.view(x.size(0), -1) / x.size(-1)


@pytest.fixture
def block(device):
    return Block().eval().to(device)


@pytest.fixture
def x(device):
    return torch.randn(2, 2, 4, 5, 6, device=device)


@torch.no_grad()
def test_explain_says_which_is_which(block, x):
    class Mixed(nn.Module):
        def __init__(self):
            super().__init__()
            self.blocks = nn.ModuleList([block, copy.deepcopy(block)])

        def forward(self, x):
            y = self.blocks[0](x).cumsum(1).view_as(x)
            torch._dynamo.graph_break()
            return torch.compiler.disable(self.blocks[0].first)(self.blocks[1](y).view_as(x)).relu()

    model = Mixed()
    assert_close(compiled(model)(x), in_float64(model, x))
    explanation = vf.explain(model, x)
    assert (explanation.networks, explanation.graphs, explanation.pytorch_convolutions) == (2, 3, 1)
    assert explanation.operations[0] == vf.Operation("conv3d", "blocks.0.first", 1)
    assert "PyTorch: cumsum (1 in the model): voxfuse has no cumsum" in str(explanation)
    assert "relu (1 in the model): it adjoins no convolution" in str(explanation)


@pytest.mark.parametrize(
    "statistic",
    [
        lambda y: y - y.mean((2, 3, 4), keepdim=True),
        lambda y: y.flatten(2).softmax(-1).reshape(y.shape),
        lambda y: y.flatten(2).amax(-1),
    ],
)
@torch.no_grad()
def test_statistics_of_all_voxels_join_the_convolution(block, x, statistic):
    def model(layer, x):
        return statistic(layer(x))

    exact = model(copy.deepcopy(block.first).double(), x.double())
    assert_close(compiled(model)(block.first, x), exact)
    (entry,) = vf._cache.cache.entries.values()
    assert entry.work.describe().count(") -> (") == 1


@pytest.mark.parametrize("dynamic", [None, True])
@torch.no_grad()
def test_other_sizes_and_strides(block, device, dynamic):
    fast = compiled(block, dynamic=dynamic)
    inputs = [
        torch.randn(n, 2, d, 5, w, device=device) for n, d, w in ((2, 4, 6), (3, 7, 3), (4, 3, 9))
    ]
    inputs += [inputs[1][..., 1:, :], inputs[2].transpose(2, 3)[:1].contiguous()]
    for _ in range(3):  # Dynamo's second graph also takes the first one's sizes
        before = misses()
        for x in inputs:
            assert_close(fast(x), in_float64(block, x))
    assert misses() == before
    assert vf.cache_info().entries >= len(inputs)


@torch.no_grad()
def test_changed_weights_are_never_stale(block, x):
    fast, twin = compiled(block), copy.deepcopy(block)
    for change in (
        lambda: None,
        lambda: block.first.weight.mul_(2).add_(0.1),
        lambda: block.norm.bias.data.add_(1),
        lambda: block.stored.running_var.mul_(3),
        lambda: setattr(block.second, "weight", nn.Parameter(-block.second.weight)),
        lambda: block.load_state_dict(Block().state_dict()),
    ):
        change()
        for _ in range(2):
            before = misses()
            assert_close(fast(x), in_float64(block, x))
            assert_close(compiled(twin)(x), in_float64(twin, x))  # which shares the graph
        assert misses() == before


@torch.no_grad()
def test_weights_that_always_change_are_not_planned_again(x):
    fast, before = compiled(lambda x, weight: F.conv3d(x, weight).relu()), misses()
    for _ in range(10):
        weight = torch.randn(3, 2, 3, 3, 3, device=x.device)
        assert_close(fast(x, weight), F.conv3d(x.double(), weight.double()).relu())
    assert misses() == before + 3
    assert_close(fast(x, weight), F.conv3d(x.double(), weight.double()).relu())
    assert misses() == before + 4


@pytest.mark.parametrize(
    "wrap", [nn.utils.parametrizations.weight_norm, nn.utils.parametrizations.spectral_norm]
)
@torch.no_grad()
def test_computed_weights_do_not_split_a_network(wrap, block, x):
    wrap(block.first), wrap(block.second)
    block.eval()
    assert_close(compiled(block)(x), in_float64(block, x))
    explanation = vf.explain(block, x)
    assert (explanation.networks, explanation.pytorch_convolutions) == (1, 0)


@pytest.mark.parametrize(("dtype", "bound"), [(torch.float16, 4e-3), (torch.bfloat16, 3e-2)])
@torch.no_grad()
def test_autocast_selects_the_math(dtype, bound, block, x, monkeypatch):
    modes, make = [], vf._core.Network
    monkeypatch.setattr(vf._core, "Network", lambda *args: modes.append(args[2]) or make(*args))

    def model(x):
        y = block(x).view_as(x)
        with torch.autocast(x.device.type, enabled=False):
            return y, block.first(y.float() * 1e6)

    with torch.autocast(x.device.type, dtype):
        results, plain = compiled(model)(x), model(x)
    assert modes == ["fp16" if dtype == torch.float16 else "bf16", "fp32"]
    assert [y.dtype for y in results] == [y.dtype for y in plain]
    assert_close(results[0], in_float64(block, x).view_as(x), bound)
    assert_close(results[1], in_float64(block.first, results[0].double() * 1e6))


@torch.no_grad()
def test_options(block, x):
    assert_close(compiled(block, options={"math": "tf32"})(x), in_float64(block, x), 4e-3)
    with pytest.raises(Exception, match='it takes "math": one of fp32'):
        compiled(block, options={"maths": "tf32"})(x)


@pytest.mark.parametrize("training", [False, True])
def test_training_follows_pytorch(training, block, x):
    block.train(training)
    exact, fast = copy.deepcopy(block).double(), compiled(block)
    assert vf.explain(copy.deepcopy(block), x).pytorch_convolutions == 0
    optimisers = [torch.optim.SGD(it.parameters(), 0.05) for it in (block, exact)]
    before = misses()
    for _ in range(3):
        for model, optimiser, given in zip((fast, exact), optimisers, (x, x.double()), strict=True):
            optimiser.zero_grad()
            model(given).square().sum().backward()
            optimiser.step()
        assert_close(
            *(torch.cat([v.flatten() for v in it.state_dict().values()]) for it in (block, exact))
        )
    assert misses() == before + 1
    assert vf.explain(block, x).pytorch_convolutions == 0
    with torch.no_grad():
        assert vf.explain(block, x).pytorch_convolutions == 0


def test_gradients_of_inputs_and_of_gradients(block, x):
    def penalty(model, x):
        x = x.clone().requires_grad_()
        (slope,) = torch.autograd.grad(model(x).tanh().sum(), x, create_graph=True)
        return slope, *torch.autograd.grad(slope.square().sum(), (x, model.first.weight))

    assert_close(
        penalty(compiled(block), x), penalty(copy.deepcopy(block).double(), x.double()), 1e-4
    )


def test_function_transforms_stay_right(block, x):
    def tangent(model, x):
        return torch.func.jvp(model, (x,), (x.flip(0),))[1], torch.vmap(model)(x[:, None])

    layers = block
    if torch.__version__ < "2.14":  # 2.11 cannot trace a group norm's tangent, with any back end
        layers = nn.Sequential(block.first, nn.Tanh())
    exact = copy.deepcopy(layers).double()
    assert_close(compiled(tangent)(layers, x), tangent(exact, x.double()))


@pytest.mark.filterwarnings("error::UserWarning")
@torch.no_grad()
def test_the_functions_work_within_a_compiled_model(block, x):
    unet = vf.load(MODELS / "unet.script_13_open.onnx")

    def model(x):
        y = block.second(vf.conv3d(x.atan(), block.first.weight, tail=vf.Tail().relu()))
        return unet(F.interpolate(y[:, :1], 8)).atan()

    assert_close(compiled(model)(x), model(x))


STATEMENTS = [
    "{0} = conv({1})",
    "{0} = conv({1})",
    "{0} = {1} + {2}",
    "{0} = {1}.tanh()",
    "{0} = {1}.atan()",
    "{0} = {1}",
    "{0} = {1}.clone()",
    "{0} = {1}.contiguous()",
    "{0} = {1}.transpose(2, 3)",
    "{0} = {1}.view_as({2})",
    "{0} = {1}.type_as({2})",
    "{0} = {1}.flatten(0, 1).unflatten(0, (1, 2))",
    "{0} = torch.cat({1}.chunk(2, 1)[::-1], 1)",
    "{0} = (conv.bias * 2).view(2, 1, 1, 1).expand_as({1}).clone()",
    "{0} = {1} * conv.bias.atan().view(2, 1, 1, 1)",
    "{0}.relu_()",
    "{0} += {1} * 0.5",
    "{0}.sin_()",
    "{0}[:, :1].mul_(0.5)",
    "{0}[:, 1] = 0.25",
    "{0}.transpose_(3, 4)",
]


@pytest.mark.parametrize("seed", range(40))
def test_random_programs_with_views_and_changes_in_place(seed, device):
    draw, names = random.Random(seed), ["a", "b", "c"]
    lines = [draw.choice(STATEMENTS).format(*draw.choices(names, k=3)) for _ in range(14)]
    source = "\n    ".join(
        ["def program(conv, x):", "a = x * 1; b = conv(x); c = conv(b)", *lines, "return a, b, c"]
    )
    print(source)
    exec(source, scope := {"torch": torch, "__name__": __name__})
    conv, x = nn.Conv3d(2, 2, 3, padding=1).to(device), torch.randn(1, 2, 3, 3, 3, device=device)
    with torch.no_grad():
        results = compiled(scope["program"])(conv, x)
        expected = scope["program"](copy.deepcopy(conv).double(), x.double())
    assert_close(results, expected)
    assert vf.cache_info().entries > 0 or "transpose_(" in source

    def sharing(tensors):
        return [a.untyped_storage() is b.untyped_storage() for a in tensors for b in tensors]

    assert sharing(results) == sharing(expected)


class Masked(nn.Module):
    """With a mask that is built at each call, and a bias from a table."""

    def __init__(self):
        super().__init__()
        self.first, self.last = nn.Conv3d(2, 4, 1), nn.Conv3d(4, 2, 1)
        self.table = nn.Parameter(torch.randn(5))
        self.register_buffer("index", torch.randint(5, (6, 6)))

    def forward(self, x):
        y = self.first(x)
        parts = torch.zeros(6, device=x.device)
        parts[2:] = 1
        mask = parts[None] - parts[:, None]
        scores = (
            y.transpose(-1, -2) @ y + self.table[self.index] + mask.masked_fill(mask != 0, -1e9)
        )
        return self.last(y @ scores.softmax(-1).to(y.dtype))


def test_masks_and_tables_stay_within_a_network(device, x):
    model = Masked().to(device)
    fast = compiled(model)
    with torch.no_grad():
        for change in (lambda: None, model.table.data.neg_, lambda: model.index.fill_diagonal_(0)):
            change()
            assert_close(fast(x), in_float64(model, x))
        before = misses()
        fast(x)
        assert misses() == before
        for is_mixed in (False, True):
            with torch.autocast(device, torch.float16, enabled=is_mixed):
                assert [it for it in vf.explain(model, x).operations if it.network != 1] == []
                assert_close(fast(x), in_float64(model, x), 1e-2)
    exact = copy.deepcopy(model).double()
    assert_close(gradients_of(fast, model, x), gradients_of(exact, exact, x.double()), 1e-4)


@pytest.mark.parametrize(
    "body",
    [
        "z = torch.zeros(6, device=d); z[0] = z[0] + y.sum(); return y + z",
        "z = torch.ones(6, device=d); z += y[0, 0, 0, 0]; return y * z",
        "z = torch.ones(6, device=d); y = y * z; z[1] = 5; return y + z",
        "z = torch.ones(6, device=d); return y * z, z[1:]",
        "z = torch.ones(6, device=d); return y * F.dropout(z).sum().gt(-1) * z.cumsum(0)",
    ],
)
@torch.no_grad()
def test_what_is_computed_once_is_never_changed(body, block, x):
    names = {"torch": torch, "F": F, "layer": block.first}
    exec(f"def model(x):\n    y, d = layer(x), x.device; {body}", names)
    fast = compiled(names["model"])
    for _ in range(3):
        results = fast(x)
        assert_close(results, names["model"](x))
        results[-1].zero_()


@torch.no_grad()
def test_numpy_on_sizes_is_computed_once_unless_it_draws(x, monkeypatch):
    def sizes(x):
        rests = np.array(x.shape) % 4
        torch._dynamo.graph_break()
        rests += 1
        torch._dynamo.graph_break()
        return rests, np.random.rand(2)

    fast = compiled(sizes)
    first = fast(x)
    wrapper, names = torch._dynamo.utils.numpy_to_tensor_wrapper, []
    call = wrapper.__call__
    monkeypatch.setattr(
        wrapper, "__call__", lambda it, *args: names.append(it.__name__) or call(it, *args)
    )
    second = fast(x)
    assert first[0].tolist() == second[0].tolist() == [3, 3, 1, 2, 3]
    assert first[1].tolist() != second[1].tolist()
    assert names == ["wrapped_rand"]
