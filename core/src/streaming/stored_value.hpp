// What one rank keeps of a value between sweeps.
#pragma once

#include <cstddef>
#include <filesystem>
#include <optional>
#include <vector>

#include <voxfuse/detail/boxes.hpp>
#include "streaming/scratch_file.hpp"

namespace voxfuse::detail {

class StoredValue {
 public:
  /// `held` may pass the ends of an axis, where the value repeats, if it is shorter than the axis.
  /// Without a folder it is kept in memory.
  StoredValue(const Shape& shape, const Box& held, std::size_t element_bytes,
              const std::optional<std::filesystem::path>& folder);

  /// These boxes pass no end, and their values are row-major.
  void read(const Box& box, std::byte* values) const;
  void write(const Box& box, const std::byte* values);

 private:
  [[nodiscard]] Box within_held(Box box) const;

  Shape shape_;
  Box held_;
  std::size_t element_bytes_;
  std::optional<ScratchFile> file_;
  std::vector<std::byte> memory_;
};

}  // namespace voxfuse::detail
