#include <utility>

#include "core/harness/check.hpp"
#include "core/harness/samples.hpp"
#include "support/catch.hpp"

namespace voxfuse::test {
namespace {

/// Each geometry is checked in float and in double.
void check_geometry(const Problem& problem) {
  check(problem);
  check(with_precision(problem, Precision::float64));
}

Problem uneven_layer(Operator op) {
  return {.op = op, .input = {2, 4, 7, 8, 11}, .out_channels = 6, .kernel = {2, 3, 4}};
}

TEST_CASE("Both operators, with and without a bias", "[geometry]") {
  Problem problem = uneven_layer(GENERATE(Operator::conv3d, Operator::conv_transpose3d));
  problem.bias = GENERATE(true, false);
  check_geometry(problem);
}

TEST_CASE("Strides and dilations, alone and together", "[geometry]") {
  Problem problem = uneven_layer(GENERATE(Operator::conv3d, Operator::conv_transpose3d));
  problem.padding = 1;
  for (const PerAxis& stride : {PerAxis(1), PerAxis(2), PerAxis(1, 2, 3), PerAxis(3, 1, 5)}) {
    for (const PerAxis& dilation : {PerAxis(1), PerAxis(2), PerAxis(3, 1, 2)}) {
      problem.stride = stride;
      problem.dilation = dilation;
      check_geometry(problem);
    }
  }
}

TEST_CASE("Padding, also unequal at the two ends", "[geometry]") {
  Problem problem = uneven_layer(GENERATE(Operator::conv3d, Operator::conv_transpose3d));
  problem.stride = GENERATE(1, 2);
  problem.padding = {0, 1, 2};
  check_geometry(problem);
  for (const PerAxis& end : {PerAxis(0), PerAxis(2, 0, 3)}) {
    problem.padding_end = end;
    check_geometry(problem);
  }
}

TEST_CASE("Padding wider than the kernel", "[geometry]") {
  Problem problem = uneven_layer(GENERATE(Operator::conv3d, Operator::conv_transpose3d));
  problem.padding = {3, 4, 5};
  check_geometry(problem);
}

TEST_CASE("The four padding modes", "[geometry]") {
  Problem problem = uneven_layer(Operator::conv3d);
  problem.padding_mode = GENERATE("zeros", "reflect", "replicate", "circular");
  problem.padding = {1, 2, 3};
  check_geometry(problem);
  problem.padding_end = PerAxis(3, 0, 1);
  check_geometry(problem);
  problem.stride = {2, 1, 3};
  problem.dilation = {1, 2, 2};
  check_geometry(problem);
}

TEST_CASE("The widest padding that each mode allows", "[geometry]") {
  Problem problem{.input = {1, 2, 2, 3, 4}, .out_channels = 3};
  for (const auto& [mode, padding] :
       {std::pair{"reflect", PerAxis(1, 2, 3)}, std::pair{"circular", PerAxis(2, 3, 4)},
        std::pair{"replicate", PerAxis(5, 7, 9)}}) {
    problem.padding_mode = mode;
    problem.padding = padding;
    check_geometry(problem);
  }
}

TEST_CASE("Output padding, below the stride or below the dilation", "[geometry]") {
  Problem problem = uneven_layer(Operator::conv_transpose3d);
  problem.padding = GENERATE(0, 1);
  problem.output_padding = {1, 0, 2};
  problem.stride = {2, 2, 3};
  check_geometry(problem);
  problem.padding_end = PerAxis(2, 0, 1);
  check_geometry(problem);
  std::swap(problem.stride, problem.dilation);
  check_geometry(problem);
}

TEST_CASE("Groups, from two to one for each channel", "[geometry]") {
  Problem problem = uneven_layer(GENERATE(Operator::conv3d, Operator::conv_transpose3d));
  problem.stride = GENERATE(1, 2);
  problem.input = {2, 12, 4, 5, 7};
  for (const auto& [groups, out_channels] : {std::pair{2, 2}, std::pair{2, 38}, std::pair{3, 15},
                                             std::pair{12, 12}, std::pair{12, 36}}) {
    problem.groups = groups;
    problem.out_channels = out_channels;
    check_geometry(problem);
  }
}

TEST_CASE("An empty batch gives an empty result of the right shape", "[geometry]") {
  const Operator op = GENERATE(Operator::conv3d, Operator::conv_transpose3d);
  for (Problem problem : {uneven_layer(op), norm_max(op)}) {
    problem.input[0] = 0;
    check_geometry(problem);
  }
}

TEST_CASE("An unbatched input gives an unbatched result", "[geometry]") {
  const Operator op = GENERATE(Operator::conv3d, Operator::conv_transpose3d);
  for (Problem problem : {uneven_layer(op), norm_max(op)}) {
    problem.input.erase(problem.input.begin());
    check_geometry(problem);
    problem.stride = 2;
    check_geometry(problem);
  }
}

TEST_CASE("Kernels and strides as large as the input, or larger", "[geometry]") {
  const Extents input{3, 2, 2, 3, 4};
  check_geometry({.input = input, .out_channels = 9, .kernel = {2, 3, 4}});
  check_geometry({.input = input, .out_channels = 9, .kernel = 5, .padding = 2});
  check_geometry({.input = input, .out_channels = 9, .kernel = 2, .stride = 9});
  check_geometry({.input = input, .out_channels = 9, .kernel = 1, .dilation = 50});
  const Operator transposed = Operator::conv_transpose3d;
  check_geometry({.op = transposed, .input = input, .out_channels = 3, .kernel = 6});
  check_geometry({.op = transposed, .input = input, .out_channels = 3, .kernel = 2, .stride = 5});
  check_geometry({.op = transposed, .input = {3, 2, 1, 1, 1}, .out_channels = 3, .stride = 2});
}

TEST_CASE("Halos far larger than team scratch", "[geometry]") {
  const Operator op = GENERATE(Operator::conv3d, Operator::conv_transpose3d);
  check_geometry(
      {.op = op, .input = {1, 2, 33, 34, 35}, .out_channels = 2, .padding = 8, .dilation = 16});
  check_geometry({.op = op, .input = {1, 1, 1, 1, 400}, .out_channels = 2, .kernel = {1, 1, 301}});
}

}  // namespace
}  // namespace voxfuse::test
