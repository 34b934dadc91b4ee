// In place of png.cpp.
#include "scans/preview.hpp"

namespace voxfuse::cli {

void check_has_png(const Path& file) {
  throw Error(
      file.string(),
      "cannot be drawn, as this voxfuse was built without libpng; install it (libpng-dev) and "
      "build again");
}

void write_png(const Path& file, const Picture& /*picture*/) { check_has_png(file); }

}  // namespace voxfuse::cli
