"""The Spack recipe. It builds the checkout that it lies in."""

from pathlib import Path

from spack.package import conflicts, depends_on, license, variant, version, when
from spack_repo.builtin.build_systems.cmake import CMakePackage
from spack_repo.builtin.build_systems.cuda import CudaPackage
from spack_repo.builtin.packages.kokkos.package import Kokkos


class Voxfuse(CMakePackage, CudaPackage):
    """Fused 3D convolution and transposed convolution on Kokkos Views."""

    git = Path(__file__).resolve().parents[5].as_uri()

    license("Apache-2.0")

    version("main", branch="main")

    variant("io", default=True, description="Build voxfuse::io and the command line")
    variant("onnx", default=True, when="+io", description="Read ONNX models")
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

    depends_on("onnx@1.12:", when="+onnx")
    depends_on("protobuf", when="+onnx")

    depends_on("kokkos~cuda", when="~cuda")
    depends_on("kokkos@5+cuda+wrapper", when="+cuda")
    for arch in CudaPackage.cuda_arch_values:
        if arch in Kokkos.spack_cuda_arch_map:
            depends_on(f"kokkos cuda_arch={arch}", when=f"+cuda cuda_arch={arch}")
        else:
            conflicts(
                f"+cuda cuda_arch={arch}",
                msg="Kokkos has no such cuda_arch. For Hopper use 90: voxfuse adds sm_90a itself.",
            )

    conflicts("+cuda cuda_arch=none", msg="Name the GPU's architecture, such as cuda_arch=90.")
    conflicts("%gcc@:11", msg="voxfuse needs GCC 12 or later.")
    conflicts("^kokkos+rocm", msg="This recipe builds for CPUs and CUDA only.")
    conflicts("^kokkos~shared~pic", when="+shared")

    def cmake_args(self) -> "list[str]":
        return [
            self.define("CMAKE_CXX_COMPILER", self["kokkos"].kokkos_cxx),
            self.define_from_variant("BUILD_SHARED_LIBS", "shared"),
            self.define_from_variant("VOXFUSE_ENABLE_IO", "io"),
            self.define("VOXFUSE_ENABLE_ONNX", self.spec.satisfies("+onnx")),
            # CMakePackage then runs ctest after the build.
            self.define("VOXFUSE_ENABLE_TESTS", self.run_tests),
        ]
