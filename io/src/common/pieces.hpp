// The geometry of boxes in row-major tensors.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>
#include <voxfuse/box.hpp>

namespace voxfuse::io::detail {

/// Values pass through a conversion in pieces of at most 8 MB.
inline constexpr std::int64_t piece_elements = std::int64_t{1} << 20;

[[nodiscard]] Shape filled_shape(std::size_t rank, std::int64_t value);
[[nodiscard]] Box whole_box(const Shape& shape);

/// Throws unless the box lies within the shape. `what` names the tensor in the message.
void check_box(const std::string& what, const Box& box, const Shape& shape);

/// Whether the two differ only in axes of one element.
[[nodiscard]] bool differ_in_unit_axes(const Shape& one, const Shape& other);
/// The same elements, where `from` and `to` differ only in axes of one element.
[[nodiscard]] Box with_axes_of(const Shape& to, const Box& box, const Shape& from);

/// Cuts a box at multiples of `grain`, into pieces of at most `most_grains` of them. With a grain
/// of single elements, each piece is a stretch of the box in row-major order.
[[nodiscard]] std::vector<Box> pieces_of(const Box& box, const Shape& grain,
                                         std::int64_t most_grains);

/// A stretch of elements that is contiguous in a box and in a part of it.
struct Run {
  std::int64_t in_whole;
  std::int64_t in_part;
  std::int64_t count;
};

/// In row-major order, each as long as it can be.
void for_each_run(const Box& whole, const Box& part, const std::function<void(const Run&)>& visit);

}  // namespace voxfuse::io::detail
