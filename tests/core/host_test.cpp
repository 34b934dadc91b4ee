// The host engines' tiles, which are far larger than a GPU's.
#include "core/harness/check.hpp"
#include "support/catch.hpp"

namespace voxfuse::test {
namespace {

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
