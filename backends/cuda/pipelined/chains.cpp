#include "cuda/pipelined/chains.hpp"

#include <algorithm>

namespace voxfuse::detail::cuda::pipelined {

int step_count(const std::vector<TermGroup>& groups, int lines) {
  int steps = 0;
  for (const TermGroup& group : groups)
    steps += divide_up(lines * static_cast<int>(group.terms.size()), 2);
  return steps;
}

ChainPlan::ChainPlan(const Tiling& tiling, int in_channels) : stage_lines_(tiling.stage_lines) {
  const int lines = divide_up(in_channels, line_channels);
  for (const Pattern& pattern : tiling.columns->patterns) {
    auto& planes = chains_.emplace_back();
    for (const std::vector<TermGroup>& groups : pattern.planes) {
      planes.push_back({cut(tiling, groups, lines < stage_lines_ ? 0 : stage_lines_),
                        cut(tiling, groups, lines % stage_lines_)});
    }
  }
}

const std::vector<Chain>& ChainPlan::of(int pattern, int plane, int channels) const {
  return chains_[pattern][plane][divide_up(channels, line_channels) < stage_lines_ ? 1 : 0];
}

std::vector<Chain> ChainPlan::cut(const Tiling& tiling, const std::vector<TermGroup>& groups,
                                  int lines) {
  const auto start_of = [&](const HalfStep& half) {
    return static_cast<std::uint32_t>(half.line * tiling.scratch.line_bytes / line_entry_bytes +
                                      tiling.tile.shift_of(half.term->offset));
  };
  std::vector<ProductStep> steps;
  for (const TermGroup& group : groups) {
    std::vector<HalfStep> halves;
    for (int line = 0; line < lines; ++line) {
      for (const Term& term : group.terms) halves.push_back({line, &term});
    }
    // A descriptor reaches its second half forwards only.
    std::ranges::sort(halves, {}, start_of);
    if (halves.size() % 2 != 0) halves.push_back(halves.back());
    for (std::size_t half = 0; half < halves.size(); half += 2)
      steps.push_back({group.live, {halves[half], halves[half + 1]}});
  }
  std::vector<Chain> chains(divide_up(steps.size(), tiling.chain_steps));
  for (std::size_t index = 0, next = 0; index < chains.size(); ++index) {
    Chain& chain = chains[index];
    std::vector<std::uint32_t> words;
    for (; next < steps.size() * (index + 1) / chains.size(); ++next) {
      const auto& [first, second] = steps[next].halves;
      chain.live |= steps[next].live;
      chain.steps.push_back(steps[next]);
      words.push_back(start_of(first) | (start_of(second) - start_of(first)) << 16U);
    }
    chain.first_word = place(words);
  }
  return chains;
}

int ChainPlan::place(const std::vector<std::uint32_t>& words) {
  const auto found = std::ranges::search(words_, words);
  const auto first = static_cast<int>(found.begin() - words_.begin());
  if (found.empty()) words_.insert(words_.end(), words.begin(), words.end());
  return first;
}

}  // namespace voxfuse::detail::cuda::pipelined
