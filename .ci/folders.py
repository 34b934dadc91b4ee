#!/usr/bin/env python3
"""Checks that each folder of the source includes only earlier ones, and stays small."""

import re
import sys
from collections import Counter
from pathlib import Path

MOST_FILES = 40

# Each part's folders from the bottom up, and where its quoted includes are looked up. So mpi/ and
# io/ reach the core only through its public headers.
PARTS = {
    ("core/src", "backends"): """
        common tensor graph graph/kinds kernel
        engines engines/winograd engines/portable engines/pointwise engines/stencil engines/tiled
        plan network sweeps distributed streaming sliding
        backends backends/host backends/host/vector backends/hip backends/sycl
        backends/cuda backends/cuda/ptx backends/cuda/split backends/cuda/epilogue
        backends/cuda/attention backends/cuda/banded backends/cuda/correlation backends/cuda/mma
        backends/cuda/thin backends/cuda/pipelined backends/cuda/pipelined_correlation
    """,
    ("mpi/src",): "mpi/src",
    ("io/cli", "io/src"): """
        io/src/common io/src/hdf5 io/src/boxes io/src/cases
        io/src/onnx/model io/src/onnx io/src/onnx/operators io/src
        io/cli io/cli/scans io/cli/bench io/cli/inspect io/cli/run io/cli/mpi
    """,
}


def folder_of(file: Path) -> str:
    return file.parent.as_posix().removeprefix("core/src/")


def faults_in(roots: tuple[str, ...], order: list[str]) -> list[str]:
    files = sorted(file for root in roots for file in Path(root).rglob("*") if file.is_file())
    sizes = Counter(map(folder_of, files))
    faults = [f"{name} has {size} files" for name, size in sizes.items() if size > MOST_FILES]
    if unlisted := sizes.keys() - order:
        return [*faults, *(f"{name} is not listed in .ci/folders.py" for name in sorted(unlisted))]
    for file in files:
        for name in re.findall(r'^#include "(.+)"', file.read_text(), re.MULTILINE):
            found = [path for root in roots if (path := Path(root, name)).is_file()]
            if not found:
                faults.append(f"{file} includes {name}, which is not in {' or '.join(roots)}")
            elif order.index(folder_of(found[0])) > order.index(folder_of(file)):
                faults.append(f"{file} includes {found[0]}, from a later folder")
    return faults


if __name__ == "__main__":
    faults = [fault for roots, order in PARTS.items() for fault in faults_in(roots, order.split())]
    sys.exit("\n".join(faults) or None)
