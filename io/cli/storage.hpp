// How the command line lays a tensor out in memory.
#pragma once

#include <cstdint>
#include <string>
#include <voxfuse/tensor.hpp>

#include "cases/case_spec.hpp"

namespace voxfuse::cli {

using namespace io::detail;  // which the commands are written in

enum class Layout {
  row_major,
  channels_last,
  left,     ///< the first axis is the fastest
  ghosted,  ///< row-major, inside two ghost cells on each side of d, h and w
};

[[nodiscard]] std::string to_string(Layout layout);

/// Where a tensor's elements lie in its allocation.
struct Placement {
  Shape shape;
  Shape allocated;  ///< the shape with its ghost cells
  Shape strides;
  std::int64_t first = 0;

  bool operator==(const Placement&) const = default;
};

[[nodiscard]] Placement place_row_major(const Shape& shape);
/// `axes` has a letter of "ncdhw" for each extent.
[[nodiscard]] Placement place(const Shape& shape, const std::string& axes, Layout layout);

/// The letters of an input's axes. Of no use unless the plan takes that shape.
[[nodiscard]] std::string input_axes(const Shape& input);
/// Those that the tail's reductions leave.
[[nodiscard]] std::string output_axes(const CaseSpec& spec, const Shape& input);

}  // namespace voxfuse::cli
