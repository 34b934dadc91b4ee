"""A process that runs PyTorch for perf/compare.py. Several compile at once, and take turns to time.

PyTorch is imported late, so that the process that hands out the work need not wait for it.
"""

import os
from dataclasses import dataclass
from multiprocessing.synchronize import Barrier, Lock
from pathlib import Path

from case_lists import Case


@dataclass(frozen=True)
class Setting:
    device: str
    turn: Lock  # held by whoever times
    started: Barrier


_setting: Setting


def start(setting: Setting) -> None:
    """Loads the libraries, which would otherwise happen in this process's first turn."""
    global _setting
    _setting = setting
    os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"
    try:
        import torch
        import torch._inductor.compile_fx

        if setting.device == "cuda" and not torch.cuda.is_available():
            raise RuntimeError("PyTorch sees no GPU")
        torch.set_grad_enabled(False)
        torch.backends.cudnn.benchmark = True
        for dtype in (torch.float32, torch.float16):
            ones = torch.ones(8, 8, 3, 3, 3, dtype=dtype, device=setting.device)
            torch.conv_transpose3d(torch.conv3d(ones, ones), ones).cpu()
    except BaseException:
        setting.started.abort()
        raise
    setting.started.wait()


def describe() -> dict[str, str]:
    import torch

    peer = f"PyTorch {torch.__version__}"
    if _setting.device != "cuda":
        return {"device": "CPU", "peer": peer}
    peer += f", cuDNN {torch.backends.cudnn.version()}"
    return {"device": torch.cuda.get_device_name(), "peer": peer}


def measure(case: Case, modes: list[str]) -> dict[str, dict[str, float]]:
    import torch_timing

    return torch_timing.measure_all(case, modes, _setting.device, _setting.turn)


def check(program: Path, case: Case, mode: str) -> dict[str, float]:
    import accuracy
    import torch

    torch.backends.cudnn.benchmark = False  # trying every algorithm in float64 is slow
    return accuracy.check(program, case, mode, _setting.device, _setting.turn)
