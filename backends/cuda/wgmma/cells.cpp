#include "cuda/wgmma/cells.hpp"

#include <algorithm>
#include <set>

namespace voxfuse::detail::cuda {

CellAxis::CellAxis(const AxisGeometry& axis, bool transposed, int fold)
    : input(axis.input),
      step(fold * (transposed ? axis.stride : 1)),
      input_step(fold * (transposed ? 1 : axis.stride)),
      cells(divide_up(axis.output, step)),
      places(std::min(step, axis.output)) {
  const auto for_each_tap = [&](const auto& body) {
    for (int place = 0; place < places; ++place) {
      for (int tap = 0; tap < axis.kernel; ++tap) {
        const int distance = tap * axis.dilation - axis.padding;
        if (!transposed) {
          body(place, tap, place * axis.stride + distance);
        } else if ((place - distance) % axis.stride == 0) {
          body(place, tap, (place - distance) / axis.stride);
        }
      }
    }
  };
  std::set<int> distinct;
  for_each_tap([&](int, int, int offset) { distinct.insert(offset); });
  if (distinct.empty()) distinct.insert(0);
  offsets.assign(distinct.begin(), distinct.end());

  taps_.assign(places * offsets.size(), no_tap);
  for_each_tap([&](int place, int tap, int offset) {
    taps_[place * offsets.size() + (std::ranges::lower_bound(offsets, offset) - offsets.begin())] =
        tap;
  });
  distinct.clear();
  for (std::size_t index = 0; index < offsets.size(); ++index) distinct.insert(residue(index));
  residues.assign(distinct.begin(), distinct.end());
}

int CellAxis::shared_zeros() const {
  const int before = -offsets.front() / input_step;
  const int after = cells + span() - divide_up(std::max(input - offsets.front(), 0), input_step);
  return std::max(0, std::min({before, after, span()}));
}

}  // namespace voxfuse::detail::cuda
