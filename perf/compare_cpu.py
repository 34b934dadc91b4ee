#!/usr/bin/env python3
"""Times a case list in voxfuse, oneDNN and PyTorch, back to back with the same threads.

Needs PyTorch and oneDNN 3, both on OpenMP. Exits with 1 if voxfuse fails on a case.
"""

import argparse
import json
import os
import statistics
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
import torch_timing
import voxfuse_bench
from case_lists import Case, read_cases
from onednn_cases import Chain, UnsupportedError
from onednn_library import Library
from tables import figure, table
from torch_cases import draw_tensors, forward

Times = dict[str, float]


def median_milliseconds(run: Callable[[], Any], runs: int, to_beat: float = float("inf")) -> float:
    """As `voxfuse bench` times. What starts at twice `to_beat` gets no further runs."""
    flush = torch.empty(torch_timing.FLUSH_BYTES, dtype=torch.uint8)
    run()
    times = [torch_timing.milliseconds_on_cpu(run, flush)]
    while len(times) < runs and times[0] < 2 * to_beat:
        times.append(torch_timing.milliseconds_on_cpu(run, flush))
    return statistics.median(times)


def time_onednn(library: Library, case: Case, runs: int) -> float:
    """Also makes sure that the primitives compute the case."""
    tensors = draw_tensors(case, "cpu")
    try:
        chain = Chain(library, case, tensors)
        milliseconds = median_milliseconds(chain.run, runs)
        expected = forward(case, tensors)
        error = (chain.result().reshape(expected.shape) - expected).norm() / expected.norm()
    finally:
        library.release()
    if not error < 1e-2:
        raise SystemExit(f"{case['name']}: oneDNN is {error:.1e} from PyTorch")
    return milliseconds


def time_pytorch(case: Case, runs: int, compiles: bool) -> float:
    variants = [v for v in torch_timing.variants_of(case, ["fp32"]) if compiles or not v.compiled]
    compiled = torch_timing.compile_ahead(case, variants, "cpu")
    drawn = draw_tensors(case, "cpu")
    best = float("inf")
    for variant in reversed(variants):  # the likeliest first
        tensors = {name: variant.arrange(value) for name, value in drawn.items()}
        run = partial(compiled, tensors) if variant.compiled else partial(forward, case, tensors)
        best = min(best, median_milliseconds(run, runs, best))
    return best


def time_voxfuse(arguments: argparse.Namespace, case: Case, threads: int) -> dict[str, Any]:
    os.environ["OMP_NUM_THREADS"] = str(threads)
    options = ["--runs", str(arguments.runs)]
    details = voxfuse_bench.bench(arguments.voxfuse, [case], options).get(case["name"], {})
    if "ms" not in details:
        raise SystemExit(f"voxfuse gave no time for {case['name']}")
    return details


def measure(arguments: argparse.Namespace, library: Library, case: Case) -> dict[str, Any]:
    details = time_voxfuse(arguments, case, arguments.threads)
    times: Times = {"voxfuse": details["ms"]}
    if arguments.threads > 1:
        times["one thread"] = time_voxfuse(arguments, case, 1)["ms"]
    try:
        times["oneDNN"] = time_onednn(library, case, arguments.runs)
        if case["tail"]:
            times["no tail"] = time_onednn(library, {**case, "tail": []}, arguments.runs)
    except UnsupportedError as error:
        print(f"{case['name']}: not timed in oneDNN, as it has {error}", file=sys.stderr)
    times["PyTorch"] = time_pytorch(case, arguments.runs, not arguments.eager)
    return {"input": case["input"], "engine": details["engine"], "ms": times}


def speedup(times: Times) -> float:
    return min(times["PyTorch"], times.get("oneDNN", times["PyTorch"])) / times["voxfuse"]


def report(results: dict[str, Any]) -> str:
    rows = []
    for name, result in results.items():
        times = result["ms"]
        scaling = figure(times["one thread"] / times["voxfuse"]) if "one thread" in times else ""
        rows.append(
            {
                "Case": name,
                "Input": "×".join(map(str, result["input"])),  # noqa: RUF001
                "Engine": result["engine"],
                "voxfuse": figure(times["voxfuse"]),
                "oneDNN": figure(times.get("oneDNN")),
                "oneDNN, no tail": figure(times["no tail"]) if "no tail" in times else "",
                "PyTorch": figure(times["PyTorch"]),
                "Speed-up": figure(speedup(times)),
                "Over one thread": scaling,
            }
        )
    speedups = {name: speedup(result["ms"]) for name, result in results.items()}
    worst = min(speedups, key=lambda name: speedups[name])
    mean = statistics.geometric_mean(speedups.values())
    return (
        f"{table(rows, text_columns=3)}\n\nTimes are in ms. The geometric mean of the speed-ups is "
        f"{figure(mean)}, and the least is {figure(speedups[worst])} ({worst})."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    voxfuse_bench.add_arguments(parser)
    add = parser.add_argument
    add("--onednn", default="libdnnl.so.3", metavar="FILE", help="the shared library")
    add("--threads", type=int, default=1, help="more than 1 needs voxfuse on Kokkos' OpenMP")
    add("--runs", type=int, default=5, help="of which the median counts")
    add("--eager", action="store_true", help="leave out torch.compile")
    add("--out", type=Path, metavar="RESULTS.json")
    arguments = parser.parse_args()
    if min(arguments.threads, arguments.runs) < 1:
        parser.error("--threads and --runs must be at least 1")
    torch.set_num_threads(arguments.threads)  # oneDNN shares PyTorch's OpenMP runtime
    library = Library(arguments.onednn)
    print(f"oneDNN {library.version}, PyTorch {torch.__version__}, {arguments.threads} thread(s)\n")
    results = {}
    for case in read_cases(arguments.cases, arguments.only):
        results[case["name"]] = measure(arguments, library, case)
        print(case["name"], results[case["name"]]["ms"], file=sys.stderr, flush=True)
        if arguments.out:
            arguments.out.write_text(json.dumps(results, indent=1) + "\n")
    print(report(results))


if __name__ == "__main__":
    main()
