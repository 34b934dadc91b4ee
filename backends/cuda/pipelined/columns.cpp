#include "cuda/pipelined/columns.hpp"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

namespace voxfuse::detail::cuda::pipelined {
namespace {

struct LiveTerm {
  StrandSet live = 0;
  Term term{};
};

/// By the staged plane, and then by the offset.
using TermMap = std::map<std::array<int, 4>, LiveTerm>;

TermMap terms_of(const Geometry& geometry, const std::vector<Phase>& phases,
                 const std::vector<int>& strand_phases, const Columns& columns, bool in_box) {
  const int step = geometry.input_step().d;
  const Index3 kernel = geometry.kernel();
  TermMap terms;
  for (const int number : std::set(strand_phases.begin(), strand_phases.end())) {
    const Phase& phase = phases[number];
    for (const auto& [index, offset] : phase) {
      // A step stages the planes that its own output plane needs last.
      const int bank = columns.banks > 1 ? (phase.back().offset.d - offset.d) / step : 0;
      const int plane = in_box ? 0 : offset.d + bank * step;
      LiveTerm& entry = terms[{plane, in_box ? offset.d : 0, offset.h, offset.w}];
      entry.term.offset = offset;
      for (std::size_t strand = 0; strand < strand_phases.size(); ++strand) {
        if (strand_phases[strand] != number) continue;
        const std::size_t place = bank * strand_phases.size() + strand;
        entry.live |= StrandSet{1} << place;
        entry.term.kernel_index[place] =
            static_cast<std::int16_t>((index.d * kernel.h + index.h) * kernel.w + index.w);
      }
    }
  }
  return terms;
}

Pattern pattern_of(std::vector<int> strand_phases, const TermMap& terms) {
  Pattern pattern{.phases = std::move(strand_phases)};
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
  const int block_strands = choice.block_units * unit_strands;
  Columns columns{choice.banks, choice.block_units};
  const Index3 counts = geometry.phase_counts();
  const int together = choice.alternates ? counts.w : 1;
  const int phase_strands = divide_up(geometry.out_channels, strand_channels);
  const int plane_strands = counts.h * counts.w * phase_strands;
  for (int plane = 0; plane < counts.d; ++plane) {
    for (int first = 0; first < plane_strands; first += block_strands) {
      Block block{};
      std::vector<int> strand_phases;
      for (int strand = first; strand < first + block_strands; ++strand) {
        // Those past the last take its phases, so that a short block needs no pattern of its own.
        const int own = std::min(strand / together, plane_strands / together - 1);
        const int phase = own / phase_strands * together + strand % together;
        strand_phases.push_back(plane * counts.h * counts.w + phase);
        if (strand < plane_strands)
          block.first_channels.push_back(own % phase_strands * strand_channels);
      }
      if (columns.patterns.empty() || columns.patterns.back().phases != strand_phases) {
        const TermMap terms = terms_of(geometry, phases, strand_phases, columns, choice.in_box);
        columns.patterns.push_back(pattern_of(std::move(strand_phases), terms));
      }
      ++columns.patterns.back().blocks;
      block.pattern = static_cast<int>(columns.patterns.size()) - 1;
      columns.blocks.push_back(std::move(block));
    }
  }
  return columns;
}

}  // namespace voxfuse::detail::cuda::pipelined
