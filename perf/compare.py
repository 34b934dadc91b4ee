#!/usr/bin/env python3
"""Checks and times a case list in voxfuse and in PyTorch, back to back on one GPU.

Needs PyTorch and h5py. Exits with 1 if a result is missing or breaks the accuracy contract.
"""

import argparse
import json
import multiprocessing
import sys
import time
from collections.abc import Iterator
from concurrent.futures import Executor, Future, ProcessPoolExecutor, as_completed
from pathlib import Path
from threading import BrokenBarrierError
from typing import Any

import report
import torch_worker
import voxfuse_bench
from case_lists import Case, read_cases
from results import BESIDE, HEADLINE, PORTABLE, rows_of
from voxfuse_bench import MODES


class Comparison:
    """Saves its results at each step, so that an interrupted run keeps what it has."""

    def __init__(self, arguments: argparse.Namespace, cases: list[Case]) -> None:
        self.arguments, self.cases = arguments, cases
        self.start = time.monotonic()
        self.entries: dict[str, Any] = {
            case["name"]: {
                "steps": [step["op"] for step in case.get("head", []) + case["tail"]],
                "degenerate": case.get("degenerate", False),
                "voxfuse": {mode: {} for mode in arguments.modes},
                "checked": {},
                "pytorch": {},
            }
            for case in cases
        }
        self.results = {"device": arguments.device, "peer": "PyTorch", "cases": self.entries}

    def note(self, progress: str) -> None:
        print(f"{time.monotonic() - self.start:4.0f} s  {progress}", file=sys.stderr, flush=True)
        if self.arguments.out:
            pending = self.arguments.out.with_name(self.arguments.out.name + ".partial")
            pending.write_text(json.dumps(self.results, indent=1) + "\n")
            pending.replace(self.arguments.out)

    def finished(
        self, futures: dict[Future[Any], tuple[str, str]]
    ) -> Iterator[tuple[str, str, Any]]:
        """Each case's name, task and result. One that fails does not cost the others."""
        for future in as_completed(futures):
            name, task = futures[future]
            if error := future.exception():
                self.note(f"{name}: {task} failed: {error!r}")
            else:
                yield name, task, future.result()

    def time_voxfuse(self, setting: str, options: list[str], modes: list[str]) -> None:
        options = [*options, "--check", *["--tune"] * self.arguments.tune]
        for mode in modes:
            run = voxfuse_bench.bench(self.arguments.voxfuse, self.cases, MODES[mode] + options)
            for name, details in run.items():
                self.entries[name]["voxfuse"][mode][setting] = details
            self.note(f"voxfuse {mode}, {setting}: {len(run)} cases")

    def submit_pytorch(self, pool: Executor) -> dict[Future[Any], tuple[str, str]]:
        """Cases that need compiling go first, and the others fill the gaps at the end."""
        return {
            pool.submit(torch_worker.measure, case, self.arguments.modes): (case["name"], "PyTorch")
            for case in sorted(self.cases, key=lambda case: not case["tail"])
        }

    def check_against_pytorch(self, pool: Executor) -> None:
        """Also where `bench --check` failed: only PyTorch's error can widen the bound."""
        futures = {
            pool.submit(torch_worker.check, self.arguments.voxfuse, case, mode): (row.name, mode)
            for case, row in zip(self.cases, rows_of(self.results), strict=True)
            for mode in self.arguments.modes
            if mode in self.arguments.check or not row.is_accurate(mode)
        }
        for name, mode, errors in self.finished(futures):
            self.entries[name]["checked"][mode] = errors
            self.note(f"{name}: {mode} is {errors['rms_error']:.1e} from PyTorch's float64")

    def run(self) -> None:
        context = multiprocessing.get_context("spawn")
        jobs = min(self.arguments.jobs, len(self.cases))
        shared = torch_worker.Setting(
            self.arguments.device, context.Lock(), context.Barrier(jobs + 1)
        )
        with ProcessPoolExecutor(jobs, context, torch_worker.start, (shared,)) as pool:
            with shared.turn:  # no worker times while another starts
                description = pool.submit(torch_worker.describe)
                futures = self.submit_pytorch(pool)
                try:
                    shared.started.wait(timeout=300)
                except BrokenBarrierError:
                    raise SystemExit("PyTorch could not start") from None
                self.results |= description.result()
                self.note("PyTorch has started")
            for name, _, figures in self.finished(futures):
                self.entries[name]["pytorch"] = figures
                self.note(f"{name}: PyTorch in {len(figures)} ways")
            # Cores that are busy compiling would delay its launches.
            self.time_voxfuse(HEADLINE, ["--runs", "15"], self.arguments.modes)
            for setting in self.arguments.beside:
                self.time_voxfuse(setting, [*BESIDE[setting], "--runs", "5"], self.arguments.modes)
            for setting in PORTABLE if self.arguments.portable else []:
                self.time_voxfuse(setting, [*PORTABLE[setting], "--runs", "5"], ["fp32"])
            self.check_against_pytorch(pool)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    voxfuse_bench.add_arguments(parser)
    add = parser.add_argument
    add("--with-tails", action="store_true", help="only the cases that have a tail")
    add("--modes", nargs="+", choices=MODES, default=list(MODES), help="of both programs")
    add("--beside", nargs="*", choices=BESIDE, default=list(BESIDE), help="voxfuse's other times")
    add("--portable", action="store_true", help="also fp32 without the NVIDIA-only engines")
    add("--check", nargs="+", choices=MODES, default=[], help="also against PyTorch's float64")
    add("--tune", action="store_true", help="let voxfuse time its candidates")
    add("--jobs", type=int, default=8, help="processes that compile and check")
    add("--device", choices=["cuda", "cpu"], default="cuda", help="PyTorch's")
    add("--out", type=Path, metavar="RESULTS.json", help="for perf/report.py")
    arguments = parser.parse_args()
    if arguments.jobs < 1:
        parser.error("--jobs must be at least 1")
    if not set(arguments.check) <= set(arguments.modes):
        parser.error("--check names a mode that --modes does not")
    if arguments.portable and "fp32" not in arguments.modes:
        parser.error("--portable needs fp32 in --modes")
    if arguments.out and not arguments.out.parent.is_dir():
        parser.error(f"there is no folder {arguments.out.parent}")
    return arguments


def main() -> int:
    arguments = parse_arguments()
    cases = read_cases(arguments.cases, arguments.only)
    cases = [case for case in cases if case["tail"] or not arguments.with_tails]
    if not cases:
        raise SystemExit("there is no case to run")
    comparison = Comparison(arguments, cases)
    comparison.run()
    print(report.text(comparison.results))
    settings = [HEADLINE, *arguments.beside]
    good = all(
        row.is_accurate(mode)
        and row.best(mode, "ms") is not None
        and all(row.ms(mode, setting) is not None for setting in settings)
        and (not arguments.portable or all(row.ours("fp32", setting) for setting in PORTABLE))
        and (mode not in arguments.check or mode in row.case["checked"])
        for row in rows_of(comparison.results)
        for mode in arguments.modes
    )
    return 0 if good else 1


if __name__ == "__main__":
    sys.exit(main())
