// Seeded, so a failure comes back on every run and every platform.
#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <map>
#include <string>

#include "core/harness/check.hpp"
#include "core/reference/fields.hpp"
#include "core/reference/random_problem.hpp"
#include "support/catch.hpp"

namespace voxfuse::test {
namespace {

/// Set VOXFUSE_TEST_SEEDS for a longer search.
std::uint64_t seed_count() {
  const char* seeds = std::getenv("VOXFUSE_TEST_SEEDS");  // NOLINT(concurrency-mt-unsafe)
  return std::max<std::uint64_t>(300, seeds != nullptr ? std::stoull(seeds) : 0);
}

Setup setup_for(std::uint64_t seed) {
  constexpr std::uint64_t layouts = 5;
  return {.input = static_cast<Layout>(seed % layouts),
          .output = static_cast<Layout>(seed / layouts % layouts),
          .operands = static_cast<Layout>(seed / 2 % layouts),
          .intermediate = static_cast<Reuse>(seed % 3)};
}

/// Each field under each kind of weights, in turn.
Tensors field_for(const Problem& problem, std::uint64_t seed) {
  return draw_field(problem, field_names[seed % field_names.size()],
                    weight_names[seed % weight_names.size()], seed);
}

TEST_CASE("Random geometries", "[random]") {
  for (std::uint64_t seed = 0; seed < seed_count(); ++seed) {
    INFO("seed " << seed);
    const Problem problem = random_problem(seed, 0);
    check(problem, draw_tensors(problem, seed), {setup_for(seed)});
    check(problem, field_for(problem, seed), {setup_for(seed)},
          {.ill_conditioned = problem.precision == Precision::float32});
  }
}

TEST_CASE("Random geometries with random tails", "[random]") {
  std::map<bool, std::uint64_t> checked;
  for (std::uint64_t seed = seed_count(); seed < 2 * seed_count(); ++seed) {
    INFO("seed " << seed);
    const Problem problem = random_problem(seed, 6);
    for (const bool is_field : {false, true}) {
      const Tensors tensors = is_field ? field_for(problem, seed) : draw_tensors(problem, seed);
      if (!is_well_conditioned(problem, tensors, is_field ? field_trials : 1)) continue;
      check(problem, tensors, {setup_for(seed)});
      ++checked[is_field];
    }
  }
  CHECK(checked[false] > seed_count() * 3 / 4);
  CHECK(checked[true] > seed_count() / 3);
}

TEST_CASE("Random tails that the planner fuses or folds", "[random]") {
  std::map<std::string, std::uint64_t> reached;
  const auto paths = {"in windows of",
                      "along rows",
                      "along channels",
                      "across channels",
                      " kept",
                      "into one step",
                      "into the pool before it",
                      "into the pass before a norm",
                      "into the statistics of a norm",
                      "a sum over all voxels"};
  for (std::uint64_t seed = 0; seed < seed_count(); ++seed) {
    INFO("seed " << seed);
    const Problem problem = random_fusable_problem(seed);
    const Tensors tensors = draw_tensors(problem, seed);
    if (!is_well_conditioned(problem, tensors)) continue;
    check_schedules(problem, tensors, {}, setup_for(seed));
    const std::string description = host_plan(problem, tensors, setup_for(seed))->describe();
    for (const char* path : paths) {
      if (description.find(path) != std::string::npos) ++reached[path];
    }
  }
  for (const char* path : paths) {
    INFO(path);
    CHECK(reached[path] >= seed_count() / 100);
  }
}

}  // namespace
}  // namespace voxfuse::test
