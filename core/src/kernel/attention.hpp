// What all kernels for attention share. A team takes some queries of one head through all keys,
// block by block, and keeps for each query only its largest score, its total weight and its sums:
//
//   scores = scale * q * k + biases     weights = exp(scores - largest)     sums += weights * v
//
// Without values, the scores are the result, which makes it a product of two matrices.
#pragma once

#include <cstdint>

#include "kernel/resample_kernel.hpp"

namespace voxfuse::detail {

/// A tensor's n, c and d number the matrices, h its rows and w its columns.
template <class Element>
KOKKOS_FORCEINLINE_FUNCTION Element* matrix_of(const TensorRef& tensor, Index3 matrix) {
  return tensor.at<Element>(matrix.d, matrix.h, {matrix.w, 0, 0});
}

struct AttentionArguments {
  static constexpr int most_biases = detail::most_biases;

  TensorRef queries;
  TensorRef keys;
  TensorRef values;  ///< or none
  TensorRef biases[most_biases];
  TensorRef choices;  ///< for each matrix, the number of one of `listed_bias`
  TensorRef target;
  int bias_count;
  int listed_bias;  ///< or -1
  Index3 matrices;
  int query_count;
  int key_count;
  int features;
  int columns;  ///< of the target
  Number scale;
  int causal_offset;
  bool zero_if_masked;
  bool may_round;  ///< operands, to 11 bits

  [[nodiscard]] KOKKOS_FORCEINLINE_FUNCTION bool has_values() const {
    return values.data != nullptr;
  }
  /// T is the type of the arithmetic.
  template <class T>
  [[nodiscard]] KOKKOS_FORCEINLINE_FUNCTION Index3 matrix_of_bias(int bias, Index3 matrix) const {
    if (bias != listed_bias) return matrix;
    return {0, 0, static_cast<int>(*matrix_of<const T>(choices, matrix))};
  }
  /// Of the keys that the queries before this one see.
  [[nodiscard]] KOKKOS_FORCEINLINE_FUNCTION int keys_before(int query) const {
    return static_cast<int>(lesser<std::int64_t>(key_count, std::int64_t{query} + causal_offset));
  }
};

struct AttentionShare {
  Index3 matrix;
  int first_query;
  int first_column;
};

struct AttentionTiling {
  /// For teams of so many queries and columns of the target.
  AttentionTiling(const AttentionArguments& work, int queries, int columns)
      : team_queries(queries),
        team_columns(columns),
        column_blocks(divide_up(work.columns, columns)),
        query_blocks(divide_up(work.query_count, queries)),
        matrices(work.matrices),
        teams(league_size(work.matrices.volume() * column_blocks.divisor() *
                          query_blocks.divisor())) {}

  [[nodiscard]] KOKKOS_FORCEINLINE_FUNCTION AttentionShare share_of(int team) const {
    const int column = column_blocks.peel(team) * team_columns;
    const int query = query_blocks.peel(team) * team_queries;
    return {matrices.cell(team), query, column};
  }

  int team_queries;
  int team_columns;
  Divider column_blocks;
  Divider query_blocks;
  RowMajor matrices;
  int teams;
};

/// A bias of minus infinity masks even a score that is NaN.
template <class T>
KOKKOS_FORCEINLINE_FUNCTION T biased(T score, T bias) {
  return bias == -static_cast<T>(__builtin_inff()) ? bias : score + bias;
}

template <class T>
KOKKOS_FORCEINLINE_FUNCTION constexpr T masked_score() {
  return -static_cast<T>(__builtin_inff());
}

/// What is taken off the scores before their exponential.
template <class T>
KOKKOS_FORCEINLINE_FUNCTION T pivot_for(T largest) {
  return largest == masked_score<T>() ? 0 : largest;
}

/// Some rows and columns of a matrix.
struct MatrixPart {
  Index3 matrix;
  int first_row;
  int first_column;
  int rows;  ///< of the whole matrix, as are the columns
  int columns;
};

/// Fills a tile in scratch, with zeros beyond the matrix. Neighbouring threads read neighbours.
template <class M, int Rows, int Columns, int Pitch, class T, class Team, class Prepare>
KOKKOS_FORCEINLINE_FUNCTION void stage_matrix(const Team& team, const TensorRef& tensor,
                                              const MatrixPart& part, T* tile,
                                              const Prepare& prepare) {
  static_assert(Rows * Columns % M::team_size == 0);
  const bool by_rows = tensor.w <= tensor.h;
  with_storage<T>(tensor.storage, [&](auto tag) {
    const auto* const first = matrix_of<const Stored<decltype(tag)>>(tensor, part.matrix) +
                              tensor.offset({0, part.first_row, part.first_column});
    VOXFUSE_UNROLL_BY_8
    for (int round = 0; round < Rows * Columns / M::team_size; ++round) {
      const auto item = static_cast<unsigned>(round * M::team_size + team.team_rank());
      const auto row = static_cast<int>(by_rows ? item / Columns : item % Rows);
      const auto column = static_cast<int>(by_rows ? item % Columns : item / Rows);
      const bool exists =
          row < part.rows - part.first_row && column < part.columns - part.first_column;
      tile[row * Pitch + column] =
          exists ? prepare(widen<M>(first[tensor.offset({0, row, column})])) : 0;
    }
  });
}

}  // namespace voxfuse::detail
