// Attention on a CPU, by the direct engine's products. Lanes are queries, so that a softmax never
// crosses them, and the keys and values are the weights:
//
//   scores[key][query] = sum of k[key][feature] * q[feature][query]
//   sums[column][query] += sum of v[key][column] * weights[key][query]
#include <algorithm>
#include <array>

#include "host/passes.hpp"
#include "host/routines.hpp"
#include "kernel/attention.hpp"

namespace voxfuse::detail::host {
namespace {

constexpr int key_block = 96;
constexpr int most_queries = 256;
constexpr int query_unit = 16;  ///< the lanes of the widest vector

/// `with_storage` is also device code, from which nvcc lets no host function be called.
template <class Body>
void with_element(Storage storage, const Body& body) {
  if (storage == Storage::native) return body(std::type_identity<float>{});
  if (storage == Storage::float16) return body(std::type_identity<Float16>{});
  body(std::type_identity<BFloat16>{});
}

class AttentionTeam {
 public:
  AttentionTeam(const AttentionArguments& work, const AttentionTiling& tiling, int team,
                ScratchCursor scratch)
      : work_(work),
        share_(tiling.share_of(team)),
        queries_(std::min(tiling.team_queries, work.query_count - share_.first_query)),
        columns_(std::min(tiling.team_columns, work.columns - share_.first_column)),
        pitch_(static_cast<int>(odd_lines(tiling.team_queries))),
        q_(scratch.take<float>(std::int64_t{work.features} * pitch_)),
        scores_(scratch.take<float>(std::int64_t{key_block} * pitch_)),
        sums_(scratch.take<float>(std::int64_t{columns_} * pitch_)),
        largest_(scratch.take<float>(pitch_)),
        totals_(scratch.take<float>(pitch_)),
        packed_(scratch.take<float>(std::int64_t{std::max(columns_, direct_chain)} * key_block)) {
    for (int vector = 0; vector < vectors(); ++vector) starts_[vector] = vector * routines_.lanes;
    for (int term = 0; term < direct_chain; ++term) offsets_[term] = term * pitch_;
  }

  void run() {
    std::fill_n(q_, work_.features * pitch_, 0.0F);
    for_each(work_.queries, 0, work_.features,
             [&](int feature, int query, auto& x) { q_[feature * pitch_ + query] = wide(x); });
    if (!work_.has_values()) {
      for (int first = 0; first < columns_; first += key_block)
        score(share_.first_column + first, std::min(key_block, columns_ - first),
              sums_ + first * pitch_);
      std::fill_n(totals_, pitch_, 1.0F);
      return store();
    }
    std::fill_n(sums_, columns_ * pitch_, 0.0F);
    std::fill_n(largest_, pitch_, masked_score<float>());
    std::fill_n(totals_, pitch_, 0.0F);
    const int seen = work_.keys_before(share_.first_query + queries_);
    for (int key = 0, keys = 0; key < seen; key += keys) {
      keys = next_share(seen - key, key_block);
      score(key, keys, scores_);
      routines_.weigh_scores({scores_, keys, sums_, columns_, pitch_, vectors(), largest_, totals_,
                              add_biases(key, keys)});
      TensorRef by_column = work_.values;
      std::swap(by_column.h, by_column.w);
      multiply(by_column, {0, share_.first_column, key}, columns_, keys, scores_, sums_, true);
    }
    store();
  }

 private:
  using M = PlainMachine<true>;

  template <class Element>
  static float wide(Element x) {
    return widen<M>(x);
  }
  [[nodiscard]] int vectors() const { return divide_up(queries_, routines_.lanes); }

  /// Calls `visit(column, query, element)` for the team's rows of a matrix, in squares that stay in
  /// the first cache.
  template <class Visit>
  void for_each(const TensorRef& tensor, int first_column, int columns, const Visit& visit) const {
    for_each(tensor, share_.matrix, first_column, columns, visit);
  }
  template <class Visit>
  void for_each(const TensorRef& tensor, Index3 matrix, int first_column, int columns,
                const Visit& visit) const {
    with_element(tensor.storage, [&](auto tag) {
      auto* const start = matrix_of<Stored<decltype(tag)>>(tensor, matrix) +
                          tensor.offset({0, share_.first_query, first_column});
      for (int first = 0; first < queries_; first += line_floats / 2) {
        const int end = std::min(first + line_floats / 2, queries_);
        for (int column = 0; column < columns; ++column) {
          for (int query = first; query < end; ++query)
            visit(column, query, start[query * tensor.h + column * tensor.w]);
        }
      }
    });
  }

  /// `start` has the first row and term of the weights.
  void multiply(const TensorRef& weights, Index3 start, int rows, int terms, const float* inputs,
                float* sums, bool adds) {
    with_element(weights.storage, [&](auto tag) {
      const auto* const first =
          matrix_of<const Stored<decltype(tag)>>(weights, share_.matrix) + weights.offset(start);
      float* next = packed_;
      for (int row = 0, count = 0; row < rows; row += count) {
        count = next_share(rows - row, routines_.tile_rows);
        for (int term = 0; term < terms; ++term) {
          for (int i = row; i < row + count; ++i)
            *next++ = wide(first[i * weights.h + term * weights.w]);
        }
      }
    });
    routines_.multiply({inputs, starts_.data(), vectors(), offsets_.data(), terms, direct_chain,
                        packed_, rows, sums, pitch_, adds},
                       prefetcher_);
  }

  void score(int key, int keys, float* scores) {
    for (int feature = 0; feature < work_.features; feature += direct_chain) {
      multiply(work_.keys, {0, key, feature}, keys,
               std::min(direct_chain, work_.features - feature), q_ + feature * pitch_, scores,
               feature > 0);
    }
  }

  /// Returns the scale that the scores still lack.
  float add_biases(int key, int keys) {
    auto scale = work_.scale.as<float>();
    const bool is_cut = work_.keys_before(share_.first_query + 1) < key + keys;
    if (work_.bias_count == 0 && !is_cut) return scale;
    for (int i = 0; i < keys * pitch_; ++i) scores_[i] *= scale;
    for (int bias = 0; bias < work_.bias_count; ++bias) {
      for_each(work_.biases[bias], work_.matrix_of_bias<float>(bias, share_.matrix), key, keys,
               [&](int row, int query, auto& x) {
                 scores_[row * pitch_ + query] = biased(scores_[row * pitch_ + query], wide(x));
               });
    }
    for (int query = 0; is_cut && query < queries_; ++query) {
      for (int row = std::max(work_.keys_before(share_.first_query + query + 1) - key, 0);
           row < keys; ++row)
        scores_[row * pitch_ + query] = masked_score<float>();
    }
    return 1;
  }

  void store() {
    for (float& total : std::span(totals_, queries_))
      total = work_.zero_if_masked && total == 0 ? 0 : 1 / total;
    for_each(work_.target, share_.first_column, columns_,
             [&]<class Element>(int column, int query, Element& y) {
               y = narrow<M, Element>(sums_[column * pitch_ + query] * totals_[query]);
             });
  }

  const AttentionArguments& work_;
  const Routines& routines_ = best_routines();
  AttentionShare share_;
  int queries_;
  int columns_;
  int pitch_;
  float* q_;
  float* scores_;
  float* sums_;
  float* largest_;
  float* totals_;
  float* packed_;
  std::array<int, most_queries> starts_{};
  std::array<int, direct_chain> offsets_{};
  Prefetcher prefetcher_{};
};

}  // namespace

bool launch_attention(const Launcher& launcher, const std::string& label,
                      const AttentionArguments& work) {
  constexpr int most_columns = 1024;
  constexpr int cached_floats = 1 << 17;
  constexpr int most_features = 8192;  // which fit scratch with the fewest queries
  if (work.features > most_features) return false;
  const int columns = std::min(work.columns, work.has_values() ? most_columns : 4 * key_block);
  const int room =
      std::clamp(cached_floats / (work.features + columns), 3 * query_unit, most_queries);
  const AttentionTiling tiling(
      work, round_up(next_share(work.query_count, room / query_unit * query_unit), query_unit),
      columns);
  launcher(label, tiling.teams, TeamsOf([&](int team, float* memory) {
             AttentionTeam(work, tiling, team, ScratchCursor(memory)).run();
           }));
  return true;
}

}  // namespace voxfuse::detail::host
