import copy
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
import voxfuse as vf

ROOT = Path(__file__).resolve().parents[2]
MODELS = ROOT / "tests/io/fixtures/onnx"
sys.path += [str(ROOT / "perf")]

needs_gpu = pytest.mark.skipif(vf.default_device() == "cpu", reason="this build has no GPU")


def as_float64(x):
    if isinstance(x, torch.Tensor):
        return x.detach().double().cpu().numpy()
    return np.asarray(x.get() if hasattr(x, "get") else x, np.float64)


def assert_close(got, expected, bound=1e-5):
    """Relative to the largest expected value, with NaN and infinity in the same places."""
    if isinstance(expected, tuple | list):
        for one, other in zip(got, expected, strict=True):
            assert_close(one, other, bound)
        return
    got, expected = as_float64(got), as_float64(expected)
    assert got.shape == expected.shape
    largest = np.abs(expected[np.isfinite(expected)]).max(initial=0)
    np.testing.assert_allclose(got, expected, rtol=0, atol=bound * largest)


def in_float64(module, *inputs):
    with torch.no_grad():
        return copy.deepcopy(module).double()(*(x.double() for x in inputs))


def gradients_of(function, module, x):
    """Of x and of the module's parameters, for a gradient of the result that is always the same."""
    x = x.detach().requires_grad_()
    y = function(x)
    dy = torch.randn(y.shape, generator=torch.Generator().manual_seed(1)).to(y)
    return torch.autograd.grad(y, [x, *module.parameters()], dy, materialize_grads=True)


def fields(shape):
    """Inputs as scans and simulations have them."""
    z, y, x = torch.meshgrid(*(torch.linspace(-1, 1, n) for n in shape[2:]), indexing="ij")
    radius, noise = z * z + y * y + x * x, torch.rand(shape)
    return {
        "masked": (500 + 200 * noise) * (radius < 0.5),
        "ct": torch.where(radius < 0.5, 100 * noise, -1024.0),
        "pulse": (1 + noise / 10) * torch.exp(-20 * radius),
        "sparse": noise * (torch.rand(shape[2:]) < 0.02),
        "land": torch.where(radius < 0.5, torch.nan, noise),
    }


def misses():
    return vf.cache_info().misses
