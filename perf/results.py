"""The results of perf/compare.py, case by case."""

import math
from dataclasses import dataclass
from typing import Any

from case_lists import POOL_STEPS, REDUCTION_STEPS

HEADLINE = "row-major"
# voxfuse's other times, with their options.
BESIDE = {
    "channels-last": ["--layout", "channels-last"],
    "no-Hopper": ["--without", "pipelined"],
}
# Its times in fp32 with the code that the GPUs of other vendors get.
NVIDIA_ENGINES = "mma,thin,banded,pipelined"
PORTABLE = {
    "portable": ["--without", NVIDIA_ENGINES],
    "direct": ["--without", f"{NVIDIA_ENGINES},tiled_winograd"],
}


@dataclass(frozen=True)
class Pairing:
    """A mode of voxfuse and the mode of PyTorch that it is compared with."""

    ours: str
    theirs: str

    @property
    def peer(self) -> str:
        return {"fp32": "strict", "tf32": "TF32", "fp16": "float16"}[self.theirs]


PAIRINGS = [
    Pairing("fp32", "fp32"),
    Pairing("fp32", "tf32"),
    Pairing("tf32", "tf32"),
    Pairing("fp16", "fp16"),
]


def error_of(figures: dict[str, Any], key: str) -> float:
    """voxfuse writes an infinite error as null."""
    return math.inf if figures[key] is None or math.isnan(figures[key]) else float(figures[key])


@dataclass(frozen=True)
class Row:
    name: str
    case: dict[str, Any]

    def ours(self, mode: str, setting: str = HEADLINE) -> dict[str, Any]:
        """Empty if it did not run."""
        return dict(self.case["voxfuse"].get(mode, {}).get(setting, {}))

    def ms(self, mode: str, setting: str = HEADLINE) -> float | None:
        return self.ours(mode, setting).get("ms")

    def best(self, mode: str, figure: str) -> float | None:
        """PyTorch's least time or memory over its variants."""
        peers = (peer for name, peer in self.case["pytorch"].items() if name.startswith(mode))
        return min((peer[figure] for peer in peers if figure in peer), default=None)

    def speedup(self, pairing: Pairing, setting: str = HEADLINE) -> float | None:
        ours, theirs = self.ms(pairing.ours, setting), self.best(pairing.theirs, "ms")
        return theirs / ours if ours and theirs else None

    def memory_share(self) -> float | None:
        """Only for cases with a pool or a reduction: the others must hold their whole result."""
        ours, theirs = self.ours("fp32").get("peak_bytes"), self.best("fp32", "peak_bytes")
        shrinks = (POOL_STEPS | REDUCTION_STEPS).intersection(self.case["steps"])
        return ours / theirs if ours and theirs and shrinks else None

    def checks(self, mode: str) -> list[dict[str, Any]]:
        """Those of `bench --check`, and that against PyTorch if there was one."""
        against_pytorch = [self.case["checked"][mode]] if mode in self.case["checked"] else []
        return [*self.case["voxfuse"].get(mode, {}).values(), *against_pytorch]

    def error(self, mode: str) -> float | None:
        return max((error_of(check, "rms_error") for check in self.checks(mode)), default=None)

    def is_accurate(self, mode: str) -> bool:
        bound = max((check["bound"] for check in self.checks(mode)), default=0)
        return all(
            error_of(check, "rms_error") <= bound and error_of(check, "max_error") <= 10 * bound
            for check in self.checks(mode)
        )


def rows_of(results: dict[str, Any]) -> list[Row]:
    return [Row(name, case) for name, case in results["cases"].items()]


def counted(rows: list[Row]) -> list[Row]:
    """A case whose result is a constant is in no mean and no chart."""
    return [row for row in rows if not row.case["degenerate"]]


def pairings_of(rows: list[Row]) -> list[Pairing]:
    return [pairing for pairing in PAIRINGS if any(row.speedup(pairing) for row in rows)]
