// Cuts the products of a stage into *chains*: steps that the tensor cores sum from zero, with
// weights that travel together.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "cuda/pipelined/tiling.hpp"

namespace voxfuse::detail::cuda::pipelined {

/// They travel in the kernel's arguments, from where they reach uniform registers at no cost.
inline constexpr int most_step_words = 448;

struct HalfStep {
  int line;
  const Term* term;

  bool operator==(const HalfStep&) const = default;
};

struct ProductStep {
  StrandSet live;
  /// A half that is left over comes twice, with half its weights each time.
  std::array<HalfStep, 2> halves;
};

struct Chain {
  StrandSet live = 0;  ///< in any step
  int first_word = 0;
  std::vector<ProductStep> steps{};
};

int step_count(const std::vector<TermGroup>& groups, int lines);

class ChainPlan {
 public:
  /// It points into the tiling's columns.
  ChainPlan(const Tiling& tiling, int in_channels);

  /// For a stage of so many input channels.
  [[nodiscard]] const std::vector<Chain>& of(int pattern, int plane, int channels) const;
  /// The low word of each step's descriptor, from the start of a patch.
  [[nodiscard]] const std::vector<std::uint32_t>& words() const { return words_; }

 private:
  std::vector<Chain> cut(const Tiling& tiling, const std::vector<TermGroup>& groups, int lines);
  int place(const std::vector<std::uint32_t>& words);

  int stage_lines_;
  /// By pattern and plane: for a whole stage, and for the last, if that is shorter.
  std::vector<std::vector<std::array<std::vector<Chain>, 2>>> chains_;
  std::vector<std::uint32_t> words_;
};

}  // namespace voxfuse::detail::cuda::pipelined
