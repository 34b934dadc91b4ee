// Multiplies a staged tile on the tensor cores.
#pragma once

#include <cstdint>

#include "cuda/epilogue/steps_in_place.hpp"
#include "cuda/wgmma/staging.hpp"

namespace voxfuse::detail::cuda {

/// Some steps, as one thread reads them.
struct StepRange {
  const Fragment* fragments;
  const std::uint32_t* words;  ///< in scratch
  int steps;
};

/// A chain of products of one kind: the leading ones, or both corrections. Weights go from memory
/// to one set of registers while the tensor cores read another.
template <int Shape, bool Corrects>
class ProductChain {
 public:
  static constexpr WgmmaShape shape = wgmma_shapes[Shape];
  using Sums = WarpgroupSums<shape.columns>;
  static constexpr int step_fragments = WgmmaTables::step_fragments(wgmma_shapes[Shape].rounds);

  /// Starts to load the first weights.
  __device__ __forceinline__ explicit ProductChain(const StepRange& range) : range_(range) {
    load(first_);
    load_terms();
  }

  /// There must be a step. `tile` is the address of the hi halves, and `to_lo` the way to the
  /// others, both in items.
  template <bool Accumulates>
  __device__ __forceinline__ void multiply(Sums& sums, std::uint32_t tile, std::uint32_t to_lo) {
    if (Accumulates) pin(sums);
    Set second;
    run<Accumulates>(sums, first_, second, tile, to_lo);
#pragma unroll 1
    while (range_.steps > 0) {
      run<true>(sums, second, first_, tile, to_lo);
      if (range_.steps <= 0) break;
      run<true>(sums, first_, second, tile, to_lo);
    }
    wait_for_products<0>();
    pin(sums);
  }

 private:
  static constexpr int products = Corrects ? 2 : 1;
  static constexpr int set_steps = shape.prefetched / products;
  using Set = Fragment[shape.prefetched];  ///< for corrections, a step's lo and then its hi

  /// The table goes on past its last step.
  __device__ __forceinline__ void load(Set& set) const {
#pragma unroll
    for (int step = 0; step < set_steps; ++step) {
      const Fragment* const hi = range_.fragments + step * step_fragments;
      if (Corrects) set[2 * step] = load_fragment_early(hi + gpu_team_size);
      set[products * step + products - 1] = load_fragment_early(hi);
    }
  }

  __device__ __forceinline__ void load_terms() {
#pragma unroll
    for (int step = 0; step < set_steps; ++step) terms_[step] = range_.words[step];
  }

  template <bool Accumulates>
  __device__ __forceinline__ void run(Sums& sums, const Set& now, Set& next, std::uint32_t tile,
                                      std::uint32_t to_lo) {
    const int steps = range_.steps;
    begin_products();
    wgmma<Accumulates>(sums, now[0], tile + terms_[0]);
    commit_products();
    wait_for_products<1>();  // which frees the other set
    range_ = {range_.fragments + set_steps * step_fragments, range_.words + set_steps,
              steps - set_steps};
    if (range_.steps > 0) load(next);
    const auto product = [&](int i) {
      wgmma<true>(sums, now[i], tile + terms_[i / products] + i % products * to_lo);
    };
    if (steps >= set_steps) {
      begin_products();
#pragma unroll
      for (int i = 1; i < shape.prefetched; ++i) product(i);
      commit_products();
      return load_terms();
    }
#pragma unroll
    for (int i = 1; i < shape.prefetched - products; ++i) {
      if (i / products >= steps) break;
      begin_products();
      product(i);
      commit_products();
    }
  }

  StepRange range_;
  Set first_;
  std::uint32_t terms_[set_steps];
};

/// All three products of a long sum, a few steps at a time. Each weight is loaded once, as soon as
/// its register is free: the first cache has no time for more beside the tensor cores' reads.
template <int Shape>
class ShortChains {
 public:
  static constexpr WgmmaShape shape = wgmma_shapes[Shape];
  using Sums = WarpgroupSums<shape.columns>;

  ShortChains() = default;
  /// Starts to load the first weights. The first `long_chains` have `chain` steps, the rest one
  /// less.
  __device__ __forceinline__ ShortChains(const StepRange& range, int chain, int long_chains)
      : range_(range), chain_(chain), long_chains_(long_chains) {
    load(lo_, gpu_team_size);
    load(hi_, 0);
    load_terms();
  }

  /// Adds the products to the totals, with a factor for each row.
  __device__ __forceinline__ void add_to(Sums& totals, std::uint32_t tile, std::uint32_t to_lo,
                                         float2 factors) {
    range_.fragments += zero_after(lo_);
#pragma unroll 1
    while (range_.steps > 0) {
      const int steps = chain_;
      range_ = {range_.fragments + steps * step_fragments, range_.words + steps,
                range_.steps - steps};
      if (--long_chains_ == 0) --chain_;
      Sums sums;
      multiply<false>(sums, lo_, tile, steps);
      multiply<true>(sums, hi_, tile + to_lo, steps);
      wait(sums);
      if (range_.steps > 0) load(lo_, gpu_team_size);
      update_in_place(sums, [](float x, int) { return x * lo_factor; });
      pin(sums);
      multiply<true>(sums, hi_, tile, steps);
      load_terms();
      wait(sums);
      range_.fragments += zero_after(lo_);
      if (range_.steps > 0) load(hi_, 0);
#pragma unroll
      for (int i = 0; i < shape.columns / 2; ++i) {
        totals[i % 2][i / 2] += sums[i % 2][i / 2] * (i % 2 == 0 ? factors.x : factors.y);
      }
    }
  }

 private:
  static constexpr int most_steps = WgmmaTiling::max_chain_steps;
  static constexpr int step_fragments = WgmmaTables::step_fragments(wgmma_shapes[Shape].rounds);
  using Set = Fragment[most_steps];

  /// Calls `body(step, follows a branch, precedes a branch)`. Long chains, which most are, skip
  /// most branches.
  template <class Body>
  __device__ __forceinline__ static void for_each_step(int steps, const Body& body) {
    constexpr int usual = most_steps - 1;
    if (steps >= usual) {
#pragma unroll
      for (int step = 0; step < usual; ++step) body(step, step == 0, step == usual - 1);
      if (steps > usual) body(usual, true, true);
    } else {
#pragma unroll
      for (int step = 0; step < usual - 1; ++step) {
        if (step > 0 && step >= steps) break;
        body(step, true, true);
      }
    }
  }

  __device__ __forceinline__ void load(Set& set, int offset) const {
#pragma unroll
    for (int step = 0; step < most_steps; ++step) {
      if (step < chain_)
        set[step] = load_fragment_early(range_.fragments + offset + step * step_fragments);
    }
  }

  __device__ __forceinline__ void load_terms() {
#pragma unroll
    for (int step = 0; step < most_steps; ++step) terms_[step] = range_.words[step];
  }

  /// A zero that is known only once `set` has arrived. The assembler counts all loads of weights
  /// together, so without it the products of one set would wait for the loads of the next.
  [[nodiscard]] __device__ __forceinline__ int zero_after(const Set& set) const {
    auto zero =
        static_cast<std::uint32_t>(reinterpret_cast<std::uintptr_t>(range_.fragments) >> 63U);
#pragma unroll
    for (const Fragment& fragment : set) zero &= fragment.pairs[0];
    return static_cast<int>(zero);
  }

  template <bool Accumulates>
  __device__ __forceinline__ void multiply(Sums& sums, const Set& set, std::uint32_t tile,
                                           int steps) const {
    for_each_step(steps, [&](int step, bool follows_branch, bool precedes_branch) {
      if (follows_branch) begin_products();
      if (step == 0) {
        wgmma<Accumulates>(sums, set[step], tile + terms_[step]);
      } else {
        wgmma<true>(sums, set[step], tile + terms_[step]);
      }
      if (precedes_branch) commit_products();
    });
  }

  __device__ __forceinline__ static void wait(Sums& sums) {
    wait_for_products<0>();
    pin(sums);
  }

  StepRange range_;
  int chain_;
  int long_chains_;
  Set lo_ = {};
  Set hi_ = {};
  std::uint32_t terms_[most_steps];
};

}  // namespace voxfuse::detail::cuda
