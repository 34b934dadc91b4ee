"""The Spack recipe. It builds the checkout that it lies in."""

from pathlib import Path

from spack.package import conflicts, depends_on, extends, license, requires, variant, version, when
from spack_repo.builtin.build_systems.cmake import CMakePackage
from spack_repo.builtin.build_systems.cuda import CudaPackage
from spack_repo.builtin.build_systems.rocm import ROCmPackage
from spack_repo.builtin.packages.kokkos.package import Kokkos


class Voxfuse(CMakePackage, CudaPackage, ROCmPackage):
    """Fused 3D convolution and transposed convolution on Kokkos Views."""

    git = Path(__file__).resolve().parents[5].as_uri()

    license("Apache-2.0")

    version("main", branch="main")

    variant("io", default=True, description="Build voxfuse::io and the command line")
    variant("onnx", default=True, when="+io", description="Read ONNX models")
    variant("imaging", default=True, when="+io", description="NIfTI files and PNG previews")
    variant("c", default=False, when="+io", description="Build voxfuse::c")
    variant("fortran", default=False, when="+io", description="Build voxfuse::fortran, and c")
    variant("python", default=False, when="+io", description="Build the Python package")
    variant("mpi", default=False, description="Build voxfuse::mpi, and run on several ranks")
    variant("openmp", default=True, description="Run on the CPU's threads through OpenMP")
    variant("sycl", default=False, description="Run on SYCL devices, such as Intel GPUs")
    variant("shared", default=True, description="Build shared libraries")

    depends_on("cxx", type="build")
    depends_on("cmake@3.22:", type="build")
    depends_on("kokkos@4:5 cxxstd=20 ~cmake_lang")
    depends_on("catch2@3", type="test")

    with when("+io"):
        depends_on("c", type="build")
        depends_on("hdf5@1.10:")
        depends_on("mpi", when="^hdf5+mpi")
        depends_on("cli11@2.1:", type="build")
        depends_on("nlohmann-json@3.10:", type="build")

    depends_on("fortran", type="build", when="+fortran")

    with when("+python"):
        extends("python@3.10:")
        depends_on("py-nanobind@2.5:", type="build")
        depends_on("py-numpy", type="run")
        depends_on("py-tqdm", type="run")

    depends_on("mpi@3:", when="+mpi")
    depends_on("hdf5+mpi", when="+io+mpi")

    depends_on("onnx@1.12:", when="+onnx")
    depends_on("protobuf", when="+onnx")
    depends_on("nifti-clib", when="+imaging")
    depends_on("libpng@1.6:", when="+imaging")

    # voxfuse has the back ends of its Kokkos, so each variant binds it both ways.
    for backend in ("cuda", "openmp", "rocm", "sycl"):
        depends_on(f"kokkos+{backend}", when=f"+{backend}")
        depends_on(f"kokkos~{backend}", when=f"~{backend}")

    depends_on("kokkos@5+wrapper", when="+cuda")
    depends_on("kokkos-nvcc-wrapper", type="build", when="+cuda")
    for arch in CudaPackage.cuda_arch_values:
        if arch in Kokkos.spack_cuda_arch_map:
            depends_on(f"kokkos cuda_arch={arch}", when=f"+cuda cuda_arch={arch}")
        else:
            conflicts(
                f"+cuda cuda_arch={arch}",
                msg="Kokkos has no such cuda_arch. For Hopper use 90: voxfuse adds sm_90a itself.",
            )

    depends_on("kokkos@5", when="+rocm")
    for arch in ROCmPackage.amdgpu_targets:
        if arch in Kokkos.amdgpu_arch_map:
            depends_on(f"kokkos amdgpu_target={arch}", when=f"+rocm amdgpu_target={arch}")
        else:
            conflicts(f"+rocm amdgpu_target={arch}", msg="Kokkos has no such amdgpu_target.")

    depends_on("kokkos@4.6: %oneapi", when="+sycl")
    requires("%oneapi", when="+sycl", msg="SYCL needs Intel's compiler: add %oneapi.")

    for pair in ("+cuda+rocm", "+cuda+sycl", "+rocm+sycl"):
        conflicts(pair, msg="Kokkos takes one GPU back end.")
    conflicts("+openmp ^kokkos+threads", msg="Kokkos takes one threaded back end.")
    conflicts("+cuda cuda_arch=none", msg="Name the GPU's architecture, such as cuda_arch=90.")
    conflicts("%gcc@:11", msg="voxfuse needs GCC 12 or later.")
    for shared in ("+shared", "+c", "+fortran", "+python"):
        conflicts("^kokkos~shared~pic", when=shared)

    def compiler_args(self) -> "list[str]":
        """Kokkos is not asked: an external one knows neither its compiler nor its dependencies."""
        if self.spec.satisfies("+cuda"):
            wrapper = self.spec["kokkos-nvcc-wrapper"].prefix.bin.nvcc_wrapper
            return [self.define("CMAKE_CXX_COMPILER", wrapper)]
        if self.spec.satisfies("+rocm"):
            # It also takes the flags of a Kokkos that Clang built.
            return [self.define("CMAKE_CXX_COMPILER", self.spec["hip"].hipcc)]
        return []

    def cmake_args(self) -> "list[str]":
        return [
            *self.compiler_args(),
            self.define_from_variant("BUILD_SHARED_LIBS", "shared"),
            self.define_from_variant("VOXFUSE_ENABLE_IO", "io"),
            self.define_from_variant("VOXFUSE_ENABLE_MPI", "mpi"),
            self.define("VOXFUSE_ENABLE_ONNX", self.spec.satisfies("+onnx")),
            self.define("VOXFUSE_ENABLE_NIFTI", self.spec.satisfies("+imaging")),
            self.define("VOXFUSE_ENABLE_PNG", self.spec.satisfies("+imaging")),
            self.define("VOXFUSE_ENABLE_C", self.spec.satisfies("+c")),
            self.define("VOXFUSE_ENABLE_FORTRAN", self.spec.satisfies("+fortran")),
            self.define("VOXFUSE_ENABLE_PYTHON", self.spec.satisfies("+python")),
            # CMakePackage then runs ctest after the build.
            self.define("VOXFUSE_ENABLE_TESTS", self.run_tests),
        ]
