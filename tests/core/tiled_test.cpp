// The tiled engines' products along w, and when they are chosen.
#include <algorithm>
#include <string>
#include <vector>

#include "core/harness/check.hpp"
#include "support/catch.hpp"

namespace voxfuse::test {
namespace {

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
  CHECK(choice({"mma", "pipelined"}) == "tiled_winograd");
  CHECK(choice({"mma", "pipelined", "tiled_winograd"}) == "tiled");
  const bool has_mma = std::ranges::count(all_targets(), "mma", &Target::engine) > 0;
  CHECK(choice({"pipelined"}) == (has_mma ? "mma" : "tiled_winograd"));
}

}  // namespace
}  // namespace voxfuse::test
