// Fills the ring with a team's boxes. Floats become two halves, with a scale that is guessed from
// the box before and checked afterwards. A box that no scale serves comes three times instead, each
// time with other pieces of bfloat16.
#pragma once

#include "cuda/pipelined_correlation/stager.hpp"
#include "cuda/ptx/wgmma.hpp"

namespace voxfuse::detail::cuda::pipelined_correlation {

class Producer {
 public:
  __device__ __forceinline__ Producer(const Arguments& work, Header& header)
      : work_(work), tiling_(work.tiling), header_(header) {}

  __device__ __forceinline__ void run() {
    Scales scales{{2, 2}};
    Pieces pieces = Pieces::halves;
    bool was_wide = false;  // one such box is mostly chance, and two are not
#pragma unroll 1
    for (int box = header_.first_box; box < tiling_.box_count;) {
      const Found found = fill(box, pieces, scales);
      const auto when = [](bool condition, int flag) { return condition ? flag : 0; };
      Stage stage{origin_of(box), {1, 1}, Stage::leads};
      bool ends_box = true;
      if (!tiling_.splits) {
        stage.flags |=
            when(work_.sources[1].loader.tensor.storage == Storage::bfloat16, Stage::in_bfloat16);
      } else if (found.is_nothing()) {
        stage.flags = 0;
      } else if (pieces == Pieces::halves) {
        const bool holds = scales.serve(found);
        stage.factors[0] = scales.leading();
        stage.factors[1] = scales.leading() * lo_factor;
        stage.flags |= when(!tiling_.may_round, Stage::corrects);
        scales.centre(found);
        if (!scales.serve(found)) pieces = Pieces::first_and_second;
        if (!holds) continue;
        was_wide = false;
      } else {
        stage.flags = Stage::in_bfloat16 | when(pieces != Pieces::first_and_third, Stage::leads) |
                      when(pieces != Pieces::second_alone, Stage::corrects);
        // The third piece also holds NaN and infinity.
        ends_box = pieces == Pieces::second_alone || (tiling_.may_round && found.is_finite());
        scales.centre(found);
        const Pieces first =
            was_wide && !scales.serve(found) ? Pieces::first_and_second : Pieces::halves;
        pieces = ends_box ? first : static_cast<Pieces>(static_cast<int>(pieces) + 1);
        was_wide = was_wide || ends_box;
      }
      if (ends_box) box = next_box(box);
      stage.flags |=
          when(box == tiling_.box_count, Stage::is_last) |
          when(tiling_.lacks_planes(stage.origin.d) && !(tiling_.splits && found.is_finite()),
               Stage::by_plane);
      publish(stage);
    }
  }

 private:
  struct Found {
    TileExponents factors[2];

    [[nodiscard]] __device__ __forceinline__ bool is_finite() const {
      return greater(factors[0].top, factors[1].top) < 128;
    }
    [[nodiscard]] __device__ __forceinline__ bool is_nothing() const {
      return (factors[0].all_zero || factors[1].all_zero) && is_finite();
    }
  };

  /// The exponent of each factor that becomes `top_exponent`.
  struct Scales {
    int tops[2];

    [[nodiscard]] __device__ __forceinline__ bool serve(const Found& found) const {
      const auto serves = [&](int top, const TileExponents& own) {
        return own.top <= top && top - own.bottom <= exponent_span;
      };
      // `leading` and its 2^-11 must be normal floats.
      return serves(tops[0], found.factors[0]) && serves(tops[1], found.factors[1]) &&
             abs(tops[0] + tops[1] - 2 * top_exponent) <= 126 - lo_shift;
    }

    /// Leaves room on both sides for the next box, and more of it below.
    __device__ __forceinline__ void centre(const Found& found) {
      constexpr int farthest = 90;  // so that the scale is a float, and no subnormal is served
#pragma unroll
      for (int i = 0; i < 2; ++i) {
        const TileExponents& own = found.factors[i];
        const int room = greater(exponent_span - (own.top - own.bottom), 0);
        if (!own.all_zero) tops[i] = lesser(greater(own.top + (room + 2) / 4, -farthest), farthest);
      }
    }

    [[nodiscard]] __device__ __forceinline__ float leading() const {
      return power_of_two(tops[0] + tops[1] - 2 * top_exponent);
    }
  };

  /// Teams that run together have neighbouring boxes, and so share their halos in the cache.
  [[nodiscard]] __device__ __forceinline__ int next_box(int box) const {
    return box + lesser(tiling_.parts, tiling_.box_count - box);
  }

  [[nodiscard]] __device__ __forceinline__ Index3 origin_of(int box) const {
    return tiling_.origin_of(tiling_.sample_boxes(box).remainder);
  }

  __device__ __forceinline__ Found fill(int box, Pieces pieces, const Scales& scales) {
    const Index3 origin = origin_of(box);
    const Stager inputs(work_, 1, header_);
    const bool repeats = inputs.repeats_values(origin);
    if (repeats || is_located_) {
      meet_at<group_threads>(among_producers);
      inputs.locate(own_rank() % group_threads, group_threads, repeats ? &origin : nullptr);
      meet_at<group_threads>(among_producers);
      is_located_ = repeats;
    }
    wait_for_phase(header_.empty[turn_.slot], turn_.parity ^ 1);
    auto& magnitudes = header_.magnitudes[fills_++ % 2];
    const auto stage = [&](int factor) {
      const Stager stager(work_, factor, header_);
      const Magnitudes own =
          stager.run(box, lesser(next_box(box), tiling_.box_count - 1), factor == 1 && is_located_,
                     header_.slot(tiling_, turn_.slot), pieces,
                     power_of_two(top_exponent - scales.tops[factor]));
      __syncwarp();
      if (tiling_.splits) magnitudes[factor][own_rank() / warp_size % 4] = warp_magnitudes(own);
    };
    stage(0);
    stage(1);
    if (!tiling_.splits) return {};
    meet_at<group_threads>(among_producers);
    return {warp_exponents(magnitudes[0][lane() % 4]), warp_exponents(magnitudes[1][lane() % 4])};
  }

  __device__ __forceinline__ void publish(const Stage& stage) {
    if (own_rank() % group_threads == 0) header_.stages[turn_.slot] = stage;
    publish_to_tensor_cores();
    __syncwarp();
    arrive(header_.full[turn_.slot]);
    turn_.advance(tiling_.slots);
  }

  const Arguments& work_;
  const Tiling& tiling_;
  Header& header_;
  Turn turn_;
  unsigned fills_ = 0;
  bool is_located_ = false;  ///< the inputs' table is for one box
};

}  // namespace voxfuse::detail::cuda::pipelined_correlation
