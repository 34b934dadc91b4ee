#include "cuda/pipelined/columns.hpp"

#include <algorithm>
#include <map>
#include <utility>

namespace voxfuse::detail::cuda::pipelined {
namespace {

struct LiveTerm {
  unsigned live = 0;
  Term term{};
};

/// By the staged plane, and then by the offset.
using TermMap = std::map<std::array<int, 4>, LiveTerm>;

TermMap terms_of(const Geometry& geometry, const std::vector<Phase>& phases,
                 const std::vector<int>& unit_phases, const Columns& columns, bool in_box) {
  const int step = geometry.input_step().d;
  const Index3 kernel = geometry.kernel();
  TermMap terms;
  for (int unit = 0; unit < std::ssize(unit_phases); ++unit) {
    const Phase& phase = phases[unit_phases[unit]];
    for (const auto& [index, offset] : phase) {
      // A step stages the planes that its own output plane needs last.
      const int bank = columns.banks > 1 ? (phase.back().offset.d - offset.d) / step : 0;
      const int plane = in_box ? 0 : offset.d + bank * step;
      LiveTerm& entry = terms[{plane, in_box ? offset.d : 0, offset.h, offset.w}];
      const int place = bank * columns.block_units + unit;
      entry.live |= 1U << place;
      entry.term.offset = offset;
      entry.term.kernel_index[place] = (index.d * kernel.h + index.h) * kernel.w + index.w;
    }
  }
  return terms;
}

Pattern pattern_of(std::vector<int> unit_phases, const TermMap& terms) {
  Pattern pattern{.phases = std::move(unit_phases)};
  int last_plane = 0;
  for (const auto& [key, entry] : terms) {
    if (pattern.planes.empty()) pattern.first_plane = key[0];
    if (pattern.planes.size() == 1) pattern.plane_step = key[0] - last_plane;
    if (pattern.planes.empty() || key[0] != last_plane) pattern.planes.emplace_back();
    last_plane = key[0];
    std::vector<TermGroup>& groups = pattern.planes.back();
    auto group = std::ranges::find(groups, entry.live, &TermGroup::live);
    if (group == groups.end()) group = groups.insert(group, {entry.live, {}});
    group->terms.push_back(entry.term);
  }
  for (auto& groups : pattern.planes) std::ranges::sort(groups, {}, &TermGroup::live);
  return pattern;
}

}  // namespace

Reach reach_of(const std::vector<Phase>& phases) {
  Reach reach{};
  bool is_first = true;
  for (const Phase& phase : phases) {
    if (phase.empty()) continue;
    for (const auto axis : {&Index3::d, &Index3::h, &Index3::w}) {
      const int first = phase.front().offset.*axis;
      const int last = phase.back().offset.*axis;
      reach.first.*axis = is_first ? first : std::min(reach.first.*axis, first);
      reach.last.*axis = is_first ? last : std::max(reach.last.*axis, last);
    }
    is_first = false;
  }
  return reach;
}

int banks_to_march(const Geometry& geometry) {
  const AxisGeometry& depth = geometry.axes[0];
  return depth.dilation == 1 ? divide_up(depth.kernel, depth.stride) : 1;
}

Columns make_columns(const Geometry& geometry, const std::vector<Phase>& phases,
                     const ColumnChoice& choice) {
  const int block_units = choice.block_units;
  const int together = choice.pairs ? 2 : 1;
  Columns columns{choice.banks, block_units};
  const Index3 counts = geometry.phase_counts();
  const int phase_units = divide_up(geometry.out_channels, unit_channels);
  const int plane_units = counts.h * counts.w * phase_units;
  for (int plane = 0; plane < counts.d; ++plane) {
    for (int first = 0; first < plane_units; first += block_units) {
      Block block{};
      std::vector<int> unit_phases;
      for (int unit = first; unit < first + block_units; ++unit) {
        // Units past the last take its phase, so that a short block needs no pattern of its own.
        const int own = std::min(unit, plane_units - 1);
        const int phase = own / together / phase_units * together + own % together;
        unit_phases.push_back(plane * counts.h * counts.w + phase);
        if (unit < plane_units)
          block.first_channels.push_back(own / together % phase_units * unit_channels);
      }
      if (columns.patterns.empty() || columns.patterns.back().phases != unit_phases) {
        const TermMap terms = terms_of(geometry, phases, unit_phases, columns, choice.in_box);
        columns.patterns.push_back(pattern_of(std::move(unit_phases), terms));
      }
      ++columns.patterns.back().blocks;
      block.pattern = static_cast<int>(columns.patterns.size()) - 1;
      columns.blocks.push_back(std::move(block));
    }
  }
  return columns;
}

}  // namespace voxfuse::detail::cuda::pipelined
