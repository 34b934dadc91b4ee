#pragma once

#include <string>

#include "common/paths.hpp"
#include "common/text.hpp"
#include "hdf5/attributes.hpp"
#include "hdf5/dataset.hpp"
#include "hdf5/handle.hpp"

namespace voxfuse::io::detail {

/// An HDF5 file, open for reading. Dataset paths may leave out the leading slash.
class InputFile {
 public:
  explicit InputFile(const Path& file);

  [[nodiscard]] const std::string& name() const noexcept { return name_; }
  [[nodiscard]] Attributes attributes() const { return {root_.id(), name_}; }

  /// Whether there is a link of this name, even a broken one.
  [[nodiscard]] bool has(const std::string& path) const;
  /// Throws if there is no such dataset, with a list of those that there are.
  [[nodiscard]] Dataset dataset(const std::string& path) const;
  /// Every dataset but netCDF's dimensions, and every soft or external link, which may lead to one.
  [[nodiscard]] Names dataset_paths() const;
  /// This file, and the sources of each of its datasets that can be opened.
  [[nodiscard]] Paths sources() const;

 private:
  [[nodiscard]] std::string why_not_opened(const std::string& path) const;
  [[nodiscard]] std::string listing() const;

  std::string name_;
  Handle root_;
};

[[nodiscard]] std::string with_leading_slash(const std::string& path);

}  // namespace voxfuse::io::detail
