// Attention on tensor cores. A warp takes 16 queries, and its scores and sums stay in registers.
// Operands are TF32, which has float32's range; for its accuracy, each is split in two.
#include "cuda/machine.hpp"

#include "cuda/engines.hpp"
#include "cuda/ptx/instructions.hpp"
#include "cuda/split/tf32.hpp"
#include "kernel/attention.hpp"

namespace voxfuse::detail::cuda {
namespace {

/// A thread's part of a matrix that is the left factor of `Steps` products.
template <bool Splits, int Steps>
struct LeftFactor {
  Fragment hi[Steps];
  Fragment lo[Splits ? Steps : 1];

  __device__ __forceinline__ void set(int step, int entry, float x) {
    const float rounded = nearest_tf32(x);
    hi[step].pairs[entry] = __float_as_uint(rounded);
    if constexpr (Splits) lo[step].pairs[entry] = __float_as_uint(x - rounded);
  }

  /// `right(step, half)` gives the thread's two values of the other factor. Tensor cores truncate
  /// as they add, so each such sum starts from zero.
  template <class Right>
  __device__ __forceinline__ void multiply(float (&sums)[4], const Right& right) const {
    float leading[4] = {};
    float corrections[4] = {};
#pragma unroll
    for (int step = 0; step < Steps; ++step) {
      const float first = right(step, 0);
      const float second = right(step, 1);
      mma_tf32(leading, hi[step], __float_as_uint(first), __float_as_uint(second));
      if constexpr (Splits) {
        mma_tf32(corrections, lo[step], __float_as_uint(first), __float_as_uint(second));
        mma_tf32(corrections, hi[step], rest_of(first), rest_of(second));
      }
    }
#pragma unroll
    for (int i = 0; i < 4; ++i)  // an infinite operand spoils the corrections, and needs none
      sums[i] += Splits && is_finite(corrections[i]) ? leading[i] + corrections[i] : leading[i];
  }

  __device__ __forceinline__ static std::uint32_t rest_of(float x) {
    return __float_as_uint(x - __uint_as_float(__float_as_uint(x) & tf32_mask));
  }
};

/// A team makes `Width` columns of the result.
template <bool Splits, int Width>
struct AttentionOnTensorCores : AttentionArguments {
  static constexpr int block = 64;                              ///< of queries, and of keys
  static constexpr int staged = Width < block ? Width : block;  ///< features or columns
  static constexpr int pitch = staged + 4;                      ///< which avoids conflicts of banks
  static constexpr int steps = staged < 32 ? staged / 8 : 4;    ///< of one sum from zero

  struct Scratch {
    float queries[block * pitch];
    float others[block * pitch];  ///< keys, and then values
  };
  /// Entry i of a tile of 8 columns is in the row `row + i / 2 * 8`, and the column `2 * quad + i %
  /// 2`.
  template <int Columns>
  using Tiles = float[Columns / 8][4];
  struct Thread {
    int row;
    int group;  ///< the row within its warp
    int quad;
  };

  explicit AttentionOnTensorCores(const AttentionArguments& work)
      : AttentionArguments(work), tiling(work, block, work.has_values() ? Width : block) {}

  AttentionTiling tiling;

  template <class Team>
  __device__ __forceinline__ void operator()(const Team& team) const {
    Scratch& scratch = *team_scratch<Scratch>(team, sizeof(Scratch));
    const AttentionShare share = tiling.share_of(team.league_rank());
    const int rank = team.team_rank();
    const Thread thread{rank / warp_size * 16 + rank % warp_size / 4, rank % warp_size / 4,
                        rank % 4};
    Tiles<Width> sums = {};
    float largest[2] = {masked_score<float>(), masked_score<float>()};
    float totals[2] = {};
    const int first_key = has_values() ? 0 : share.first_column;
    const int end = has_values() ? keys_before(share.first_query + block) : first_key + 1;
#pragma unroll 1
    for (int key = first_key; key < end; key += block) {
      Tiles<block> scores = {};
      score(team, scratch, share, thread, key, key == first_key, scores);
      if (!has_values()) return store<block>(share, thread, scores);
      add_biases(share, thread, key, scores);
      weigh(scores, largest, totals, sums);
      add_values(team, scratch, share, thread, key, scores, sums);
    }
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      totals[half] += __shfl_xor_sync(~0U, totals[half], 1);
      totals[half] += __shfl_xor_sync(~0U, totals[half], 2);
      totals[half] = zero_if_masked && totals[half] == 0 ? 0 : 1 / totals[half];
    }
#pragma unroll
    for (int i = 0; i < Width / 2; ++i) sums[i / 4][i % 4] *= totals[i % 4 / 2];
    store<Width>(share, thread, sums);
  }

  template <class Team>
  __device__ __forceinline__ static void stage(const Team& team, const TensorRef& tensor,
                                               const MatrixPart& part, float* tile) {
    stage_matrix<M, block, staged, pitch>(team, tensor, part, tile,
                                          [](float x) { return Splits ? x : nearest_tf32(x); });
  }

  template <class Team>
  __device__ __forceinline__ void score(const Team& team, Scratch& scratch,
                                        const AttentionShare& share, const Thread& thread, int key,
                                        bool is_first, Tiles<block>& scores) const {
#pragma unroll 1
    for (int feature = 0; feature < features; feature += staged) {
      __syncthreads();
      if (is_first || features > staged)
        stage(team, queries, {share.matrix, share.first_query, feature, query_count, features},
              scratch.queries);
      stage(team, keys, {share.matrix, key, feature, key_count, features}, scratch.others);
      __syncthreads();
#pragma unroll 1
      for (int first = 0; first < lesser(staged, features - feature); first += 8 * steps) {
        const float* const q = scratch.queries + thread.row * pitch + first + thread.quad;
        const float* const k = scratch.others + thread.group * pitch + first + thread.quad;
        LeftFactor<Splits, steps> left;
#pragma unroll
        for (int i = 0; i < 4 * steps; ++i)
          left.set(i / 4, i % 4, q[i % 2 * 8 * pitch + i / 2 * 4]);
#pragma unroll
        for (int tile = 0; tile < block / 8; ++tile)
          left.multiply(scores[tile], [&](int step, int half) {
            return k[tile * 8 * pitch + step * 8 + half * 4];
          });
      }
    }
  }

  __device__ __forceinline__ void add_biases(const AttentionShare& share, const Thread& thread,
                                             int key, Tiles<block>& scores) const {
    const int query = share.first_query + thread.row;
    const auto key_of = [&](int i) { return key + i / 4 * 8 + 2 * thread.quad + i % 2; };
#pragma unroll
    for (int i = 0; i < block / 2; ++i) scores[i / 4][i % 4] *= scale.as<float>();
#pragma unroll 1
    for (int number = 0; number < bias_count; ++number) {
      const TensorRef& bias = number == 0 ? biases[0] : biases[1];
      with_storage<float>(bias.storage, [&](auto tag) {
        const auto* const first = matrix_of<const Stored<decltype(tag)>>(bias, share.matrix);
        const decltype(first) rows[2] = {
            first + stride_times(lesser(query, query_count - 1), bias.h),
            first + stride_times(lesser(query + 8, query_count - 1), bias.h)};
#pragma unroll
        for (int i = 0; i < block / 2; ++i) {
          const auto given =
              rows[i % 4 / 2][stride_times(lesser(key_of(i), key_count - 1), bias.w)];
          scores[i / 4][i % 4] = biased<float>(scores[i / 4][i % 4], widen<M>(given));
        }
      });
    }
    const int seen[2] = {keys_before(query + 1), keys_before(query + 9)};
#pragma unroll
    for (int i = 0; i < block / 2; ++i) {
      if (key_of(i) >= seen[i % 4 / 2]) scores[i / 4][i % 4] = masked_score<float>();
    }
  }

  /// Each thread keeps its own part of the totals.
  __device__ __forceinline__ static void weigh(Tiles<block>& scores, float (&largest)[2],
                                               float (&totals)[2], Tiles<Width>& sums) {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      float most = largest[half];
#pragma unroll
      for (int i = 0; i < block / 4; ++i) most = fmaxf(most, scores[i / 2][2 * half + i % 2]);
      most = fmaxf(most, __shfl_xor_sync(~0U, most, 1));
      most = fmaxf(most, __shfl_xor_sync(~0U, most, 2));
      const float pivot = pivot_for(most);
      const float shrinking = M::exp(largest[half] - pivot);
      largest[half] = most;
      float total = 0;
#pragma unroll
      for (int i = 0; i < block / 4; ++i) {
        float& own = scores[i / 2][2 * half + i % 2];
        total += own = M::exp(own - pivot);
      }
      totals[half] = totals[half] * shrinking + total;
#pragma unroll
      for (int i = 0; i < Width / 4; ++i) sums[i / 2][2 * half + i % 2] *= shrinking;
    }
  }

  /// The weights are a left factor as they lie, if the keys of a step come in the order 0, 2, 4, 6,
  /// 1, 3, 5, 7.
  template <class Team>
  __device__ __forceinline__ void add_values(const Team& team, Scratch& scratch,
                                             const AttentionShare& share, const Thread& thread,
                                             int key, const Tiles<block>& weights,
                                             Tiles<Width>& sums) const {
    constexpr int key_steps = 4;
#pragma unroll
    for (int column = 0; column < Width; column += staged) {
      if (column >= columns - share.first_column) break;
      __syncthreads();
      stage(team, values, {share.matrix, key, share.first_column + column, key_count, columns},
            scratch.others);
      __syncthreads();
#pragma unroll
      for (int first = 0; first < block / 8; first += key_steps) {
        const float* const v =
            scratch.others + (first * 8 + 2 * thread.quad) * pitch + thread.group;
        LeftFactor<Splits, key_steps> left;
#pragma unroll
        for (int i = 0; i < 4 * key_steps; ++i)
          left.set(i / 4, i % 4, weights[first + i / 4][i % 2 * 2 + i % 4 / 2]);
#pragma unroll
        for (int tile = 0; tile < staged / 8; ++tile)
          left.multiply(sums[column / 8 + tile], [&](int step, int half) {
            return v[(step * 8 + half) * pitch + tile * 8];
          });
      }
    }
  }

  template <int Columns>
  __device__ __forceinline__ void store(const AttentionShare& share, const Thread& thread,
                                        const Tiles<Columns>& tiles) const {
    const Index3 start{0, share.first_query + thread.row, share.first_column + 2 * thread.quad};
    with_storage<float>(target.storage, [&](auto tag) {
      using Element = Stored<decltype(tag)>;
      Element* const first = matrix_of<Element>(target, share.matrix) + target.offset(start);
#pragma unroll
      for (int i = 0; i < Columns / 2; ++i) {
        const Index3 at{0, i % 4 / 2 * 8, i / 4 * 8 + i % 2};
        if (at.h < query_count - start.h && at.w < columns - start.w)
          first[target.offset(at)] = narrow<M, Element>(tiles[i / 4][i % 4]);
      }
    });
  }
};

template <int Width, int Teams>
void launch_for(const std::string& label, const Kokkos::Cuda& exec,
                const AttentionArguments& work) {
  const auto launch = [&](const auto& kernel) {
    using Scratch = typename std::remove_reference_t<decltype(kernel)>::Scratch;
    launch_teams<Teams>(label, exec, kernel.tiling.teams, sizeof(Scratch), kernel);
  };
  work.may_round ? launch(AttentionOnTensorCores<false, Width>(work))
                 : launch(AttentionOnTensorCores<true, Width>(work));
}

}  // namespace

void launch_attention(const std::string& label, const Kokkos::Cuda& exec,
                      const AttentionArguments& work) {
  const int columns = work.has_values() ? work.columns : 0;
  if (std::max(work.features, columns) <= 16) return launch_for<16, 4>(label, exec, work);
  columns <= 64 ? launch_for<64, 3>(label, exec, work) : launch_for<128, 2>(label, exec, work);
}

}  // namespace voxfuse::detail::cuda
