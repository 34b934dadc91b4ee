"""The benchmarks' problems and networks at small sizes, and the examples."""

import re
import runpy

import pytest
import torch
import voxfuse as vf
from support import ROOT, assert_close, in_float64

# isort: split
from case_lists import read_cases
from networks import NETWORKS
from torch_cases import CaseModule, draw_tensors

SMALL = {"dynunet": (32, 32, 64), "flat_nnunet": (8, 64, 32), "resenc": (32, 32, 64)}


def check_wholly_ours(module, inputs, bound):
    with torch.no_grad():
        assert_close(
            torch.compile(module, backend="voxfuse")(*inputs), in_float64(module, *inputs), bound
        )
        explanation = vf.explain(module, *inputs)
    assert (explanation.networks, explanation.pytorch_convolutions) == (1, 0)
    assert all(it.network or "view" in it.reason for it in explanation.operations), explanation


@pytest.mark.parametrize(
    "case", read_cases(ROOT / "tests/core/kernelbench_small.json"), ids=lambda case: case["name"]
)
def test_kernelbench(case, device):
    tensors = draw_tensors(case, device)
    check_wholly_ours(CaseModule(case, tensors), [tensors["input"]], 2e-5)


@pytest.mark.parametrize("name", [name for name, it in NETWORKS.items() if it.traced])
def test_networks(name, device):
    network = NETWORKS[name]
    inputs = network.inputs(
        SMALL.get(name, (16, 16, 16) if network.traced[0] > 4 else network.traced)
    )
    check_wholly_ours(network.module().to(device), [x.to(device) for x in inputs.values()], 1e-4)


@pytest.mark.parametrize(("name", "count"), [("fused_modules", 2), ("monai_unet", 1)])
def test_examples(name, count, capsys):
    runpy.run_path(str(ROOT / f"examples/pytorch/{name}.py"), run_name="__main__")
    errors = re.findall(r"(\S+) from PyTorch's", capsys.readouterr().out)
    assert len(errors) == count
    assert all(float(error) < 2e-5 for error in errors)
