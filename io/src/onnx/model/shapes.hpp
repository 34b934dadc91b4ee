// Arithmetic on shapes and axes, for numbers that come from a file and may be anything.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>
#include <voxfuse/shape.hpp>

#include "common/pieces.hpp"

namespace voxfuse::io::detail::onnx {

using Integers = std::vector<std::int64_t>;
using AxisList = std::vector<std::size_t>;

/// No shape has more elements, even with its extents of 0 taken as 1, so that sums of extents and
/// strides cannot overflow.
inline constexpr std::int64_t most_elements = std::int64_t{1} << 48;

/// Throws what is wrong with a node or a tensor. The catcher knows its name.
[[noreturn]] void refuse(const std::string& problem);

[[nodiscard]] std::string listed(const Integers& values);

/// These refuse a negative extent, too many axes and too many elements.
[[nodiscard]] Shape shape_from(const Integers& extents);
[[nodiscard]] std::int64_t product(std::int64_t left, std::int64_t right);
[[nodiscard]] Integers extents_of(const Shape& shape);
/// Of the axes from `first` up to but without `last`.
[[nodiscard]] std::int64_t elements_between(const Shape& shape, std::size_t first,
                                            std::size_t last);

/// A negative axis counts from the end. No axis may be named twice.
[[nodiscard]] std::size_t axis_from(std::int64_t axis, std::size_t rank);
[[nodiscard]] AxisList axes_from(const Integers& axes, std::size_t rank);
[[nodiscard]] AxisList axes_between(std::size_t first, std::size_t last);
[[nodiscard]] bool has_axis(const AxisList& axes, std::size_t axis);

/// As in NumPy.
[[nodiscard]] Shape broadcast(const Shape& left, const Shape& right);
[[nodiscard]] Shape with_extent(const Shape& shape, std::size_t axis, std::int64_t extent);
/// Axis `i` of the result is axis `order[i]`.
[[nodiscard]] Shape permuted(const Shape& shape, const AxisList& order);
/// With `middle` in place of the axes from `first` up to `last`.
[[nodiscard]] Shape spliced(const Shape& shape, std::size_t first, std::size_t last,
                            const Shape& middle);
[[nodiscard]] Shape without_axes(const Shape& shape, const AxisList& axes);

/// Row-major, and 0 for an extent of 1, which broadcasts.
[[nodiscard]] Shape strides_of(const Shape& shape);

}  // namespace voxfuse::io::detail::onnx
