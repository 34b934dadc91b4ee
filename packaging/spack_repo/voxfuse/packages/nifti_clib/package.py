"""NIfTI's own library, which Spack's built-in packages lack."""

from spack.package import depends_on, version
from spack_repo.builtin.build_systems.cmake import CMakePackage


class NiftiClib(CMakePackage):
    """C libraries that read and write NIfTI-1 and NIfTI-2."""

    git = "https://github.com/NIFTI-Imaging/nifti_clib.git"

    version("3.0.1", tag="v3.0.1", commit="96b9954fafcf3bd69a4ee2091b0d707ed2077697")

    depends_on("c", type="build")
    depends_on("zlib-api")

    def cmake_args(self) -> "list[str]":
        unwanted = ("NIFTI_BUILD_APPLICATIONS", "BUILD_TESTING", "USE_CIFTI_CODE")
        return [
            self.define("BUILD_SHARED_LIBS", True),
            self.define("NIFTI_INSTALL_NO_DOCS", True),
            *(self.define(option, False) for option in unwanted),
        ]
