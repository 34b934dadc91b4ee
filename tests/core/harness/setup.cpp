#include "core/harness/setup.hpp"

#include <algorithm>
#include <array>
#include <numeric>
#include <sstream>

namespace voxfuse::test {
namespace {

constexpr std::int64_t margin = 64;  // keeps the alignment of the buffer

/// The axes from the fastest to the slowest.
std::vector<std::size_t> axis_order(std::size_t rank, Layout layout) {
  std::vector<std::size_t> order(rank);
  for (std::size_t place = 0; place < rank; ++place) {
    const bool rotated = layout == Layout::channels_last && rank >= 4 && place < 4;
    const std::size_t from_end = rotated ? (place + 3) % 4 : place;
    order[place] = layout == Layout::left ? place : rank - 1 - from_end;
  }
  return order;
}

const char* name_of(Layout layout) {
  constexpr std::array names{"right", "left", "channels_last", "ghost_cells", "every_other"};
  return names.at(static_cast<std::size_t>(layout));
}

}  // namespace

std::size_t Placement::address(const Extents& index) const {
  return offset + static_cast<std::size_t>(std::inner_product(index.begin(), index.end(),
                                                              strides.begin(), std::int64_t{0}));
}

Placement place(const Extents& shape, Layout layout) {
  const std::int64_t ghosts = layout == Layout::ghost_cells ? 1 : 0;
  Extents strides(shape.size());
  std::int64_t offset = margin;
  std::int64_t stride = layout == Layout::every_other ? 2 : 1;
  for (const std::size_t axis : axis_order(shape.size(), layout)) {
    strides[axis] = stride;
    offset += ghosts * stride;
    stride *= std::max<std::int64_t>(shape[axis], 1) + 2 * ghosts;
  }
  return {strides, static_cast<std::size_t>(offset), static_cast<std::size_t>(stride + 2 * margin)};
}

std::string to_text(const Target& target) {
  return (target.engine.empty() ? "the planner's engine" : target.engine) +
         (target.on_host ? " on the host space" : " on the default space");
}

std::string to_text(const Setup& setup) {
  constexpr std::array reuses{"cheapest", "store", "recompute"};
  std::ostringstream text;
  text << "input " << name_of(setup.input) << ", output " << name_of(setup.output) << ", operands "
       << name_of(setup.operands) << ", intermediate "
       << reuses.at(static_cast<std::size_t>(setup.intermediate));
  if (setup.math != Math::fp32) text << ", math with bound " << error_bound(setup.math);
  if (setup.constants_on_host) text << ", constants on the host";
  if (setup.constant_precision) text << ", constants in " << to_text(*setup.constant_precision);
  if (setup.output_planned) text << ", output planned";
  if (setup.workspace_limit != Setup{}.workspace_limit) text << ", limit " << setup.workspace_limit;
  if (setup.lent_bytes) text << ", lent " << *setup.lent_bytes;
  if (setup.measures) text << ", measured";
  return text.str();
}

}  // namespace voxfuse::test
