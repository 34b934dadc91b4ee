"""Runs the Spack recipe on stand-ins for Spack's modules, and checks what it asks for.

Usage: spack_recipe.py RECIPE BACK_END...
"""

import re
import runpy
import sys
from types import SimpleNamespace
from typing import Any
from unittest.mock import MagicMock

spack = MagicMock()
for module in ("cmake", "cuda", "rocm"):
    sys.modules[f"spack_repo.builtin.build_systems.{module}"] = spack
sys.modules["spack.package"] = sys.modules["spack_repo.builtin.packages.kokkos.package"] = spack
spack.CMakePackage = type("CMakePackage", (), {})
spack.CudaPackage = type("CudaPackage", (), {"cuda_arch_values": ("90", "90a")})
spack.ROCmPackage = type("ROCmPackage", (), {"amdgpu_targets": ("gfx90a", "gfx803")})
spack.Kokkos = SimpleNamespace(spack_cuda_arch_map={"90": ()}, amdgpu_arch_map={"gfx90a": ()})
recipe = runpy.run_path(sys.argv[1])["Voxfuse"]


def check(holds: bool, failure: str) -> None:
    if not holds:
        sys.exit(f"FAILED: {failure}")


variants = {call.args[0] for call in spack.variant.call_args_list}
variants |= {"cuda"} if issubclass(recipe, spack.CudaPackage) else set()
variants |= {"rocm"} if issubclass(recipe, spack.ROCmPackage) else set()
needs = {(call.args[0], call.kwargs.get("when", "")) for call in spack.depends_on.call_args_list}
refused = {call.args[0] for call in spack.conflicts.call_args_list}

for spec in refused | {condition for _, condition in needs}:
    for name in re.findall(r"[+~](\w+)", spec.partition("^")[0]):
        check(name in variants, f"'{spec}' names no variant of the recipe")

for name in sys.argv[2:]:
    check(name in variants, f"the recipe has no variant {name}")
    for setting in (f"+{name}", f"~{name}"):
        check((f"kokkos{setting}", setting) in needs, f"{setting} does not reach Kokkos")

for name, known, unknown in (
    ("+cuda", "cuda_arch=90", "cuda_arch=90a"),
    ("+rocm", "amdgpu_target=gfx90a", "amdgpu_target=gfx803"),
):
    check((f"kokkos {known}", f"{name} {known}") in needs, f"{known} does not reach Kokkos")
    check(f"{name} {unknown}" in refused, f"{unknown}, which Kokkos lacks, is not refused")

check(("mpi@3:", "+mpi") in needs, "+mpi does not ask for MPI")
check(("hdf5+mpi", "+io+mpi") in needs, "+mpi could get a serial HDF5")


class Spec(dict[str, Any]):
    """As when every dependency is external: it holds only those that the recipe itself names."""

    def __init__(self, setting: str) -> None:
        self.satisfies = setting.__eq__
        self["kokkos"] = SimpleNamespace()
        if setting == "+rocm":  # from ROCmPackage
            self["hip"] = SimpleNamespace(hipcc="hipcc")
        if ("kokkos-nvcc-wrapper", setting) in needs:
            self["kokkos-nvcc-wrapper"] = MagicMock(**{"prefix.bin.nvcc_wrapper": "nvcc_wrapper"})


def options_for(setting: str) -> dict[str, Any]:
    package = recipe()
    package.spec = Spec(setting)
    package.run_tests = False
    package.define = package.define_from_variant = lambda option, value: (option, value)
    return dict(package.cmake_args())


check(options_for("+mpi").get("VOXFUSE_ENABLE_MPI") == "mpi", "+mpi does not reach CMake")
for name in ("c", "fortran", "python"):
    option = f"VOXFUSE_ENABLE_{name.upper()}"
    check(options_for(f"+{name}")[option], f"+{name} does not reach CMake")
    check(not options_for("+mpi")[option], f"the library alone would build {name}")
check(options_for("+imaging")["VOXFUSE_ENABLE_NIFTI"], "+imaging does not reach CMake")
compilers = {"+cuda": "nvcc_wrapper", "+rocm": "hipcc", "+sycl": None, "+openmp": None}
for setting, compiler in compilers.items():
    chosen = options_for(setting).get("CMAKE_CXX_COMPILER")
    check(chosen == compiler, f"{setting} would be compiled by {chosen}")
