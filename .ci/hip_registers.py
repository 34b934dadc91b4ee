"""Prints the registers of voxfuse's kernels in HIP object files, from the code objects.

It fails if a kernel spills a vector register or has private memory.
"""

import argparse
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

# Of the vector registers of one lane, which its waves share in units of eight.
REGISTER_FILE = 512
MOST_WAVES = 8


@dataclass(frozen=True, order=True)
class Kernel:
    name: str
    architecture: str
    vector: int
    scalar: int
    vector_spills: int
    scalar_spills: int
    private_bytes: int
    argument_bytes: int

    @property
    def waves(self) -> int:
        return min(MOST_WAVES, REGISTER_FILE // max(8, -(-self.vector // 8) * 8))


def llvm_tool(name: str, *arguments: object) -> str:
    """Runs a tool of the LLVM that hipcc uses."""

    def run(*command: object) -> str:
        return subprocess.check_output([str(word) for word in command], text=True)

    folder = re.findall(r"InstalledDir: (.*)", run("hipcc", "--version"))[0]
    return run(Path(folder) / name, *arguments)


def functor_of(symbol: str) -> str:
    """The first template argument of Kokkos' driver, without what all kernels have in common."""
    name = llvm_tool("llvm-cxxfilt", symbol).partition("ParallelFor<")[2]
    depth = 0
    for end, letter in enumerate(name):
        depth += (letter in "<(") - (letter in ">)")
        if letter == "," and depth == 0:
            name = name[:end]
            break
    name = re.sub(r"^voxfuse::detail::hip::InPlace<(.*)>$", r"\1", name)
    name = name.replace("voxfuse::detail::", "").replace("(anonymous namespace)::", "")
    return re.sub(r"Machine<Kokkos::HIP>(, )?", "", name).replace("<>", "")


def kernels_in(code_object: Path, architecture: str) -> Iterator[Kernel]:
    notes = llvm_tool("llvm-readelf", "--notes", code_object)
    for entry in re.split(r"^  - (?=\.)", notes, flags=re.MULTILINE)[1:]:
        field = dict(re.findall(r"^    \.(\w+): +(\S+)$", entry, flags=re.MULTILINE))
        if "ParallelForIN7voxfuse" not in field["name"]:
            continue
        yield Kernel(
            name=functor_of(field["name"]),
            architecture=architecture,
            vector=int(field["vgpr_count"]),
            scalar=int(field["sgpr_count"]),
            vector_spills=int(field["vgpr_spill_count"]),
            scalar_spills=int(field["sgpr_spill_count"]),
            private_bytes=int(field["private_segment_fixed_size"]),
            argument_bytes=int(field["kernarg_segment_size"]),
        )


def read(object_file: Path) -> Iterator[Kernel]:
    with tempfile.TemporaryDirectory() as folder:
        llvm_tool("llvm-objdump", "--offloading", shutil.copy(object_file, folder))
        for code_object in Path(folder).glob("*amdhsa--gfx*"):
            yield from kernels_in(code_object, code_object.name.rpartition("--")[2])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--architectures", nargs="+", required=True, help="each must have kernels")
    parser.add_argument("objects", nargs="+", type=Path)
    arguments = parser.parse_args()
    kernels = sorted({kernel for file in arguments.objects for kernel in read(file)})
    for architecture in set(arguments.architectures) - {k.architecture for k in kernels}:
        sys.exit(f"There is no kernel for {architecture}.")

    width = max(len(kernel.name) for kernel in kernels)
    print(f"{'':{width}}          registers       spills        bytes")
    print(f"{'kernel':{width}}  GPU     vector scalar  vector scalar  private arguments  waves")
    for k in kernels:
        print(
            f"{k.name:{width}}  {k.architecture:7} {k.vector:6} {k.scalar:6}  {k.vector_spills:6} "
            f"{k.scalar_spills:6}  {k.private_bytes:7} {k.argument_bytes:9}  {k.waves:5}"
        )
    # A spilt scalar takes one lane of a vector register. Were none free, it would count as private.
    spilling = {k.name for k in kernels if k.vector_spills or k.private_bytes}
    if spilling:
        sys.exit(f"These spill or use private memory: {'; '.join(sorted(spilling))}")


if __name__ == "__main__":
    main()
