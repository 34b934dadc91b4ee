// The host engines' tiles, which are far larger than a GPU's, and the check in Winograd's method.
#include <cmath>
#include <cstddef>
#include <string>

#include "core/harness/check.hpp"
#include "core/harness/samples.hpp"
#include "core/reference/reference.hpp"
#include "support/catch.hpp"

namespace voxfuse::test {
namespace {

Array result_of_engine(const std::string& engine, const Problem& problem, const Tensors& tensors) {
  return make_plan(problem, tensors, {.on_host = true, .engine = engine})->execute(tensors).output;
}

TEST_CASE("Each pair of Winograd filters, with tiles that the border cuts", "[host]") {
  const Operator op = GENERATE(Operator::conv3d, Operator::conv_transpose3d);
  for (const PerAxis& kernel : {PerAxis(3), PerAxis(3, 5, 2), PerAxis(5, 3, 1), PerAxis(5, 5, 3),
                                PerAxis(1, 3, 3), PerAxis(3, 1, 4), PerAxis(1, 5, 1)}) {
    for (const Extents& input : {Extents{1, 5, 11, 14, 19}, Extents{2, 9, 4, 4, 4}}) {
      check({.op = op, .input = input, .out_channels = 9, .kernel = kernel, .padding = {1, 1, 0}},
            {{}, {.input = Layout::channels_last, .output = Layout::channels_last}});
    }
  }
}

TEST_CASE("Winograd's method with groups, and with a stride or a dilation along w", "[host]") {
  Problem problem{.input = {1, 6, 6, 9, 41}, .out_channels = 24, .padding = 1, .groups = 2};
  problem.padding_mode = GENERATE("zeros", "reflect");
  problem.stride = {1, 1, GENERATE(1, 2, 3)};
  problem.dilation = {1, 1, GENERATE(1, 2)};
  check(problem);
}

TEST_CASE("Winograd's method keeps ordinary data, and hands NaN to the direct one", "[host]") {
  const Problem problem{.input = {1, 4, 8, 8, 20}, .out_channels = 16, .padding = 1};
  Tensors tensors = draw_tensors(problem);
  const auto share_of_direct_results = [&] {
    const Array fast = result_of_engine("winograd", problem, tensors);
    const Array direct = result_of_engine("simd", problem, tensors);
    double same = 0;
    for (std::size_t i = 0; i < fast.values.size(); ++i) {
      same += fast.values[i] == direct.values[i] || std::isnan(direct.values[i]) ? 1 : 0;
    }
    return same / static_cast<double>(fast.values.size());
  };
  CHECK(share_of_direct_results() < 0.4);
  for_each_index(tensors["input"].shape, [&](const Extents& index, std::size_t position) {
    if (index[4] == 0) tensors["input"].values[position] = not_a_number;
  });
  CHECK(share_of_direct_results() == 1);
}

TEST_CASE("A background of zeros stays zero beside a bright body", "[host]") {
  const Problem problem{
      .input = {1, 4, 12, 15, 20}, .out_channels = 8, .padding = 1, .bias = false};
  Tensors tensors = with_input_times(problem, GENERATE(1.0, 1e-15, 1e-28));
  for_each_index(tensors["input"].shape, [&](const Extents& index, std::size_t position) {
    if (index[2] < 6 || index[3] > 9) tensors["input"].values[position] = 0;
  });
  check(problem, tensors);
  const Array result = result_of_engine("winograd", problem, tensors);
  double background = 0;
  for_each_index(result.shape, [&](const Extents& index, std::size_t position) {
    if (index[2] < 5 || index[3] > 10) background += std::abs(result.values[position]);
  });
  CHECK(background == 0);
}

TEST_CASE("Rows longer than a host box", "[host]") {
  const Operator op = GENERATE(Operator::conv3d, Operator::conv_transpose3d);
  for (const int stride : {1, 2}) {
    check({.op = op,
           .input = {1, 2, 3, 3, 1100},
           .out_channels = 8,
           .stride = {1, 1, stride},
           .padding = 1,
           .tail = {{.op = "instance_norm"}}});
  }
}

TEST_CASE("Depthwise layers whose rows slide through registers", "[host]") {
  const int size = GENERATE(3, 5, 7);
  for (const int rows : {8, 13, 16, 27, 70}) {
    check({.input = {1, 3, 3, rows, 18},
           .out_channels = 3,
           .kernel = {2, size, 3},
           .padding = {0, size / 2, 1},
           .groups = 3},
          {{}, {.input = Layout::channels_last}});
  }
}

}  // namespace
}  // namespace voxfuse::test
