// Results depend on nothing but the problem and the plan.
#include <cstdint>
#include <functional>
#include <iostream>
#include <string_view>
#include <vector>

#include "core/harness/samples.hpp"
#include "core/harness/tour.hpp"
#include "support/catch.hpp"

namespace voxfuse::test {
namespace {

/// Their teams share statistics, windows and sums. A `batch` of 8 fills a GPU.
void for_each_crowded_stop(std::int64_t batch, const std::function<void(const Stop&)>& body) {
  const Step norm{.op = "batch_norm"};
  const Step pool{.op = "avg_pool3d", .kernel_size = 2};
  const Extents input{batch, 32, batch + 2, 24, 61};
  const std::vector<Problem> problems{
      norm_max(Operator::conv3d, {4 * batch, 3, 4 + 2 * batch, 33, 31}),
      {.input = input, .out_channels = 24, .padding = 1, .tail = {norm, pool}},
      {.input = input, .out_channels = 32, .padding = 1, .groups = 32, .tail = {pool, norm}},
      {.op = Operator::conv_transpose3d,
       .input = {batch, 16, 2 * batch, 19, 23},
       .out_channels = 20,
       .stride = 2,
       .tail = {{.op = "softmax", .over = "c"}, {.op = "sum", .over = "dhw"}}},
      {.input = {2, 256, 4, 4, 4}, .out_channels = 8 * batch, .padding = 1, .tail = {norm}},
      {.op = Operator::none, .input = input, .tail = {{.op = "softmax", .over = "ncdhw"}}}};
  for (const Problem& problem : problems) body({problem, draw_tensors(problem)});
}

void check_runs(const Stop& stop, int runs) {
  for_each_plan(stop.problem, stop.tensors, stop.setup, [&](Planned& plan, const Target& target) {
    if (!target.on_host) CHECK(plan.count_differing_runs(stop.tensors, runs) == 0);
  });
}

TEST_CASE("Every kind of kernel gives the same bits again", "[plan]") {
  for_each_stop([](const Stop& stop) { check_runs(stop, 3); });
}

TEST_CASE("A hundred runs give the same bits", "[.][repeats]") {
  const auto check_hundred = [](const Stop& stop) { check_runs(stop, 100); };
  for_each_stop(check_hundred);
  for_each_crowded_stop(8, check_hundred);
}

// Kokkos fixes its threads when it starts, so thread_counts.sh runs this and compares the output.
TEST_CASE("Digests of results on the host", "[.][digests]") {
  std::cout << "threads " << host_threads() << '\n';
  const auto print = [](const Stop& stop) {
    for_each_plan(stop.problem, stop.tensors, stop.setup, [&](Planned& plan, const Target& target) {
      if (!runs_on_host(target)) return;
      const Execution execution = plan.execute(stop.tensors);
      CHECK(execution.stray_writes == 0);
      const std::vector<double>& values = execution.output.values;
      const std::string_view bytes(reinterpret_cast<const char*>(values.data()),
                                   values.size() * sizeof(double));
      std::cout << "digest " << std::hash<std::string_view>()(bytes) << ' ' << target.engine << ' '
                << to_json(stop.problem) << '\n';
    });
  };
  for_each_stop(print);
  for_each_crowded_stop(2, print);
}

}  // namespace
}  // namespace voxfuse::test
