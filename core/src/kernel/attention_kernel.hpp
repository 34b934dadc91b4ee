// Attention in plain Kokkos. All that lasts from one block of keys to the next is in team scratch.
#pragma once

#include "kernel/attention.hpp"

namespace voxfuse::detail {

template <class M, class T>
struct AttentionKernel : AttentionArguments {
  static constexpr int block = 32;               ///< of queries, and of keys
  static constexpr int depth = 128 / sizeof(T);  ///< features that are staged at once
  static constexpr int width = 2 * depth;        ///< columns of the values
  static constexpr int patch_rows = 2;           ///< of one item
  static constexpr int patches_across = 8;
  static constexpr int patches = block / patch_rows * patches_across;

  struct Scratch {
    T staged[2 * block * (depth + 1)];  ///< queries and keys, and then values
    T scores[block][block + 1];
    T sums[block][width];
    T largest[block];
    T totals[block];
    T shrinking[block];  ///< of the earlier sums, as the largest score grows
  };

  explicit AttentionKernel(const AttentionArguments& work)
      : AttentionArguments(work), tiling(work, block, work.has_values() ? width : block) {}

  AttentionTiling tiling;

  template <class Team>
  KOKKOS_FORCEINLINE_FUNCTION void operator()(const Team& team) const {
    Scratch& scratch = *team_scratch<Scratch>(team, sizeof(Scratch));
    const AttentionShare share = tiling.share_of(team.league_rank());
    if (!has_values()) {
      score(team, scratch, share, share.first_column);
      return store<block>(team, share, [&](int row, int key) { return scratch.scores[row][key]; });
    }
    for_each_item<M>(team, block * width, [&](int i) { scratch.sums[i / width][i % width] = 0; });
    for_each_item<M>(team, block, [&](int row) {
      scratch.largest[row] = masked_score<T>();
      scratch.totals[row] = 0;
    });
    VOXFUSE_KEEP_LOOP
    for (int key = 0; key < keys_before(share.first_query + block); key += block) {
      score(team, scratch, share, key);
      stage_matrix<M, block, width, width>(
          team, values, {share.matrix, key, share.first_column, key_count, columns}, scratch.staged,
          [](T x) { return x; });
      for_each_item<M>(team, block * block, [&](int i) {
        T& own = scratch.scores[i / block][i % block];
        own = with_biases(own, share.matrix, share.first_query + i / block, key + i % block);
      });
      M::barrier(team);
      for_each_item<M>(team, block, [&](int row) { weigh(scratch, row); });
      M::barrier(team);
      for_each_item<M>(team, patches, [&](int patch) { add_values(scratch, patch); });
    }
    M::barrier(team);
    store<width>(team, share, [&](int row, int column) {
      return zero_if_masked && scratch.totals[row] == 0
                 ? 0
                 : scratch.sums[row][column] / scratch.totals[row];
    });
  }

  /// It begins and ends with a barrier.
  template <class Team>
  KOKKOS_FORCEINLINE_FUNCTION void score(const Team& team, Scratch& scratch,
                                         const AttentionShare& share, int key) const {
    constexpr int pitch = depth + 1;
    constexpr int across = block / patches_across;
    T* const q = scratch.staged;
    T* const k = q + block * pitch;
    VOXFUSE_KEEP_LOOP
    for (int feature = 0; feature < features; feature += depth) {
      M::barrier(team);
      const auto as_it_is = [](T x) { return x; };
      stage_matrix<M, block, depth, pitch>(
          team, queries, {share.matrix, share.first_query, feature, query_count, features}, q,
          as_it_is);
      stage_matrix<M, block, depth, pitch>(
          team, keys, {share.matrix, key, feature, key_count, features}, k, as_it_is);
      M::barrier(team);
      for_each_item<M>(team, patches, [&](int patch) {
        multiply<across>(
            patch, lesser(depth, features - feature),
            [&](int row, int term) { return q[row * pitch + term]; },
            [&](int column, int term) { return k[column * pitch + term]; },
            [&](int row, int column, T sum) {
              scratch.scores[row][column] = feature > 0 ? scratch.scores[row][column] + sum : sum;
            });
      });
    }
    M::barrier(team);
  }

  template <int Across, class Left, class Right, class Take>
  KOKKOS_FORCEINLINE_FUNCTION static void multiply(int patch, int terms, const Left& left,
                                                   const Right& right, const Take& take) {
    const int row = patch / patches_across * patch_rows;
    const int column = patch % patches_across;
    T sums[patch_rows * Across] = {};
    VOXFUSE_KEEP_LOOP
    for (int term = 0; term < terms; ++term) {
      VOXFUSE_UNROLL
      for (int i = 0; i < patch_rows * Across; ++i)
        sums[i] += left(row + i / Across, term) * right(column + i % Across * patches_across, term);
    }
    VOXFUSE_UNROLL
    for (int i = 0; i < patch_rows * Across; ++i)
      take(row + i / Across, column + i % Across * patches_across, sums[i]);
  }

  [[nodiscard]] KOKKOS_FORCEINLINE_FUNCTION T with_biases(T score, Index3 matrix, int query,
                                                          int key) const {
    if (query >= query_count || key >= keys_before(query + 1)) return masked_score<T>();
    score *= scale.as<T>();
    VOXFUSE_UNROLL
    for (int i = 0; i < most_biases; ++i) {
      if (i >= bias_count) break;
      with_storage<T>(biases[i].storage, [&](auto tag) {
        const auto* const bias =
            matrix_of<const Stored<decltype(tag)>>(biases[i], matrix_of_bias<T>(i, matrix));
        score = biased<T>(score, widen<M>(bias[biases[i].offset({0, query, key})]));
      });
    }
    return score;
  }

  KOKKOS_FORCEINLINE_FUNCTION static void weigh(Scratch& scratch, int row) {
    T largest = scratch.largest[row];
    for (int key = 0; key < block; ++key) largest = greater(largest, scratch.scores[row][key]);
    const T pivot = pivot_for(largest);
    T total = 0;
    VOXFUSE_UNROLL_BY_8
    for (int key = 0; key < block; ++key)
      total += scratch.scores[row][key] = M::exp(scratch.scores[row][key] - pivot);
    scratch.shrinking[row] = M::exp(scratch.largest[row] - pivot);
    scratch.totals[row] = scratch.totals[row] * scratch.shrinking[row] + total;
    scratch.largest[row] = largest;
  }

  KOKKOS_FORCEINLINE_FUNCTION static void add_values(Scratch& scratch, int patch) {
    multiply<width / patches_across>(
        patch, block, [&](int row, int key) { return scratch.scores[row][key]; },
        [&](int column, int key) { return scratch.staged[key * width + column]; },
        [&](int row, int column, T sum) {
          scratch.sums[row][column] = scratch.sums[row][column] * scratch.shrinking[row] + sum;
        });
  }

  template <int Columns, class Team, class ValueAt>
  KOKKOS_FORCEINLINE_FUNCTION void store(const Team& team, const AttentionShare& share,
                                         const ValueAt& value_at) const {
    with_storage<T>(target.storage, [&](auto tag) {
      using Element = Stored<decltype(tag)>;
      for_each_item<M>(team, block * Columns, [&](int i) {
        const Index3 at{0, share.first_query + i / Columns, share.first_column + i % Columns};
        if (at.h < query_count && at.w < columns)
          matrix_of<Element>(target, share.matrix)[target.offset(at)] =
              narrow<M, Element>(T(value_at(i / Columns, i % Columns)));
      });
    });
  }
};

}  // namespace voxfuse::detail
