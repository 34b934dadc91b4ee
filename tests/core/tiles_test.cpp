// Stride-1 sizes on both sides of every block, tile and warp boundary that an engine may have.
#include "core/harness/check.hpp"
#include "core/harness/samples.hpp"
#include "support/catch.hpp"

namespace voxfuse::test {
namespace {

TEST_CASE("Any number of input channels", "[tiles]") {
  const Operator op = GENERATE(Operator::conv3d, Operator::conv_transpose3d);
  for (const int channels : {1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 18, 19, 31, 32, 33, 48, 64, 70}) {
    check({.op = op, .input = {2, channels, 3, 4, 11}, .out_channels = 10, .padding = 1});
  }
}

TEST_CASE("Any number of input channels under a 1x1x1 kernel", "[tiles]") {
  for (const int channels : {1, 8, 9, 33, 70, 511, 512, 513}) {
    check({.input = {2, channels, 2, 3, 13}, .out_channels = 17, .kernel = 1});
  }
}

TEST_CASE("Any number of output channels", "[tiles]") {
  const Operator op = GENERATE(Operator::conv3d, Operator::conv_transpose3d);
  for (const int channels : {1, 2, 3, 7, 8, 9, 15, 16, 17, 24, 31, 32, 33, 63, 64, 65, 128, 130}) {
    check({.op = op, .input = {2, 3, 3, 4, 11}, .out_channels = channels, .padding = 1});
  }
}

TEST_CASE("Many channels on both sides", "[tiles]") {
  check({.input = {1, 70, 3, 5, 9}, .out_channels = 130, .padding = 1});
  check(transpose_355({2, 32, 2, 5, 9}));
  check(transpose_355({1, 33, 2, 3, 67}, 65));
}

TEST_CASE("Statistics and a max over any number of channels", "[tiles]") {
  const Operator op = GENERATE(Operator::conv3d, Operator::conv_transpose3d);
  for (const int channels : {1, 5, 8, 15, 16, 17, 33, 64, 65, 130}) {
    check(norm_max(op, {2, 2, 4, 5, 11}, channels), both_intermediates());
  }
}

TEST_CASE("Steps over more channels than team scratch holds", "[tiles]") {
  for (const char* op : {"max", "softmax", "layer_norm"}) {
    check({.input = {1, 2, 1, 2, 5},
           .out_channels = 13001,
           .kernel = 1,
           .tail = {{.op = op, .over = "c"}}},
          both_intermediates());
  }
}

TEST_CASE("Any width", "[tiles]") {
  const Operator op = GENERATE(Operator::conv3d, Operator::conv_transpose3d);
  for (const int width : {1,  2,  3,  4,  5,  7,   8,   9,   15,  16,  17,  30,  31,  32, 33,
                          62, 63, 64, 65, 68, 127, 128, 129, 135, 136, 137, 255, 257, 300}) {
    check({.op = op, .input = {2, 3, 2, 3, width}, .out_channels = 9, .padding = 1});
  }
}

TEST_CASE("Any height and depth", "[tiles]") {
  const Operator op = GENERATE(Operator::conv3d, Operator::conv_transpose3d);
  for (const int extent : {1, 2, 5, 17, 33, 67, 150}) {
    check({.op = op, .input = {2, 2, 2, extent, 7}, .out_channels = 5, .padding = 1});
    check({.op = op, .input = {2, 2, extent, 3, 1}, .out_channels = 5, .padding = 1});
  }
}

TEST_CASE("A large batch of tiny volumes", "[tiles]") {
  check(norm_max(Operator::conv3d, {300, 2, 4, 4, 5}, 5), both_intermediates());
  // More samples than the second and third axes of a CUDA grid can count.
  check({.input = {66000, 1, 1, 1, 2}, .out_channels = 2, .kernel = 1});
}

TEST_CASE("Volumes of many tiles along every axis", "[tiles]") {
  const Operator op = GENERATE(Operator::conv3d, Operator::conv_transpose3d);
  check({.op = op, .input = {1, 2, 11, 37, 149}, .out_channels = 3});
  check(norm_max(op, {2, 3, 17, 33, 31}), both_intermediates());
  check(norm_max(op, {1, 2, 4, 19, 300}, 5), both_intermediates());
}

TEST_CASE("Padding modes across tiles", "[tiles]") {
  check({.input = {1, 3, 4, 19, 141},
         .out_channels = 4,
         .kernel = {3, 3, 5},
         .padding = {1, 1, 2},
         .padding_mode = GENERATE("reflect", "replicate", "circular")});
}

TEST_CASE("Kernels from 1 to 7 on each axis", "[tiles]") {
  const Operator op = GENERATE(Operator::conv3d, Operator::conv_transpose3d);
  for (const int size : {1, 2, 3, 4, 5, 6, 7}) {
    for (const PerAxis& kernel :
         {PerAxis(size, 1, 2), PerAxis(2, size, 1), PerAxis(1, 2, size), PerAxis(size)}) {
      check({.op = op, .input = {1, 1, 7, 9, 35}, .out_channels = 5, .kernel = kernel});
    }
  }
}

TEST_CASE("Large kernels over several blocks of channels", "[tiles]") {
  const Operator op = GENERATE(Operator::conv3d, Operator::conv_transpose3d);
  for (const int size : {4, 5, 7}) {
    check({.op = op,
           .input = {1, 17, 4, 5, 21},
           .out_channels = 9,
           .kernel = size,
           .padding = size / 2});
  }
}

TEST_CASE("Depthwise and narrow groups across tiles", "[tiles]") {
  const Operator op = GENERATE(Operator::conv3d, Operator::conv_transpose3d);
  for (const int size : {3, 5, 7}) {
    Problem problem{.op = op,
                    .input = {2, 18, 3, 19, 37},
                    .out_channels = 18,
                    .kernel = {2, size, size},
                    .padding = {1, size / 2, 1},
                    .groups = 18};
    check(problem);
    problem.groups = 6;
    problem.tail = {{.op = "instance_norm"}, {.op = "max_pool3d", .kernel_size = {2, 3, 2}}};
    check(problem, both_intermediates());
  }
}

TEST_CASE("Depthwise cubes over many planes", "[tiles]") {
  const Operator op = GENERATE(Operator::conv3d, Operator::conv_transpose3d);
  for (const int size : {3, 5}) {
    Problem problem{.op = op,
                    .input = {1, 18, 21, 11, 19},
                    .out_channels = 18,
                    .kernel = size,
                    .padding = 1,
                    .groups = 18};
    check(problem);
    problem.out_channels = 36;
    problem.tail = {{.op = "instance_norm"}, {.op = "max_pool3d", .kernel_size = {3, 2, 2}}};
    check(problem, both_intermediates());
  }
}

TEST_CASE("Strides and phases of wide layers across tiles", "[tiles]") {
  const Operator op = GENERATE(Operator::conv3d, Operator::conv_transpose3d);
  const Setups setups{
      {}, {.math = Math::tf32}, {.input = Layout::channels_last, .output = Layout::channels_last}};
  for (const int out_channels : {2, 24, 72}) {
    Problem problem{.op = op,
                    .input = {1, 20, 4, 9, 37},
                    .out_channels = out_channels,
                    .stride = 2,
                    .padding = 1};
    check(problem, setups);
    problem.tail = {{.op = "instance_norm"}};
    check(problem, both_intermediates());
    problem.tail = {{.op = "max_pool3d", .kernel_size = {2, 2, 4}}};
    check(problem);
  }
}

TEST_CASE("Small volumes with many channels", "[tiles]") {
  for (const int stride : {1, 2}) {
    const Problem problem{
        .input = {2, 100, 5, 4, 6}, .out_channels = 70, .stride = stride, .padding = 1};
    check(problem, {{}, {.math = Math::tf32}, {.intermediate = Reuse::store}});
  }
}

TEST_CASE("A depthwise layer goes to an engine that slides through it", "[tiles]") {
  Problem problem{
      .input = {0, 32, 64, 64, 64}, .out_channels = 32, .kernel = 5, .padding = 2, .groups = 32};
  const Tensors tensors = draw_tensors(problem);  // a plan needs no input values
  problem.input[0] = 2;
  const auto choice = [&](const Setup& setup) {
    return make_plan(problem, tensors, {}, setup)->engine();
  };
  const std::string sliding = runs_on_host({}) ? "simd" : "stencil";
  CHECK(choice({.without_engines = {"banded"}}) == sliding);
  CHECK((choice({}) == sliding || choice({}) == "banded"));
}

TEST_CASE("Dilation across tiles", "[tiles]") {
  const Operator op = GENERATE(Operator::conv3d, Operator::conv_transpose3d);
  for (const PerAxis& dilation : {PerAxis(2), PerAxis(3), PerAxis(1, 3, 2), PerAxis(2, 1, 9)}) {
    check({.op = op,
           .input = {1, 5, 5, 13, 75},
           .out_channels = 5,
           .padding = 2,
           .dilation = dilation});
  }
}

}  // namespace
}  // namespace voxfuse::test
