// Winograd's filters, and what keeps them within the contract.
#include <algorithm>
#include <cmath>
#include <cstddef>
#include <set>
#include <string>

#include "core/harness/check.hpp"
#include "core/harness/hard_data.hpp"
#include "core/harness/samples.hpp"
#include "core/reference/fields.hpp"
#include "core/reference/random_problem.hpp"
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

/// The share of the outputs that an engine has filtered, at least. The rule admits no huge input,
/// and scaling by a power of two changes no digit of a direct sum.
double filtered_share(Problem problem, Tensors tensors, const Target& target) {
  constexpr double huge = 0x1p60;
  problem.bias = false;
  tensors.erase("bias");
  const auto plan = make_plan(problem, tensors, target, whole_sums);
  const Array result = plan->execute(tensors).output;
  scale(tensors["input"], huge);
  const Array direct = plan->execute(tensors).output;
  double differing = 0;
  for (std::size_t i = 0; i < result.values.size(); ++i) {
    differing += std::abs(result.values[i] * huge - direct.values[i]) > 0 ? 1 : 0;
  }
  return differing / static_cast<double>(result.values.size());
}

/// Also checks that the engines of this name do filter it, as the rule could leave them untested.
void check_filtered(const std::string& engine, const Problem& problem, const Setups& setups) {
  check(problem, setups);
  for (const Target& target : all_targets()) {
    INFO(to_json(problem));
    if (target.engine == engine)
      CHECK(filtered_share(problem, draw_tensors(problem), target) > 0.1);
  }
}

TEST_CASE("Each pair of the host's filters, with tiles that the border cuts", "[winograd]") {
  const Operator op = GENERATE(Operator::conv3d, Operator::conv_transpose3d);
  for (const PerAxis& kernel : {PerAxis(3), PerAxis(3, 5, 2), PerAxis(5, 3, 1), PerAxis(5, 5, 3),
                                PerAxis(1, 3, 3), PerAxis(3, 1, 4), PerAxis(1, 5, 1)}) {
    const std::int64_t channels = 700 / (kernel[0] * kernel[1] * kernel[2]);
    Problem problem{.op = op,
                    .input = {1, channels, 11, 14, 19},
                    .out_channels = 9,
                    .kernel = kernel,
                    .padding = {kernel[0] / 2, kernel[1] / 2, kernel[2] / 2}};
    check_filtered("winograd", problem,
                   {{}, {.input = Layout::channels_last, .output = Layout::channels_last}});
    problem.input = {2, channels, 4, 4, 4};
    check(problem);
  }
}

TEST_CASE("The host's filters with groups, and a stride or a dilation along w", "[winograd]") {
  Problem problem{.input = {1, 48, 8, 9, 41}, .out_channels = 6, .padding = 1, .groups = 2};
  problem.padding_mode = GENERATE("zeros", "reflect");
  problem.stride = {1, 1, GENERATE(1, 2, 3)};
  problem.dilation = {1, 1, GENERATE(1, 2)};
  check_filtered("winograd", problem, {Setup{}});
}

TEST_CASE("Each tiled filter, with a last stage and last rows that are cut short", "[winograd]") {
  const int rows = GENERATE(3, 4, 5, 6, 7);
  const Problem problem{.op = GENERATE(Operator::conv3d, Operator::conv_transpose3d),
                        .input = {1, 47, 3, 17, 11},
                        .out_channels = 18,
                        .kernel = {2, rows, 3},
                        .padding = {1, rows / 2, 1}};
  check_filtered("tiled_winograd", problem, {{}, {.intermediate = Reuse::store}});
  check(problem, with_spoilt_voxels(problem, infinity));
}

TEST_CASE("Random layers and tails, wide enough to be filtered", "[winograd]") {
  int checked = 0;
  for (std::uint64_t seed = 0; seed < 600; ++seed) {
    INFO("seed " << seed);
    Problem problem = random_problem(seed, 3);
    if (!is_meant_for("winograd", problem) && problem.kernel[1] != 3) continue;
    if (problem.precision != Precision::float32 || std::ranges::max(problem.stride) > 1) continue;
    problem.input[problem.input.size() - 4] = problem.groups * (40 + static_cast<int>(seed % 9));
    const Tensors tensors =
        draw_field(problem, seed % 2 == 0 ? "noise" : field_names[seed / 2 % field_names.size()],
                   "dense", seed);
    if (!is_well_conditioned(problem, tensors, field_trials)) continue;
    check(problem, tensors);
    ++checked;
  }
  CHECK(checked > 25);
}

TEST_CASE("The rule admits noise and a background of zeros, and no edge, NaN or stencil",
          "[winograd]") {
  const Problem problem{.input = {1, 16, 6, 10, 10}, .out_channels = 16};
  for (const Target& target : all_targets()) {
    if (!target.engine.ends_with("winograd")) continue;
    INFO(target.engine);
    const Tensors noise = draw_tensors(problem);
    const auto share_with = [&](const auto& input) {
      Tensors tensors = noise;
      transform(tensors["input"], input);
      return filtered_share(problem, tensors, target);
    };
    CHECK(filtered_share(problem, noise, target) > 0.3);
    CHECK(share_with([](const Extents&, double x) { return std::max(x, 0.0); }) > 0.3);
    CHECK(share_with([](const Extents& at, double x) { return at[4] < 4 ? 0 : x; }) > 0.1);
    CHECK(share_with([](const Extents& at, double x) { return at[3] % 6 < 3 ? 0 : x; }) == 0);
    CHECK(share_with([](const Extents& at, double x) { return at[4] == 0 ? not_a_number : x; }) ==
          0);
    CHECK(filtered_share(problem, draw_field(problem, "noise", "stencil"), target) == 0);
  }
}

TEST_CASE("A box that is summed directly ends each of its blocks of channels", "[winograd]") {
  const Problem problem{.input = {1, 8, 5, 9, GENERATE(16, 19)},
                        .out_channels = 100,
                        .padding = 1,
                        .tail = {{.op = "instance_norm"}}};
  check(problem, draw_field(problem, "sparse"), both_intermediates());
}

TEST_CASE("Rows of zeros stay zero in the filter of a bright row", "[winograd]") {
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

TEST_CASE("A loud channel does not hide what a spike does to the quiet ones", "[winograd]") {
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

TEST_CASE("One channel whose kernel suppresses a wave along h, before a norm", "[winograd]") {
  const Problem problem{.input = {1, 32, 3, 14, 18},
                        .out_channels = 16,
                        .bias = false,
                        .tail = {{.op = "instance_norm"}}};
  Tensors tensors = draw_tensors(problem);
  const Array drawn = tensors.at("weight");
  const double frequency = GENERATE(0.9, 1.5, 2.4);
  transform(tensors["input"],
            [&](const Extents& index, double x) { return wave(index, frequency) + 0.05 * x; });
  transform(tensors["weight"], [&](const Extents& index, double x) {
    if (index[0] > 0) return x;
    return drawn.at({0, index[1], index[2], 0, index[4]}) *
           (index[3] == 1 ? -2 * std::cos(frequency) : 1);
  });
  check(problem, tensors, {whole_sums}, {.ill_conditioned = true});
}

TEST_CASE("A wave along h in over a thousand channels", "[winograd]") {
  const Problem problem{.input = {1, 1280, 4, 14, 18}, .out_channels = 16, .bias = false};
  Tensors tensors = draw_tensors(problem);
  transform(tensors["input"], [](const Extents& index, double /*x*/) { return wave(index, 1.7); });
  check(problem, tensors, {whole_sums});
}

TEST_CASE("A constant stays one where the border cuts a filter short", "[winograd]") {
  const Problem problem{.input = {1, 8, 3, GENERATE(10, 16), 18}, .out_channels = 8};
  Tensors tensors = draw_tensors(problem);
  tensors["input"] = filled(problem.input, 3.25);
  for_each_plan(problem, tensors, whole_sums, [&](Planned& plan, const Target& target) {
    if (!target.engine.starts_with("tiled")) return;
    const Array result = plan.execute(tensors).output;
    CHECK(std::set(result.values.begin(), result.values.end()).size() == 8);
  });
}

}  // namespace
}  // namespace voxfuse::test
