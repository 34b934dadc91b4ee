"""The library's own gradients, against PyTorch's in float64."""

import copy
import random

import pytest
import torch
import torch.nn.functional as F
import voxfuse as vf
from support import assert_close, gradients_of
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode

# isort: split
from training import train


class NoConvolutions(TorchDispatchMode):
    @classmethod
    def ignore_compile_internals(cls):
        return True

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        assert "conv" not in func.__name__
        return func(*args, **(kwargs or {}))


def compiled(model):
    return torch.compile(model, backend="voxfuse")


@pytest.mark.parametrize("seed", range(60))
def test_random_geometries(seed, device):
    draw = random.Random(seed)
    kernel, stride, dilation = ([draw.randint(1, most) for _ in range(3)] for most in (4, 3, 2))
    groups, padding = draw.choice([1, 1, 2, 3]), [draw.randint(0, 2) for _ in range(3)]
    channels = [groups * draw.randint(1, 6) for _ in range(2)]
    settings = {"stride": stride, "padding": padding, "dilation": dilation, "groups": groups}
    if seed % 3 == 0:
        settings["output_padding"] = [
            draw.randrange(max(it)) for it in zip(stride, dilation, strict=True)
        ]
        layer, ours = nn.ConvTranspose3d(*channels, kernel, **settings), vf.conv_transpose3d
    else:
        settings["padding_mode"] = draw.choice(["zeros", "reflect", "replicate", "circular"])
        layer, ours = nn.Conv3d(*channels, kernel, **settings), vf.conv3d
    shape = [2, channels[0], *(draw.randint(7, 12) for _ in range(3))][seed % 5 == 0 :]
    x = torch.randn(shape).transpose(-1, -1 - seed % 4).contiguous().transpose(-1, -1 - seed % 4)
    layer, x = layer.to(device), x.to(device)
    with NoConvolutions():
        found = gradients_of(lambda x: ours(x, layer.weight, layer.bias, **settings), layer, x)
    exact = copy.deepcopy(layer).double()
    assert_close(found, gradients_of(exact, exact, x.double()), 2e-6)


def monai(name, *arguments, **settings):
    from monai.networks import nets

    return getattr(nets, name)(*arguments, **settings)


def with_kinks_at(place, module):
    moved = copy.deepcopy(module)
    for part in moved.modules():
        if isinstance(part, nn.ReLU | nn.LeakyReLU | nn.PReLU):
            part.register_forward_pre_hook(lambda _, given: given[0] - place)
    return moved


@pytest.mark.parametrize(
    "make",
    [
        lambda: monai("DynUNet", 3, 2, 3, [3] * 3, [1, 2, 2], [2, 2], [4, 8, 8], res_block=True),
        lambda: monai("SegResNet", 3, 8, 2, 3, blocks_down=(1, 1), blocks_up=(1,)),
        lambda: monai("UNet", 3, 2, 3, (4, 8, 8), (2, 2), num_res_units=1, norm="batch").eval(),
        lambda: monai("BasicUNet", 3, 2, 3, (4, 4, 4, 4, 4, 4)),
    ],
)
def test_untrained_networks(make, device):
    """Their norms' weights are ones and their biases zeros, which inference would leave out."""
    module, x = make().to(device), torch.randn(1, 2, 32, 32, 32).to(device)
    exact, fast = copy.deepcopy(module).double(), compiled(module)
    # Float32 cannot tell on which side of a kink a value lies that is so near to it.
    calls = [
        (it, it, x.double()) for it in (exact, *(with_kinks_at(at, exact) for at in (-2e-7, 2e-7)))
    ]
    expected, below, above, theirs, found, again = (
        torch.cat([it.flatten() for it in gradients_of(*call)])
        for call in [*calls, (module, module, x), *[(fast, module, x)] * 2]
    )
    error = min((found - it).norm() for it in (expected, below, above))
    assert error < 2e-3 * expected.norm() + (theirs - expected).norm()
    assert (found - expected).abs().median() < 1e-5 * expected.abs().max()
    assert torch.equal(found, again)
    assert vf.explain(module, x.requires_grad_()).pytorch_convolutions == 0


@pytest.mark.parametrize("slope", [1e-8, 1e-4, 0.25, -3])
def test_a_prelu_s_gradient_is_accurate_at_any_slope(slope, device):
    module = nn.Sequential(nn.Conv3d(3, 4, 1), nn.PReLU(init=slope)).to(device)
    nn.init.constant_(module[0].bias, -20)
    exact, x = copy.deepcopy(module).double(), torch.randn(2, 3, 4, 5, 6).to(device)
    found, expected = (
        gradients_of(compiled(module), module, x),
        gradients_of(exact, exact, x.double()),
    )
    assert (found[0] - expected[0]).norm() < 1e-6 * expected[0].norm()


def test_a_trained_layer_that_no_result_needs():
    layer, x = nn.Conv3d(2, 2, 1), torch.randn(1, 2, 3, 4, 5)
    y = compiled(lambda x: (layer(x), F.leaky_relu(x, 0.1))[1])(x)
    assert not y.requires_grad
    assert_close(y, F.leaky_relu(x, 0.1))


def test_a_gradient_that_a_relu_stops_may_be_infinite():
    layer, x = nn.Conv3d(2, 3, 3), torch.randn(1, 2, 5, 5, 5)
    model = compiled(lambda x: layer(x).relu().sqrt() + layer(x).abs() ** 1.5)
    exact = copy.deepcopy(layer).double()
    assert_close(
        gradients_of(model, layer, x),
        gradients_of(lambda x: exact(x).relu().sqrt() + exact(x).abs() ** 1.5, exact, x.double()),
        1e-3,
    )


@pytest.mark.parametrize("after", [nn.ReLU6(), nn.Hardtanh(-1, 0), nn.PReLU(), nn.CELU(0.5)])
def test_a_background_of_zeros_lies_on_the_kink(after):
    module = nn.Sequential(nn.Conv3d(2, 3, 3, bias=False), after)
    x, exact = torch.randn(1, 2, 5, 6, 9) * (torch.arange(9) > 4), copy.deepcopy(module).double()
    assert_close(gradients_of(compiled(module), module, x), gradients_of(exact, exact, x.double()))


def test_the_first_of_equal_values_takes_a_pool_s_gradient():
    x, weight = torch.randint(3, (1, 1, 7, 8, 9)).float(), torch.ones(1, 1, 1, 1, 1)
    tail, none = vf.Tail().max_pool3d(3, 2, 1, ceil_mode=True), nn.Identity()
    assert_close(
        gradients_of(lambda x: vf.conv3d(x, weight, tail=tail), none, x),
        gradients_of(lambda x: F.max_pool3d(x, 3, 2, 1, ceil_mode=True), none, x),
    )


@pytest.mark.parametrize(
    "reduce",
    [
        lambda y: y.max(1)[0],
        lambda y: torch.min(y, dim=-2, keepdim=True).values,
        lambda y: y.amax(1),
        lambda y: y.max(),
    ],
)
def test_ties_of_an_extreme_take_pytorch_s_shares(reduce):
    x, weight = torch.randint(3, (2, 4, 3, 5, 6)).float(), torch.eye(4).view(4, 4, 1, 1, 1)

    def model(x):
        return reduce(F.conv3d(x, weight))

    fast, none = compiled(model), nn.Identity()
    assert_close(gradients_of(fast, none, x), gradients_of(model, none, x))
    with NoConvolutions():
        fast(x.requires_grad_()).sum().backward()


@pytest.mark.parametrize(
    ("after", "reason"),
    [
        (lambda y: y * y.detach(), "it detaches a tensor"),
        (lambda y: F.scaled_dot_product_attention(y[0], y[0], y[0]), "attention: has no rule"),
    ],
)
def test_what_has_no_rule_is_left_to_pytorch(after, reason):
    class Model(nn.Conv3d):
        def forward(self, x):
            return after(super().forward(x))

    model, x = Model(2, 3, 3), torch.randn(1, 2, 5, 6, 7)
    exact = copy.deepcopy(model).double()
    assert_close(gradients_of(compiled(model), model, x), gradients_of(exact, exact, x.double()))
    assert reason in str(vf.explain(model, x.requires_grad_()))


@pytest.mark.parametrize(("dtype", "bound"), [(torch.float16, 1e-2), (torch.bfloat16, 6e-2)])
def test_autocast_with_loss_scaling(dtype, bound, device):
    module = nn.Sequential(nn.Conv3d(2, 4, 3), nn.GroupNorm(2, 4), nn.GELU(), nn.Conv3d(4, 2, 3))
    module, x = module.to(device), torch.randn(1, 2, 8, 8, 8).to(device)
    exact, fast = copy.deepcopy(module).double(), compiled(module)
    exact(x.double()).square().mean().backward()
    scaler, optimiser = (
        torch.amp.GradScaler(device, 2.0**22),
        torch.optim.SGD(module.parameters(), 0),
    )
    for _ in range(12):
        optimiser.zero_grad()
        with torch.autocast(device, dtype):
            y = fast(x)
        scaler.scale(y.float().square().mean()).backward()
        scaler.step(optimiser)
        scaler.update()
    assert (scaler.get_scale() < 2**22) == (dtype == torch.float16)  # it has seen the overflows
    assert_close(
        *(torch.cat([p.grad.flatten() for p in it.parameters()]) for it in (module, exact)), bound
    )


class Layers(nn.Sequential):
    def forward(self, x):  # Dynamo leaves out PyTorch's own, within another of its modules
        return super().forward(x)


def train_on_rank(rank, folder, device):
    torch.distributed.init_process_group("gloo", f"file://{folder}/store", world_size=2, rank=rank)
    torch.manual_seed(0)
    module = Layers(nn.Conv3d(2, 4, 3), nn.GroupNorm(2, 4), nn.Tanh(), nn.Conv3d(4, 2, 3))
    exact, x = copy.deepcopy(module.to(device)).double(), torch.randn(2, 2, 6, 7, 8).to(device)
    fast = compiled(nn.parallel.DistributedDataParallel(module))
    for _ in range(3):
        for model, given in ((fast, x[rank, None]), (exact, x.double())):
            model.zero_grad()
            model(given).square().mean().backward()
            torch.optim.SGD(model.parameters(), 0.1).step()
    assert_close(list(module.parameters()), list(exact.parameters()))
    with NoConvolutions():
        fast(x[rank, None]).sum().backward()
    torch.distributed.destroy_process_group()


def test_distributed_data_parallel(tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    torch.multiprocessing.spawn(train_on_rank, (tmp_path, vf.default_device()), 2)


def test_training_follows_the_loss_of_pytorch_and_repeats_its_bits(device):
    (theirs, _), (ours, weights), (_, again) = (
        train(it, device, 8) for it in (None, "voxfuse", "voxfuse")
    )
    assert ours == pytest.approx(theirs, 1e-3)
    assert ours[-1] < 0.9 * ours[0]
    assert torch.equal(weights, again)
