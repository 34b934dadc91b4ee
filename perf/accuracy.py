"""Checks `voxfuse run` on a case against PyTorch in float64."""

import json
import subprocess
import tempfile
from pathlib import Path

import h5py
import torch
from torch import Tensor
from torch_cases import Case, Tensors, draw_tensors, forward

RMS_BOUND = 2e-6


def write_case_file(path: Path, case: Case, tensors: Tensors) -> None:
    with h5py.File(path, "w") as file:
        for name, value in tensors.items():
            file[name] = value.cpu().numpy()
        for key in ("stride", "padding", "padding_end", "dilation", "output_padding", "groups"):
            if key in case:
                file.attrs.create(key, case[key], dtype="int64")
        file.attrs.update({key: case[key] for key in ("op", "padding_mode") if key in case})
        file.attrs.update({key: json.dumps(case[key]) for key in ("head", "tail") if key in case})


def run_voxfuse(program: Path, case: Case, tensors: Tensors) -> Tensor:
    with tempfile.TemporaryDirectory() as folder:
        case_file, output_file = Path(folder, "case.h5"), Path(folder, "output.h5")
        write_case_file(case_file, case, tensors)
        command = [str(program), "run", str(case_file), "-o", str(output_file)]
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


def check(program: Path, case: Case, device: str) -> dict[str, float | bool]:
    """The errors, and whether they keep the accuracy contract."""
    tensors = draw_tensors(case, device)
    result = run_voxfuse(program, case, tensors)
    expected = forward(case, {name: value.double() for name, value in tensors.items()})
    rms, largest = errors_of(result.to(device), expected)
    bound = RMS_BOUND
    if not rms <= bound:  # the problem may be ill-conditioned
        torch.backends.cudnn.allow_tf32 = False
        bound = max(bound, 4 * errors_of(forward(case, tensors), expected)[0])
    accurate = rms <= bound and largest <= 10 * bound
    return {"rms_error": rms, "max_error": largest, "bound": bound, "accurate": accurate}
