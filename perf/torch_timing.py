"""Times a case in PyTorch, in each of the ways that can be the fastest."""

import contextlib
import gc
import statistics
import sys
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from case_lists import Case
from torch import Tensor
from torch_cases import Tensors, draw_tensors, forward, shapes_of

FLUSH_BYTES = 256 << 20  # several times a GPU's last cache

Function = Callable[[Tensors], Tensor]


@dataclass(frozen=True)
class Variant:
    mode: str
    channels_last: bool
    compiled: bool

    @property
    def name(self) -> str:
        return self.mode + "_cl" * self.channels_last + "_compiled" * self.compiled

    def arrange(self, value: Tensor) -> Tensor:
        """Changing the type and the layout is not part of what is timed."""
        value = value.half() if self.mode == "fp16" else value
        if self.channels_last and value.dim() == 5:
            return value.contiguous(memory_format=torch.channels_last_3d)
        return value


def variants_of(case: Case, modes: list[str]) -> list[Variant]:
    return [
        Variant(mode, channels_last, compiled)
        for mode in modes
        for channels_last in (False, True)
        for compiled in ((False, True) if case["tail"] else (False,))
    ]


class NotYetRunError(Exception):
    """Ends a call between compiling and running."""


def compile_without_running(
    function: Callable[..., Any], calls: Iterable[tuple[Any, ...]]
) -> Callable[..., Any]:
    """torch.compile for these arguments, without running a kernel: another process may be timing,
    and the first run tunes the kernels. cuDNN reads its TF32 switch only when it runs."""
    may_run = False

    def backend(graph: Any, inputs: list[Tensor]) -> Callable[..., Any]:
        compiled = torch._dynamo.lookup_backend("inductor")(graph, inputs)

        def run(*arguments: Any) -> Any:
            # A check of the input's size may be a graph of its own, before the one that matters.
            if not may_run and any(isinstance(it, Tensor) for it in arguments):
                raise NotYetRunError
            return compiled(*arguments)

        return run

    torch.compiler.reset()
    result: Callable[..., Any] = torch.compile(function, backend=backend, dynamic=False)
    for arguments in calls:
        with contextlib.suppress(NotYetRunError):
            result(*arguments)
    may_run = True
    return result


def compile_ahead(case: Case, variants: list[Variant], device: str) -> Function:
    def run_case(tensors: Tensors) -> Tensor:
        return forward(case, tensors)

    def unset(variant: Variant) -> Tensors:
        return {
            name: torch.empty_like(
                variant.arrange(torch.empty(shape, device="meta")), device=device
            )
            for name, shape in shapes_of(case).items()
        }

    return compile_without_running(run_case, ((unset(v),) for v in variants if v.compiled))


def milliseconds_on_gpu(run: Callable[[], object], flush: Tensor) -> float:
    start, stop = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    for _ in range(12):  # about a millisecond, in which a busy host gets ahead of the device
        flush.zero_()
    start.record()
    run()
    stop.record()
    stop.synchronize()
    return float(start.elapsed_time(stop))


def milliseconds_on_cpu(run: Callable[[], object], flush: Tensor) -> float:
    flush.zero_()
    start = time.perf_counter()
    run()
    return 1e3 * (time.perf_counter() - start)


def median_milliseconds(run: Callable[[], object], device: str) -> float:
    once = milliseconds_on_gpu if device == "cuda" else milliseconds_on_cpu
    flush = torch.empty(FLUSH_BYTES, dtype=torch.uint8, device=device)
    times: list[float] = []
    end = time.monotonic() + 0.08
    while len(times) < 3 or (len(times) < 15 and time.monotonic() < end):
        times.append(once(run, flush))
    return statistics.median(times)


def measure(function: Function, case: Case, variant: Variant, device: str) -> dict[str, float]:
    """The time and the peak of live GPU memory, inputs included."""
    torch.backends.cudnn.allow_tf32 = variant.mode != "fp32"
    left_over = torch.cuda.memory_allocated()
    tensors = {name: variant.arrange(value) for name, value in draw_tensors(case, device).items()}
    return measure_call(partial(function, tensors), device, left_over)


def measure_call(run: Callable[[], Tensor], device: str, left_over: int) -> dict[str, float]:
    """`left_over` bytes on the GPU belong to something else."""
    run()  # lets cuDNN and the compiled kernels try their algorithms
    figures = {}
    if device == "cuda":
        torch.cuda.reset_peak_memory_stats()
        run()
        figures["peak_bytes"] = torch.cuda.max_memory_allocated() - left_over
    return figures | {"ms": median_milliseconds(run, device)}


def measure_all(
    case: Case, modes: list[str], device: str, turn: contextlib.AbstractContextManager[Any]
) -> dict[str, dict[str, float]]:
    """The figures of the variants that fit in memory. The device is used only within `turn`."""
    variants = variants_of(case, modes)
    compiled = compile_ahead(case, variants, device)
    gc.collect()
    torch.cuda.empty_cache()
    figures = {}
    with turn:
        for variant in variants:
            function = compiled if variant.compiled else partial(forward, case)
            try:
                figures[variant.name] = measure(function, case, variant, device)
            except torch.OutOfMemoryError:
                print(case["name"], variant.name, "ran out of memory", file=sys.stderr)
        torch.cuda.empty_cache()
    return figures
