// The host engines' products on data in the first cache, as a measure of a core's arithmetic.
#include <vector>
#include <voxfuse/limits.hpp>

#include "host/routines.hpp"
#include "host/teams.hpp"

namespace voxfuse::detail {

double exercise_vector_units() {
  constexpr int terms = 512;
  constexpr int rounds = 512;
  const host::Routines& routines = host::best_routines();
  const int rows = routines.tile_rows;
  const int vectors = routines.tile_vectors(rows);
  const std::vector<int> zeros(terms);
  const std::vector<float> weights(zeros.size() * rows, 1);
  alignas(64) const float inputs[host::line_floats] = {};
  std::vector<float> sums(std::size_t{1} * rows * vectors * routines.lanes);
  host::Prefetcher idle;
  for (int round = 0; round < rounds; ++round) {
    routines.multiply({.inputs = inputs,
                       .starts = zeros.data(),
                       .vectors = vectors,
                       .offsets = zeros.data(),
                       .terms = terms,
                       .chain = terms,
                       .weights = weights.data(),
                       .rows = rows,
                       .sums = sums.data(),
                       .pitch = vectors * routines.lanes,
                       .adds = false},
                      idle);
  }
  return 2.0 * rounds * terms * static_cast<double>(sums.size());
}

}  // namespace voxfuse::detail
