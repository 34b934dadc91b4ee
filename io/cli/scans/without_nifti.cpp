// In place of the NIfTI reader and writer.
#include "scans/nifti.hpp"

namespace voxfuse::cli {
namespace {

[[noreturn]] void refuse_nifti(const Path& file) {
  throw Error(file.string(),
              "is NIfTI, but this voxfuse was built without nifti_clib; install it (libnifti2-dev) "
              "and build again");
}

}  // namespace

void check_has_nifti(const Path& file) { refuse_nifti(file); }

std::pair<Dataset, Frame> open_nifti(const Path& file, const Path& /*scratch*/) {
  refuse_nifti(file);
}

void write_nifti(const Path& file, const Shape& /*shape*/, StoredType /*type*/,
                 const Frame& /*frame*/, const ByteSource& /*values*/) {
  refuse_nifti(file);
}

}  // namespace voxfuse::cli
