// The command line's element types and layouts.
#include "storage.hpp"

#include <algorithm>
#include <cmath>

#include "cases/case_list.hpp"
#include "device.hpp"
#include "draw.hpp"
#include "harness.hpp"
#include "hdf5/output_file.hpp"
#include "support/catch.hpp"

namespace voxfuse::test {
namespace {

using cli::Layout;

TEST_CASE("each layout has the strides that its name promises") {
  const Shape shape{2, 3, 4, 5, 6};
  CHECK(cli::place(shape, "ncdhw", Layout::row_major).strides == Shape{360, 120, 30, 6, 1});
  CHECK(cli::place(shape, "ncdhw", Layout::channels_last).strides == Shape{360, 1, 90, 18, 3});
  CHECK(cli::place(shape, "ncdhw", Layout::left).strides == Shape{1, 2, 6, 24, 120});
  const cli::Placement ghosted = cli::place(shape, "ncdhw", Layout::ghosted);
  CHECK(ghosted.allocated == Shape{2, 3, 8, 9, 10});
  CHECK(ghosted.strides == Shape{2160, 720, 90, 10, 1});
  CHECK(ghosted.first == 2 * (90 + 10 + 1));
  CHECK(cli::place({2, 4, 5, 6}, "ndhw", Layout::channels_last).strides == Shape{120, 30, 6, 1});
}

TEST_CASE("an output's layout follows the axes that its tail leaves") {
  const auto cases = io::detail::parse_case_list(
      R"({"name": "a", "op": "conv3d", "input": [2, 3, 4, 5, 6], "out_channels": 1, "kernel": 1,
          "tail": [{"op": "softmax", "over": "w"}, {"op": "max", "over": "c"},
                   {"op": "sum", "over": "h", "keepdim": true}, {"op": "mean", "over": ["d"]}]})",
      "list");
  CHECK(cli::output_axes(cases[0].spec, {2, 3, 4, 5, 6}) == "nhw");
  CHECK(cli::output_axes(cases[0].spec, {3, 4, 5, 6}) == "hw");
}

TEST_CASE("ghost cells hold NaN, so that a plan that reads one fails its check") {
  const Shape shape{1, 2, 3, 4};
  const cli::DeviceArray ghosted = cli::convert(cli::draw("x", shape, {}), ElementType::float32,
                                                cli::place(shape, "cdhw", Layout::ghosted));
  ghosted.flat().read_on_host([&](const void* data) {
    const auto* values = static_cast<const float*>(data);
    CHECK(std::count_if(values, values + 336, [](float x) { return std::isnan(x); }) == 336 - 24);
  });
}

TEST_CASE("run writes the same result from every layout") {
  const std::string layout = GENERATE("channels-last", "left", "ghosted");
  for (const std::string& file : files_in(fixture("cases"))) {
    const Scratch scratch;
    const Outcome outcome =
        run_voxfuse({"run", file, "-o", scratch / "out.h5", "--layout", layout});
    CAPTURE(layout, file, outcome.err);
    REQUIRE(outcome.status == 0);
    check_close(read_stored(scratch / "out.h5", "/output"), read_stored(file, "/expected"));
  }
}

TEST_CASE("run rounds to two bytes, and refuses a value that would overflow") {
  const Scratch scratch;
  const std::vector<float> input{1.001F, -3, 70000};
  const float one = 1;
  io::detail::OutputFile file(scratch / "case.h5");
  file.set_text("op", "conv3d");
  file.write("weight", {1, 1, 1, 1, 1}, io::detail::StoredType::float32, &one);
  file.write("input", {1, 1, 1, 2}, io::detail::StoredType::float32, input.data());
  file.write("expected", {1, 1, 1, 2}, io::detail::StoredType::float32, input.data());
  file.write("large", {1, 1, 1, 3}, io::detail::StoredType::float32, input.data());
  file.commit();
  const auto run_with = [&](Strings options) {
    options.insert(options.begin(), {"run", scratch / "case.h5", "-o", scratch / "out.h5"});
    return run_voxfuse(options);
  };

  REQUIRE(run_with({"--type", "float16"}).status == 0);
  Stored output = read_stored(scratch / "out.h5", "/output");
  CHECK(output.element_bytes == 2);
  CHECK(output.values == std::vector<double>{1 + 0x1p-10, -3});

  const std::string large = scratch / "case.h5:/large";
  check_refused(run_with({"--type", "float16", "--input", large}),
                {"70000", "too large for float16"});
  REQUIRE(run_with({"--type", "bfloat16", "--input", large}).status == 0);
  output = read_stored(scratch / "out.h5", "/output");
  CHECK(output.element_bytes == 4);
  CHECK(output.values == std::vector<double>{1, -3, 70144});
}

}  // namespace
}  // namespace voxfuse::test
