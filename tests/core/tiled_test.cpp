// The tiled engines' products along w, their filters along h, and the check in Winograd's method.
#include <algorithm>
#include <cmath>
#include <cstddef>
#include <set>
#include <string>
#include <vector>

#include "core/harness/check.hpp"
#include "core/harness/enlarged.hpp"
#include "core/harness/hard_data.hpp"
#include "core/harness/samples.hpp"
#include "core/reference/reference.hpp"
#include "support/catch.hpp"

namespace voxfuse::test {
namespace {

/// Unlike the cheapest plan, this one never splits a sum.
const Setup whole_sums{.intermediate = Reuse::recompute};

/// Along h, with an irregular phase along the other axes.
double wave(const Extents& index, double frequency) {
  const auto at = [&](std::size_t axis) { return static_cast<double>(index[axis]); };
  return std::sin(frequency * at(3) + at(1) * (0.37 * at(1) + 1.3 * at(2) * at(2) + at(4) * at(4)));
}

/// With whole numbers the direct method is exact, and Winograd's is not.
Tensors whole_numbers(const Problem& problem) {
  Tensors tensors = draw_tensors(problem);
  for (auto& [name, array] : tensors) {
    transform(array, [](const Extents&, double x) { return std::round(40 * x); });
  }
  return tensors;
}

/// Of the finite results.
double exact_share(const Problem& problem, const Tensors& tensors, const Target& target) {
  const Array expected = reference(problem, tensors);

  const Array result = make_plan(problem, tensors, target, whole_sums)->execute(tensors).output;
  double exact = 0;
  double finite = 0;
  for (std::size_t i = 0; i < expected.values.size(); ++i) {
    finite += std::isfinite(expected.values[i]) ? 1 : 0;
    exact += result.values[i] == expected.values[i] ? 1 : 0;
  }
  return exact / finite;
}

TEST_CASE("Each pattern of taps along w, at each parity of the padding", "[tiled]") {
  const Operator op = GENERATE(Operator::conv3d, Operator::conv_transpose3d);
  const int taps = GENERATE(1, 2, 3, 4, 5, 7);
  for (const int stride : {1, 2}) {
    for (const int padding : {0, 1}) {
      check({.op = op,
             .input = {1, 8, 3, 4, 21},
             .out_channels = 9,
             .kernel = {2, 3, taps},
             .stride = {1, stride, stride},
             .padding = {1, 1, padding}});
    }
  }
  check({.op = op,
         .input = {1, 3, 3, 4, 21},
         .out_channels = 9,
         .kernel = {2, 3, taps},
         .padding = 1,
         .dilation = {2, 1, 2}});
}

TEST_CASE("Each filter along h, with a last stage and last rows that are cut short", "[tiled]") {
  const Operator op = GENERATE(Operator::conv3d, Operator::conv_transpose3d);
  const int rows = GENERATE(3, 4, 5, 6, 7);
  Problem problem{.op = op,
                  .input = {1, 23, 3, 17, 11},
                  .out_channels = 18,
                  .kernel = {2, rows, 3},
                  .padding = 1};
  check(problem, {{}, {.intermediate = Reuse::store}});
  check(problem, with_spoilt_voxels(problem, infinity));
}

TEST_CASE("The tiled filter keeps ordinary data, and hands the rest to direct sums", "[tiled]") {
  const Problem problem{.input = {1, 8, 1, 6, 8}, .out_channels = 16, .padding = 1};
  for (const Target& target : all_targets()) {
    if (!target.engine.ends_with("_winograd")) continue;
    Tensors tensors = whole_numbers(problem);
    CHECK(exact_share(problem, tensors, target) < 0.5);
    // Each of these lies in the first row, which the last rows do not see.
    for (const double value : {not_a_number, 1e5}) {
      tensors["input"].at({0, 0, 0, 0, 3}) = value;
      CHECK(exact_share(problem, tensors, target) == 1);
    }
  }
}

TEST_CASE("Rows of zeros stay zero in the filter of a bright row", "[tiled]") {
  const Problem problem{.input = {1, 8, 3, 15, 20}, .out_channels = 8, .padding = 1, .bias = false};
  Tensors tensors = with_input_times(problem, GENERATE(1.0, 1e-15, 1e-28));
  transform(tensors["input"], [](const Extents& index, double x) { return index[3] > 7 ? 0 : x; });
  for_each_plan(problem, tensors, {}, [&](Planned& plan, const Target& /*target*/) {
    const Array result = plan.execute(tensors).output;
    double background = 0;
    for_each_index(result.shape, [&](const Extents& index, std::size_t position) {
      if (index[3] > 8) background += std::abs(result.values[position]);
    });
    CHECK(background == 0);
  });
}

TEST_CASE("A loud channel does not hide what a spike does to the quiet ones", "[tiled]") {
  const Problem problem{.input = {1, 8, 3, 14, 18}, .out_channels = 8, .bias = false};
  Tensors tensors = with_voxel(problem, {0, 1, 1, 2, 4}, 1e6);
  transform(tensors["weight"], [](const Extents& index, double x) {
    return index[0] > 0 ? x : (index[1] == 0 ? 1e12 * x : 0);
  });
  const Array expected = reference(problem, tensors);
  for_each_plan(problem, tensors, whole_sums, [&](Planned& plan, const Target& /*target*/) {
    const Array result = plan.execute(tensors).output;
    double worst = 0;
    for_each_index(result.shape, [&](const Extents& index, std::size_t position) {
      if (index[1] == 0 || index[3] <= 2) return;
      worst = std::max(worst, std::abs(result.values[position] - expected.values[position]));
    });
    CHECK(worst < 2e-5);
  });
}

TEST_CASE("One channel whose kernel suppresses a wave along h, before a norm", "[tiled]") {
  const Problem problem{.input = {1, 8, 3, 14, 18},
                        .out_channels = 16,
                        .bias = false,
                        .tail = {{.op = "instance_norm"}}};
  Tensors tensors = draw_tensors(problem);
  const double frequency = GENERATE(0.9, 1.5, 2.4);
  transform(tensors["input"],
            [&](const Extents& index, double x) { return wave(index, frequency) + 0.05 * x; });
  transform(tensors["weight"], [&](const Extents& index, double x) {
    return index[0] > 0 ? x : (index[3] == 1 ? -2 * std::cos(frequency) : 1);
  });
  check(problem, tensors, {whole_sums}, {.ill_conditioned = true});
}

TEST_CASE("A wave along h in over a thousand channels", "[tiled]") {
  const Problem problem{.input = {1, 1280, 4, 14, 18}, .out_channels = 16, .bias = false};
  Tensors tensors = draw_tensors(problem);
  transform(tensors["input"], [](const Extents& index, double /*x*/) { return wave(index, 1.7); });
  check(problem, tensors, {whole_sums});
}

TEST_CASE("A constant stays one where the border cuts a filter short", "[tiled]") {
  const Problem problem{.input = {1, 8, 3, GENERATE(10, 16), 18}, .out_channels = 8};
  Tensors tensors = draw_tensors(problem);
  tensors["input"] = filled(problem.input, 3.25);
  for_each_plan(problem, tensors, whole_sums, [&](Planned& plan, const Target& target) {
    if (!target.engine.starts_with("tiled")) return;
    const Array result = plan.execute(tensors).output;
    CHECK(std::set(result.values.begin(), result.values.end()).size() == 8);
  });
}

TEST_CASE("The tiled engines are chosen where no vendor's is left, and not before", "[tiled]") {
  Problem problem{.input = {0, 64, 64, 64, 64}, .out_channels = 32, .padding = 1};
  const Tensors tensors = draw_tensors(problem);  // a plan needs no input values
  problem.input[0] = 2;
  const auto choice = [&](const std::vector<std::string>& left_out) {
    return make_plan(problem, tensors, {}, {.without_engines = left_out})->engine();
  };
  if (runs_on_host({})) {
    CHECK_FALSE(choice({}).starts_with("tiled"));
    return;
  }
  CHECK(choice({"mma", "wgmma"}) == "tiled_winograd");
  CHECK(choice({"mma", "wgmma", "tiled_winograd"}) == "tiled");
  const bool has_mma = std::ranges::count(all_targets(), "mma", &Target::engine) > 0;
  CHECK(choice({"wgmma"}) == (has_mma ? "mma" : "tiled_winograd"));
}

TEST_CASE("Bands of rows in several chunks, the last one short", "[.][large]") {
  // 65 bands of 8.4 MB, in three chunks.
  check_enlarged({.problem = {.input = {5, 8, 64, 76, 256}, .out_channels = 8, .padding = 1},
                  .period = {5, 8, 3, 5, 7}});
}

}  // namespace
}  // namespace voxfuse::test
