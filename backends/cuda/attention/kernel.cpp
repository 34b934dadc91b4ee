// Attention on tensor cores. A warp takes 16 queries, and its scores and sums stay in registers.
#include "cuda/attention/ring.hpp"

#include "cuda/engines.hpp"
#include "cuda/large_scratch.hpp"

namespace voxfuse::detail::cuda {
namespace {

/// A team makes `Width` columns of the result.
template <class Products, int Width>
struct AttentionOnTensorCores : RingArguments {
  using Ring = TileRing<Products, CudaTeam>;
  static constexpr int block = attention_block;
  static constexpr int staged = Products::staged;

  struct Thread {
    int row;
    int quad;
  };

  explicit AttentionOnTensorCores(const RingArguments& work)
      : RingArguments(work), tiling(work, block, work.has_values() ? Width : block) {}

  AttentionTiling tiling;

  __device__ __forceinline__ void operator()(const CudaTeam& team) const {
    const AttentionShare share = tiling.share_of(team.league_rank());
    const int first_row = team.team_rank() / warp_size * 16;
    const int own_lane = team.team_rank() % warp_size;
    const Thread thread{first_row + own_lane / 4, own_lane % 4};
    WarpSums<Width> sums = {};
    float largest[2] = {masked_score<float>(), masked_score<float>()};
    float totals[2] = {};
    const int first_key = has_values() ? 0 : share.first_column;
    const int end = has_values() ? keys_before(share.first_query + block) : first_key + 1;
    const int own_columns = has_values() ? lesser(columns - share.first_column, Width) : 0;
    Ring ring(team, *this, share, first_key, end, own_columns);
#pragma unroll 1
    for (int key = first_key; key < end; key += block) {
      WarpSums<block> scores = {};
#pragma unroll 1
      for (int feature = 0; feature < features; feature += staged) {
        const auto* const tile = ring.next();
        Products::score(ring.queries(feature) + first_row * Products::pitch, tile,
                        lesser(staged, features - feature), own_lane, scores);
      }
      if (!has_values()) return store<block>(share, thread, scores);
      add_biases(share, thread, key, scores);
      weigh(scores, largest, totals, sums);
#pragma unroll
      for (int column = 0; column < Width; column += staged) {
        if (column < own_columns)
          Products::add_values(scores, ring.next(), own_lane, sums + column / 8);
      }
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

  __device__ __forceinline__ void add_biases(const AttentionShare& share, const Thread& thread,
                                             int key, WarpSums<block>& scores) const {
    const int query = share.first_query + thread.row;
    const auto key_of = [&](int i) { return key + i / 4 * 8 + 2 * thread.quad + i % 2; };
#pragma unroll
    for (int i = 0; i < block / 2; ++i) scores[i / 4][i % 4] *= scale.as<float>();
#pragma unroll 1
    for (int number = 0; number < bias_count; ++number) {
      const TensorRef& bias = number == 0 ? biases[0] : biases[1];
      const Index3 matrix = matrix_of_bias<float>(number, share.matrix);
      with_storage<float>(bias.storage, [&](auto tag) {
        const auto* const first = matrix_of<const Stored<decltype(tag)>>(bias, matrix);
        const auto add_each = [&](std::int64_t stride) {
          const decltype(first) own = first + stride_times(key_of(0), stride);
          const decltype(first) rows[2] = {
              own + stride_times(lesser(query, query_count - 1), bias.h),
              own + stride_times(lesser(query + 8, query_count - 1), bias.h)};
          Stored<decltype(tag)> given[block / 2] = {};
#pragma unroll
          for (int i = 0; i < block / 2; ++i) {
            const int further = i / 4 * 8 + i % 2;
            if (further < key_count - key_of(0)) given[i] = rows[i % 4 / 2][further * stride];
          }
#pragma unroll
          for (int i = 0; i < block / 2; ++i)
            scores[i / 4][i % 4] = biased<float>(scores[i / 4][i % 4], widen<M>(given[i]));
        };
        bias.w == 1 ? add_each(1) : add_each(bias.w);  // the first needs no addresses worked out
      });
    }
    if (key + block <= keys_before(share.first_query + 1)) return;
    const int seen[2] = {keys_before(query + 1), keys_before(query + 9)};
#pragma unroll
    for (int i = 0; i < block / 2; ++i) {
      if (key_of(i) >= seen[i % 4 / 2]) scores[i / 4][i % 4] = masked_score<float>();
    }
  }

  /// Each thread keeps its own part of the totals.
  __device__ __forceinline__ static void weigh(WarpSums<block>& scores, float (&largest)[2],
                                               float (&totals)[2], WarpSums<Width>& sums) {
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
        total += own = Products::weight_of(own - pivot);
      }
      totals[half] = totals[half] * shrinking + total;
#pragma unroll
      for (int i = 0; i < Width / 4; ++i) sums[i / 2][2 * half + i % 2] *= shrinking;
    }
  }

  template <int Columns>
  __device__ __forceinline__ void store(const AttentionShare& share, const Thread& thread,
                                        const WarpSums<Columns>& tiles) const {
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

/// `ProductsFor` takes the features of a tile.
template <template <int> class ProductsFor>
void launch_with(const std::string& label, const Kokkos::Cuda& exec, const RingArguments& work) {
  const auto launch = [&]<class Kernel, int Teams>(const Kernel& kernel,
                                                   std::integral_constant<int, Teams>) {
    launch_large_teams<gpu_team_size, Teams>(label, exec, kernel.tiling.teams,
                                             sizeof(typename Kernel::Ring::Scratch), kernel);
  };
  const int columns = work.has_values() ? work.columns : 0;
  if (std::max(work.features, columns) <= 16) {
    launch(AttentionOnTensorCores<ProductsFor<16>, 16>(work), std::integral_constant<int, 4>());
  } else if (columns <= 64) {
    launch(AttentionOnTensorCores<ProductsFor<64>, 64>(work), std::integral_constant<int, 3>());
  } else {
    launch(AttentionOnTensorCores<ProductsFor<64>, 128>(work), std::integral_constant<int, 2>());
  }
}

template <int Staged>
using SplitProducts = Tf32Products<true, Staged>;
template <int Staged>
using RoundedProducts = Tf32Products<false, Staged>;
template <int Staged>
using Float16Products = HalfProducts<Float16, Staged>;
template <int Staged>
using BFloat16Products = HalfProducts<BFloat16, Staged>;

RingArguments copying(const AttentionArguments& work, Storage storage) {
  const auto copies = [&](const TensorRef& tensor, int columns) {
    const std::int64_t starts =
        first_element(tensor) | tensor.n | tensor.c | tensor.d | tensor.h | columns;
    return !tensor.data || (tensor.storage == storage && tensor.w == 1 &&
                            starts * stored_bytes<float>(tensor) % 16 == 0);
  };
  return {work, copies(work.queries, work.features), copies(work.keys, work.features),
          copies(work.values, work.columns)};
}

}  // namespace

void launch_attention(const std::string& label, const Kokkos::Cuda& exec,
                      const AttentionArguments& work) {
  if (!work.may_round)
    return launch_with<SplitProducts>(label, exec, copying(work, Storage::native));
  const Storage storage = work.queries.storage;
  const RingArguments own = copying(work, storage);
  if (storage == Storage::native || !own.copies_queries || !own.copies_keys || !own.copies_values)
    return launch_with<RoundedProducts>(label, exec, copying(work, Storage::native));
  storage == Storage::float16 ? launch_with<Float16Products>(label, exec, own)
                              : launch_with<BFloat16Products>(label, exec, own);
}

}  // namespace voxfuse::detail::cuda
