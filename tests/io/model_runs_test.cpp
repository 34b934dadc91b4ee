// `run` on a model: the axes of its inputs, and weights that fit only in turns.
#include <cmath>

#include "large_harness.hpp"
#include "onnx_writer.hpp"
#include "support/catch.hpp"

namespace voxfuse::test {
namespace {

/// An extent of 0 is open.
void declare_input(OnnxWriter& writer, const Shape& extents) {
  auto& shape =
      *writer.graph().mutable_input(0)->mutable_type()->mutable_tensor_type()->mutable_shape();
  shape.clear_dim();
  for (const std::int64_t extent : extents) {
    auto& dim = *shape.add_dim();
    if (extent > 0) dim.set_dim_value(extent);
  }
}

TEST_CASE("an axis of one channel may stand last, in the dataset or in the model", "[onnx]") {
  const Scratch scratch;
  const std::string data = scratch / "data.h5";
  const auto run_on = [&](const Shape& port, bool is_last, const Shape& dataset,
                          const Strings& options = {}) {
    OnnxWriter writer;
    declare_input(writer, port);
    writer.floats("w", {1, 1, 2, 1, 1}, {1, -2});
    if (is_last) set_integers(writer.node("Transpose", {"x"}, "t"), "perm", {0, 4, 1, 2, 3});
    writer.node("Conv", {is_last ? "t" : "x", "w"}, "y");
    write_noisy_case(data, "{}", {{"x", dataset}});
    return run_voxfuse(
        with({"run", writer.write(scratch / "m.onnx"), "--input", data, "-o", scratch / "out.h5"},
             options));
  };
  const std::vector<double> x = noise({3, 4, 5});
  Stored expected{{1, 1, 2, 4, 5}, sizeof(float), {}};
  for (std::size_t i = 0; i < 40; ++i) expected.values.push_back(x[i] - 2 * x[i + 20]);

  const std::vector<std::pair<Shape, bool>> ports{
      {{1, 1, 3, 4, 5}, false}, {{0, 1, 0, 0, 0}, false}, {{0, 0, 0, 0, 0}, false},
      {{1, 3, 4, 5, 1}, true},  {{0, 0, 0, 0, 1}, true},  {{0, 0, 0, 0, 0}, true}};
  for (const auto& [port, is_last] : ports) {
    for (const Shape& dataset : {Shape{3, 4, 5}, Shape{3, 4, 5, 1}, Shape{1, 3, 4, 5},
                                 Shape{1, 3, 4, 5, 1}, Shape{1, 1, 3, 4, 5}}) {
      const Outcome outcome = run_on(port, is_last, dataset,
                                     dataset.size() == 4 ? Strings{"--memory", "1M"} : Strings{});
      INFO(to_string(port) << " on " << to_string(dataset) << ": " << outcome.err);
      REQUIRE(outcome.status == 0);
      check_close(read_stored(scratch / "out.h5", "/y"), expected);
    }
  }
  // Several channels would have to be reordered, and are no batch.
  check_refused(run_on({0, 1, 0, 0, 0}, false, {3, 4, 5, 2}), {"the model takes"});
  check_refused(run_on({0, 0, 0, 0, 1}, true, {3, 4, 5, 2}), {"the model takes"});
}

TEST_CASE("a model whose packed weights do not fit together is streamed", "[resident]") {
  if (!measures_memory()) return;
  // 71 MB of weights: the model has them, its graph a copy, and the whole network one in double.
  constexpr int layers = 16;
  constexpr std::int64_t channels = 202;
  const Scratch scratch;
  OnnxWriter writer;
  declare_input(writer, {1, channels, 2, 2, 2});
  std::vector<float> scaling(channels * channels * 27);
  std::string value = "x";
  for (int i = 1; i <= layers; ++i) {
    const std::string weight = "w" + std::to_string(i);
    const std::string next = i == layers ? "y" : std::to_string(i);
    for (std::int64_t c = 0; c < channels; ++c)  // equal weights would be kept once
      scaling[(c * channels + c) * 27 + 13] = std::ldexp(1.0F, i - layers / 2);
    write_bytes(scratch / weight,
                {reinterpret_cast<const char*>(scaling.data()), scaling.size() * sizeof(float)});
    writer.external(weight, {{"location", weight}});
    auto& dims = *writer.graph().mutable_initializer(i - 1)->mutable_dims();
    const Shape shape{channels, channels, 3, 3, 3};
    dims.Assign(shape.begin(), shape.end());
    set_integers(writer.node("Conv", {value, weight}, next), "pads", {1, 1, 1, 1, 1, 1});
    value = next;
  }
  write_noisy_case(scratch / "x.h5", "{}", {{"x", {1, channels, 2, 2, 2}}});
  const Strings run = alone({"run", writer.write(scratch / "m.onnx"), "--input", scratch / "x.h5",
                             "-o", scratch / "out.h5", "--type", "float64"});
  const Outcome outcome =
      Process(with({"sh", "-c", "ulimit -d 215000 && OMP_NUM_THREADS=1 exec \"$@\"", "sh"}, run))
          .wait();
  CAPTURE(outcome.out, outcome.err);
  REQUIRE(outcome.status == 0);
  CHECK(blocks_in(outcome.out) > 1);
  Stored expected = read_stored(scratch / "x.h5", "/x");
  for (double& x : expected.values) x = std::ldexp(x, layers / 2);
  check_close(read_stored(scratch / "out.h5", "/y"), expected);
}

}  // namespace
}  // namespace voxfuse::test
