// NIfTI-1 and NIfTI-2 in one file, gzipped or not. Axes are reversed, as in (t, k, j, i).
#pragma once

#include <functional>
#include <span>
#include <utility>

#include "scans/frame.hpp"

namespace voxfuse::cli {

/// By its name's ending.
[[nodiscard]] inline bool is_nifti(const Path& file) {
  return suffix_of(suffix_of(file) == ".gz" ? file.stem() : file) == ".nii";
}

/// Throws, unless this build has the format's library.
void check_has_nifti(const Path& file);

/// Checks all of the file. A gzipped one is unpacked into a file without a name, in `scratch`.
[[nodiscard]] std::pair<Dataset, Frame> open_nifti(const Path& file, const Path& scratch);

/// Is given what takes the next bytes.
using ByteSource = std::function<void(const std::function<void(std::span<const std::byte>)>&)>;

/// The shape ends in (k, j, i). The file appears whole or not at all.
void write_nifti(const Path& file, const Shape& shape, StoredType type, const Frame& frame,
                 const ByteSource& values);

}  // namespace voxfuse::cli
