#pragma once

#include <filesystem>
#include <voxfuse/convolution.hpp>
#include <voxfuse/graph.hpp>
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

/// The layer as a graph from "input" to "output", as for `stream`. The input is row-major, and
/// gets the axes n and c if it lacks them.
[[nodiscard]] Graph graph_of(const Case& layer, const TensorSpec& input);

}  // namespace voxfuse::io
