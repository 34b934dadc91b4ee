#include "tensor/lifetimes.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <functional>
#include <tuple>
#include <voxfuse/error.hpp>

#include "common/text.hpp"
#include "tensor/extents.hpp"

namespace voxfuse::detail {
namespace {

/// One by one, each at the lowest offset that is free for as long as it lives.
std::size_t place_in_order(const std::vector<Lifetime>& buffers) {
  constexpr std::size_t most_bytes = std::size_t{1} << 60U;
  std::size_t bytes = 0;
  std::vector<Lifetime> placed;  // by rising offset
  for (const Lifetime& buffer : buffers) {
    std::size_t& offset = *buffer.offset = 0;
    for (const Lifetime& other : placed) {
      if (other.last < buffer.first || other.first > buffer.last) continue;
      if (offset + buffer.bytes <= *other.offset) break;
      offset = std::max(offset, round_up(*other.offset + other.bytes, buffer_alignment));
    }
    bytes = std::max(bytes, offset + buffer.bytes);
    if (bytes > most_bytes) {
      throw Error("workspace", text("needs over ", bytes, " bytes, more than can be addressed"));
    }
    const auto offset_of = [](const Lifetime& other) { return *other.offset; };
    placed.insert(std::ranges::upper_bound(placed, offset, {}, offset_of), buffer);
  }
  return bytes;
}

}  // namespace

std::size_t place_by_lifetime(std::vector<Lifetime> buffers) {
  std::erase_if(buffers, [](const Lifetime& buffer) { return buffer.bytes == 0; });
  std::vector<Lifetime> by_birth = buffers;
  std::ranges::stable_sort(by_birth, {}, &Lifetime::first);
  std::ranges::stable_sort(buffers, std::greater{}, &Lifetime::bytes);
  // No order is always the best. What lives for one step may have been sized for the gaps that the
  // others leave, and slabs of nearly one size fit better by their lifetimes.
  std::array orders{buffers, buffers, buffers, by_birth};
  std::ranges::stable_partition(orders[1], [](const Lifetime& it) { return it.first < it.last; });
  std::ranges::stable_sort(orders[2], std::greater{}, [](const Lifetime& it) {
    return std::tuple(it.first < it.last, std::bit_width(it.bytes), it.last - it.first);
  });
  return place_in_order(std::ranges::min(orders, {}, place_in_order));
}

}  // namespace voxfuse::detail
