"""Times a case in PyTorch, in each of the ways that can be the fastest."""

import gc
import statistics
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor
from torch_cases import Case, Tensors, draw_tensors, forward

FLUSH_BYTES = 256 << 20  # several times a GPU's last cache


@dataclass(frozen=True)
class Variant:
    tf32: bool
    channels_last: bool
    compiled: bool

    @property
    def name(self) -> str:
        mode = "tf32" if self.tf32 else "fp32"
        return mode + "_cl" * self.channels_last + "_compiled" * self.compiled


def variants_of(case: Case, modes: list[str]) -> list[Variant]:
    return [
        Variant(mode == "tf32", channels_last, compiled)
        for mode in modes
        for channels_last in (False, True)
        for compiled in ((False, True) if case["tail"] else (False,))
    ]


def prepare(case: Case, variant: Variant) -> Callable[[], Tensor]:
    """Changing the layout is not part of what the result runs."""
    torch.backends.cudnn.allow_tf32 = variant.tf32
    tensors = draw_tensors(case, "cuda")
    if variant.channels_last:
        for name, value in tensors.items():
            if value.dim() == 5:
                tensors[name] = value.contiguous(memory_format=torch.channels_last_3d)

    def run(values: Tensors) -> Tensor:
        return forward(case, values)

    torch.compiler.reset()
    function = torch.compile(run, dynamic=False) if variant.compiled else run
    return lambda: function(tensors)


def median_milliseconds(run: Callable[[], Tensor]) -> float:
    flush = torch.empty(FLUSH_BYTES, dtype=torch.uint8, device="cuda")
    times: list[float] = []
    end = time.monotonic() + 0.25
    while len(times) < 5 or (len(times) < 40 and time.monotonic() < end):
        start, stop = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        for _ in range(3):  # also lets the host run ahead of the device
            flush.zero_()
        start.record()
        run()
        stop.record()
        stop.synchronize()
        times.append(start.elapsed_time(stop))
    return statistics.median(times)


def measure(case: Case, variant: Variant) -> dict[str, float] | None:
    """The time and the peak of live device memory, inputs included. None if memory runs out."""
    torch.backends.cudnn.benchmark = True
    torch.compiler.reset()
    gc.collect()
    left_over = torch.cuda.memory_allocated()
    try:
        run = prepare(case, variant)
        run()  # compiles, and lets cuDNN try its algorithms
        torch.cuda.reset_peak_memory_stats()
        run()
        peak_bytes = torch.cuda.max_memory_allocated() - left_over
        return {"ms": median_milliseconds(run), "peak_bytes": peak_bytes}
    except torch.OutOfMemoryError:
        print(case["name"], variant.name, "ran out of memory", file=sys.stderr)
        return None
