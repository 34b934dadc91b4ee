#include "graph/kinds/resampling.hpp"

#include <algorithm>
#include <bit>
#include <numeric>
#include <voxfuse/error.hpp>

#include "common/text.hpp"
#include "tensor/lifting.hpp"

namespace voxfuse::detail {
namespace {

/// A crop of any of them, which is not cropped again.
struct Resampled {
  static const NodeKind node_kind;
  Resampling resampling;
};

const NodeKind Resampled::node_kind{.name = "resample",
                                    .lower = [](const Node& node, const Shape&) {
                                      return Lowered(node.get<Resampled>().resampling);
                                    }};

/// Returns the positions that these taps read, and makes the taps count from the first of them.
/// If all fill, it is one `nearby`, so that a block needs nothing from afar.
Range rebase_taps(std::span<ResampleTap> taps, std::int64_t nearby) {
  Range read{INT64_MAX, 0};
  for (const ResampleTap& tap : taps) {
    if (tap.first == ResampleTap::fills) continue;
    read = {std::min<std::int64_t>(read.begin, tap.first),
            std::max<std::int64_t>(read.end, tap.second + 1)};
  }
  if (read.end == 0) return {nearby, nearby + 1};
  for (ResampleTap& tap : taps) {
    if (tap.first == ResampleTap::fills) continue;
    tap.first -= static_cast<int>(read.begin);
    tap.second -= static_cast<int>(read.begin);
  }
  return read;
}

}  // namespace

ResampleTap tap_at(std::int64_t position) {
  return {static_cast<int>(position), static_cast<int>(position), {}};
}

std::vector<ResampleTap> all_taps(
    const Box& box, const std::function<ResampleTap(std::size_t, std::int64_t)>& tap_of) {
  const std::vector<int> axes = axes_of_rank(box.extents.size());
  std::vector<ResampleTap> taps;
  for (int axis = 0; axis < axis_count; ++axis) {
    const auto own = static_cast<std::size_t>(std::ranges::find(axes, axis) - axes.begin());
    for (std::int64_t position = 0; position < lifted(box.extents)[axis]; ++position) {
      taps.push_back(own == axes.size() ? tap_at(0) : tap_of(own, box.start[own] + position));
    }
  }
  return taps;
}

std::span<ResampleTap> taps_along(Resampling& resampling, const Box& box, std::size_t axis) {
  const Shape five = lifted(box.extents);
  const int name = axes_of_rank(box.extents.size())[axis];
  const std::int64_t first = std::accumulate(five.begin(), five.begin() + name, std::int64_t{0});
  return std::span(resampling.taps).subspan(first, box.extents[axis]);
}

void narrow_source(NodeCrop& crop, Resampling& resampling) {
  for (std::size_t axis = 0; axis < crop.box.extents.size(); ++axis) {
    const std::int64_t last = std::max<std::int64_t>(crop.needs[0].extents[axis] - 1, 0);
    const std::int64_t nearby = std::min(crop.box.start[axis], last);
    set_range(crop.needs[0], axis, rebase_taps(taps_along(resampling, crop.box, axis), nearby));
  }
}

std::vector<std::int64_t> set_work(NodeCrop& crop, Resampling resampling) {
  std::vector<std::int64_t> numbers;
  for (const ResampleTap& tap : resampling.taps) {
    numbers.insert(numbers.end(),
                   {tap.first, tap.second, std::bit_cast<std::int64_t>(tap.weight.as<double>())});
  }
  crop.work = Resampled{std::move(resampling)};
  return numbers;
}

Term resampled_back(Term gradient, const Node& node, const Shape& source) {
  auto resampling = std::get<Resampling>(node.kind().lower(node, source));
  const Box whole = all_of(node.shape);
  for (std::size_t axis = 0; axis < source.size(); ++axis) {
    Sums sums;
    for (const auto& [first, second, weight] : taps_along(resampling, whole, axis)) {
      std::vector<Addend>& sum = sums.emplace_back();
      if (first != second) {
        sum = {{first, 1 - weight.as<double>()}, {second, weight.as<double>()}};
      } else if (first != ResampleTap::fills) {
        sum = {{first}};
      }
    }
    gradient = weighted_sums(gradient, axis, transposed(sums, source[axis]));
  }
  return gradient;
}

void check_taps_fit(const Node& node, const Shape& /*source*/, ElementType /*type*/) {
  constexpr std::int64_t most_taps = 1 << 24;  // each is listed on the host
  if (std::ranges::max(node.shape) <= most_taps) return;
  throw Error("graph", text("resizes, gathers or pads to ", node.shape,
                            "; each extent must be at most ", most_taps));
}

}  // namespace voxfuse::detail
