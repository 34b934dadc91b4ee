#pragma once

#include <filesystem>
#include <voxfuse/convolution.hpp>
#include <voxfuse/tail.hpp>

namespace voxfuse::io {

/// The layer of a case file, ready for `Plan(exec, head, convolution, tail, like(x))`.
/// Its tensors are in host memory.
struct Case {
  Tail head{};
  Convolution convolution{};
  Tail tail{};
};

/// Read "/input" and "/expected" with `read`, into the Views of your choice.
[[nodiscard]] Case read_case(const std::filesystem::path& file);

}  // namespace voxfuse::io
