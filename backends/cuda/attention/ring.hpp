// The tiles of one team of attention go round a ring in scratch, and are copied ahead of their use.
// For each block of keys come the tiles of their features, and then those of their values' columns.
#pragma once

#include "cuda/attention/products.hpp"
#include "kernel/attention.hpp"

namespace voxfuse::detail::cuda {

struct RingArguments : AttentionArguments {
  /// Whether rows can be copied as they are, 16 bytes at a time.
  bool copies_queries;
  bool copies_keys;
  bool copies_values;
};

template <class Products, class Team>
class TileRing {
  using Element = typename Products::Element;
  static constexpr int staged = Products::staged;
  static constexpr int slots = Products::slots;

 public:
  using Tile = Element[attention_block * Products::pitch];
  struct Scratch {
    Tile queries[slots];  ///< which stay if they all fit
    Tile others[slots];
  };

  __device__ __forceinline__ TileRing(const Team& team, const RingArguments& work,
                                      const AttentionShare& share, int first_key, int end,
                                      int columns)
      : team_(team),
        work_(work),
        share_(share),
        scratch_(*static_cast<Scratch*>(team.team_shmem().get_shmem(0))),
        first_key_(first_key),
        end_(end),
        columns_(columns),
        key_(first_key) {
    __builtin_assume(__isShared(&scratch_));
#pragma unroll 1
    for (slot_ = 0; slot_ < slots - 1; ++slot_) fetch(slot_);
  }

  /// Waits for the next tile of keys or values, and lets go of the last.
  __device__ __forceinline__ const Element* next() {
    wait_for_copies<slots - 2>();
    __syncthreads();
    fetch(slot_);
    slot_ = (slot_ + 1) % slots;
    return scratch_.others[slot_];
  }

  /// Those that go with the current keys, which start at this feature.
  [[nodiscard]] __device__ __forceinline__ const Element* queries(int feature) const {
    return scratch_.queries[keeps_queries() ? feature / staged : slot_];
  }

 private:
  [[nodiscard]] __device__ __forceinline__ bool keeps_queries() const {
    return work_.features <= slots * staged;
  }

  __device__ __forceinline__ void fetch(int slot) {
    if (key_ < end_) {
      const int keys_end = round_up(work_.features, staged);
      const bool of_keys = place_ < keys_end;
      if (of_keys && (key_ == first_key_ || !keeps_queries())) {
        stage(work_.queries, work_.copies_queries,
              {share_.matrix, share_.first_query, place_, work_.query_count, work_.features},
              scratch_.queries[keeps_queries() ? place_ / staged : slot]);
      }
      stage(of_keys ? work_.keys : work_.values, of_keys ? work_.copies_keys : work_.copies_values,
            {share_.matrix, key_, of_keys ? place_ : share_.first_column + place_ - keys_end,
             work_.key_count, of_keys ? work_.features : work_.columns},
            scratch_.others[slot]);
      place_ += staged;
      if (place_ >= keys_end + columns_) {
        place_ = 0;
        key_ += attention_block;
      }
    }
    commit_copies();
  }

  __device__ __forceinline__ void stage(const TensorRef& tensor, bool copies,
                                        const MatrixPart& part, Element* tile) const {
    if constexpr (std::is_same_v<Element, float>) {
      if (!copies)
        return stage_matrix<M, attention_block, staged, Products::pitch>(team_, tensor, part, tile,
                                                                         [](float x) { return x; });
    }
    constexpr int count = Packet<Element>::count;
    constexpr int rows = gpu_team_size * count / staged;  // at a time
    const int row = team_.team_rank() / (staged / count);
    const int column = team_.team_rank() % (staged / count) * count;
    const int left =
        part.first_column + column < part.columns ? part.rows - part.first_row - row : 0;
    const Element* from =
        matrix_of<const Element>(tensor, part.matrix) +
        (stride_times(part.first_row + row, tensor.h) + part.first_column + column);
#pragma unroll
    for (int done = 0; done < attention_block; done += rows) {
      copy_or_clear(shared_address(tile + ((row + done) * Products::pitch + column)), from,
                    done < left);
      M::advance(from, rows * tensor.h);
    }
  }

  const Team& team_;
  const RingArguments& work_;
  const AttentionShare& share_;
  Scratch& scratch_;
  int first_key_;
  int end_;
  int columns_;  ///< of values
  int slot_ = 0;
  int key_;  ///< of the next tile to fetch
  int place_ = 0;
};

}  // namespace voxfuse::detail::cuda
