#!/usr/bin/env python3
"""Checks and times a case list in voxfuse and in PyTorch, back to back on one GPU.

Needs PyTorch and h5py. Exits with 1 if a result breaks the accuracy contract.
"""

import argparse
import json
import multiprocessing
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

# Compiled kernels are shared with the helper processes, but not what they timed under load.
os.environ["TORCHINDUCTOR_AUTOTUNE_LOCAL_CACHE"] = "0"
os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"

import accuracy
import report
import torch
import torch_timing
from torch_cases import Case, read_cases


def check_and_compile(program: Path, modes: list[str], case: Case) -> dict[str, float | bool]:
    """The work that may share the GPU, as none of it is timed."""
    torch.set_grad_enabled(False)
    errors = accuracy.check(program, case, "cuda")
    for variant in torch_timing.variants_of(case, modes):
        torch.cuda.empty_cache()
        if variant.compiled:
            torch_timing.prepare(case, variant)()
    torch.cuda.empty_cache()
    return errors


def bench_voxfuse(program: Path, cases: list[Case]) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        case_list, details = Path(folder, "cases.json"), Path(folder, "details.json")
        case_list.write_text(json.dumps(cases))
        command = [str(program), "bench", str(case_list), "--details", str(details)]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        return dict(json.loads(details.read_text()))


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", type=Path, metavar="CASES.json")
    parser.add_argument("--voxfuse", type=Path, default=Path("build/bin/voxfuse"), metavar="FILE")
    parser.add_argument("--only", default="", metavar="a,b", help="names of the cases to run")
    parser.add_argument("--with-tails", action="store_true", help="only the cases that have a tail")
    parser.add_argument("--modes", nargs="+", choices=["fp32", "tf32"], default=["fp32", "tf32"])
    parser.add_argument("--jobs", type=int, default=4, help="processes that check and compile")
    parser.add_argument("--out", type=Path, metavar="RESULTS.json", help="for perf/report.py")
    arguments = parser.parse_args()
    if not arguments.voxfuse.is_file():
        parser.error(f"there is no program {arguments.voxfuse}; build it or give --voxfuse")
    if not torch.cuda.is_available():
        parser.error("PyTorch sees no GPU")
    return arguments


def main() -> int:
    arguments = parse_arguments()
    program = arguments.voxfuse.resolve()
    cases = read_cases(arguments.cases, arguments.only)
    cases = [case for case in cases if case["tail"] or not arguments.with_tails]
    with ProcessPoolExecutor(arguments.jobs, multiprocessing.get_context("spawn")) as pool:
        errors = list(pool.map(partial(check_and_compile, program, arguments.modes), cases))

    torch.set_grad_enabled(False)
    ours = bench_voxfuse(program, cases)
    results: dict[str, Any] = {
        "device": torch.cuda.get_device_name(),
        "peer": f"PyTorch {torch.__version__}, cuDNN {torch.backends.cudnn.version()}",
        "cases": {},
    }
    for case, error in zip(cases, errors, strict=True):
        variants = torch_timing.variants_of(case, arguments.modes)
        peers = {variant.name: torch_timing.measure(case, variant) for variant in variants}
        results["cases"][case["name"]] = {
            "steps": [step["op"] for step in case.get("head", []) + case["tail"]],
            "degenerate": case.get("degenerate", False),
            "voxfuse": ours[case["name"]] | error,
            "pytorch": {name: figures for name, figures in peers.items() if figures},
        }
        torch.cuda.empty_cache()
        if arguments.out:  # after each case, so that an interrupted run keeps what it has
            arguments.out.write_text(json.dumps(results, indent=1) + "\n")
    print(report.table(results))
    return 0 if all(error["accurate"] for error in errors) else 1


if __name__ == "__main__":
    sys.exit(main())
