import os

import pytest
import torch
import voxfuse as vf

# JAX would take three quarters of a GPU from the tests that run beside it.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

DEVICES = ["cpu"] if vf.default_device() == "cpu" else ["cpu", "cuda", "cuda_on_another_stream"]


@pytest.fixture(params=DEVICES)
def device(request):
    if request.param != "cuda_on_another_stream":
        yield request.param
        return
    with torch.cuda.stream(torch.cuda.Stream()):
        yield "cuda"


@pytest.fixture(autouse=True)
def fresh_state():
    torch.manual_seed(0)
    torch.backends.cudnn.allow_tf32 = False  # for what is left to PyTorch
    torch.compiler.reset()
    vf.clear_cache()
    vf.set_cache_limit()
