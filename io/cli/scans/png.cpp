#include <png.h>

#include "common/pending_file.hpp"
#include "scans/preview.hpp"

namespace voxfuse::cli {

void check_has_png(const Path& /*file*/) {}

void write_png(const Path& file, const Picture& picture) {
  png_image image{};
  image.version = PNG_IMAGE_VERSION;
  image.width = static_cast<png_uint_32>(picture.width);
  image.height = static_cast<png_uint_32>(picture.height);
  image.format = PNG_FORMAT_RGB;
  PendingFile pending(file);
  if (png_image_write_to_file(&image, pending.path().c_str(), 0, picture.rgb.data(), 0, nullptr) ==
      0)
    throw Error(file.string(), "cannot be written: " + std::string(image.message));
  pending.commit();
}

}  // namespace voxfuse::cli
