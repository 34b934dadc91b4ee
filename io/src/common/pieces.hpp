// The geometry of boxes in row-major tensors.
#pragma once

#include <cstdint>
#include <string>
#include <voxfuse/detail/boxes.hpp>

namespace voxfuse::io::detail {

using voxfuse::detail::all_of;
using voxfuse::detail::BoxChunks;
using voxfuse::detail::BoxRun;
using voxfuse::detail::filled_shape;
using voxfuse::detail::for_each_run;
using voxfuse::detail::strided_offset;

/// Values pass through a conversion in pieces of at most 8 MB.
inline constexpr std::int64_t piece_elements = std::int64_t{1} << 20;

/// Throws unless the box lies within the shape. `what` names the tensor in the message.
void check_box(const std::string& what, const Box& box, const Shape& shape);

/// Whether the two differ only in axes of one element.
[[nodiscard]] bool differ_in_unit_axes(const Shape& one, const Shape& other);
/// The same elements, where `from` and `to` differ only in axes of one element.
[[nodiscard]] Box with_axes_of(const Shape& to, const Box& box, const Shape& from);

/// With leading extents of 1.
[[nodiscard]] Shape with_rank(const Shape& shape, std::size_t rank);
[[nodiscard]] Shape with_axis_moved(Shape shape, std::size_t from, std::size_t to);

}  // namespace voxfuse::io::detail
