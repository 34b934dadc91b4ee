// Weights in files beside the model.
#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "common/paths.hpp"

namespace voxfuse::io::detail::onnx {

class ExternalData {
 public:
  /// The path is empty for a model in memory, which can have none.
  explicit ExternalData(const Path& model);

  /// The `bytes` that a tensor's `external_data` entries point to. Refuses a file that is not in
  /// the model's folder or below it.
  [[nodiscard]] std::string read(const std::map<std::string, std::string>& entries,
                                 std::uint64_t bytes);

  [[nodiscard]] Paths files() const;

 private:
  [[nodiscard]] Path locate(const std::string& location) const;

  Path folder_;
  std::map<Path, std::uint64_t> bytes_read_;
};

/// Refuses what is not a regular file, or is shorter.
[[nodiscard]] std::string read_range(const Path& file, std::uint64_t offset, std::uint64_t bytes);

}  // namespace voxfuse::io::detail::onnx
