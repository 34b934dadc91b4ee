"""Checks `voxfuse run` on a case against PyTorch in float64."""

import json
import subprocess
import tempfile
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import h5py
import torch
from case_lists import Case
from torch import Tensor
from torch_cases import Tensors, draw_tensors, forward
from voxfuse_bench import MODES

RMS_BOUNDS = {"fp32": 2e-6, "tf32": 2e-3, "fp16": 2e-3}


def write_case_file(path: Path, case: Case, tensors: Tensors) -> None:
    with h5py.File(path, "w") as file:
        for name, value in tensors.items():
            file[name] = value.cpu().numpy()
        for key in ("stride", "padding", "padding_end", "dilation", "output_padding", "groups"):
            if key in case:
                file.attrs.create(key, case[key], dtype="int64")
        file.attrs.update({key: case[key] for key in ("op", "padding_mode") if key in case})
        file.attrs.update({key: json.dumps(case[key]) for key in ("head", "tail") if key in case})


def run_voxfuse(program: Path, case: Case, tensors: Tensors, mode: str) -> Tensor:
    with tempfile.TemporaryDirectory() as folder:
        case_file, output_file = Path(folder, "case.h5"), Path(folder, "output.h5")
        write_case_file(case_file, case, tensors)
        command = [str(program), "run", str(case_file), "-o", str(output_file), *MODES[mode]]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        with h5py.File(output_file) as file:
            return torch.as_tensor(file["output"][()])


def errors_of(result: Tensor, expected: Tensor) -> tuple[float, float]:
    """The relative RMS and max errors. If all zeros are expected, both are absolute."""
    if result.shape != expected.shape:
        raise ValueError(f"the result has shape {result.shape}, not {expected.shape}")
    difference = result.to(expected).sub_(expected).abs_()
    largest = float(torch.linalg.vector_norm(expected, float("inf")))
    if largest == 0:
        return float(difference.max()), float(difference.max())
    return float(difference.norm() / expected.norm()), float(difference.max()) / largest


def judge(result: Tensor, case: Case, tensors: Tensors, mode: str) -> dict[str, float]:
    expected = forward(case, {name: value.double() for name, value in tensors.items()})
    rms, largest = errors_of(result, expected)
    bound = RMS_BOUNDS[mode]
    if not (rms <= bound and largest <= 10 * bound):  # the problem may be ill-conditioned
        torch.backends.cudnn.allow_tf32 = mode != "fp32"
        theirs = forward(case, {name: value.to(result.dtype) for name, value in tensors.items()})
        bound = max(bound, 4 * errors_of(theirs, expected)[0])
    return {"rms_error": rms, "max_error": largest, "bound": bound}


def check(
    program: Path, case: Case, mode: str, device: str, turn: AbstractContextManager[Any]
) -> dict[str, float]:
    """The errors and the contract's bound. The float64 tensors exist only within `turn`."""
    tensors = draw_tensors(case, device)
    if mode == "fp16":
        tensors["input"] = tensors["input"].half().float()
    result = run_voxfuse(program, case, tensors, mode)
    with turn:
        errors = judge(result.to(device), case, tensors, mode)
        del tensors
        torch.cuda.empty_cache()
    return errors
