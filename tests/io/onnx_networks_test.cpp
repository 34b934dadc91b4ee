// Models whose results others computed, through `voxfuse run`.
#include <algorithm>
#include <cmath>
#include <functional>
#include <nlohmann/json.hpp>
#include <random>

#include "onnx_writer.hpp"
#include "support/catch.hpp"

namespace voxfuse::test {
namespace {

using nlohmann::json;

json inspected(const std::string& file) {
  const Outcome outcome = run_voxfuse({"inspect", file, "--json"});
  CAPTURE(outcome.err);
  REQUIRE(outcome.status == 0);
  return json::parse(outcome.out);
}

/// `tensors` has the model's inputs and its expected outputs, under their names.
void check_model(const std::string& model, const std::string& tensors,
                 const Strings& options = {}) {
  const Scratch scratch;
  Strings arguments{"run", model, "--input", tensors, "-o", scratch / "out.h5"};
  arguments.insert(arguments.end(), options.begin(), options.end());
  const Outcome outcome = run_voxfuse(arguments);
  CAPTURE(model, options, outcome.err);
  CHECK(outcome.status == 0);
  if (outcome.status != 0) return;

  const json written = inspected(scratch / "out.h5").at("datasets");
  CHECK(!written.empty());
  for (const auto& dataset : written.items()) {
    const std::string& name = dataset.key();
    CAPTURE(name);
    const Stored result = read_stored(scratch / "out.h5", name);
    const Stored expected = read_stored(tensors, name);
    REQUIRE(result.shape == expected.shape);
    double largest = 0;
    double error = 0;
    for (std::size_t i = 0; i < result.values.size(); ++i) {
      largest = std::max(largest, std::abs(expected.values[i]));
      const double difference = std::abs(result.values[i] - expected.values[i]);
      error = std::isnan(difference) ? HUGE_VAL : std::max(error, difference);
    }
    CHECK(error <= 2e-5 * largest);
  }
}

/// Every fixture NAME.onnx or NAME.EXPORT.onnx, whose tensors are in NAME.h5.
void check_fixtures(const std::string& name, std::size_t count, const Strings& options = {}) {
  Strings models = files_in(fixture("onnx"));
  std::erase_if(models, [&](const std::string& file) {
    return !file.ends_with(".onnx") || !Path(file).filename().string().starts_with(name + '.');
  });
  CHECK(models.size() == count);
  for (const std::string& model : models) {
    check_model(model, fixture("onnx/" + name + ".h5"), options);
  }
}

TEST_CASE("each ONNX operator agrees with ONNX Runtime", "[onnx]") {
  for (const char* name :
       {"assignments_18", "constants_21",  "functions_18",  "indexing_18",  "infinities_20",
        "logic_19",       "many_axes_18",  "movement_11",   "movement_25",  "pointwise_24",
        "resizes_19",     "statistics_11", "statistics_23", "windows_22",   "folds_21",
        "integers_21",    "old_forms_7",   "old_forms_9",   "old_forms_10", "scatters_18"}) {
    check_fixtures(name, 1);
    check_fixtures(name, 1, {"--layout", "ghosted", "--type", "float64"});
  }
}

TEST_CASE("layers from both exporters agree with PyTorch", "[onnx]") {
  check_fixtures("layers", 4);
  check_fixtures("spelt", 4);
  check_fixtures("walls", 3);
  check_fixtures("walls", 3, {"--memory", "64M"});
  check_fixtures("layers", 4, {"--layout", "left"});
}

TEST_CASE("MONAI's networks from both exporters agree with PyTorch", "[onnx]") {
  for (const char* name : {"unet", "dynunet", "segresnet", "mednext"}) {
    check_fixtures(name, 2);
    check_fixtures(name, 2, {"--layout", "channels-last"});
  }
}

TEST_CASE("MONAI's VNet from both exporters agrees with ONNX Runtime", "[onnx]") {
  const Scratch scratch;
  std::minstd_rand generator;  // NOLINT(bugprone-random-generator-seed): as the fixtures' script
  std::vector<float> weights(1'000'000);
  for (float& weight : weights) weight = (static_cast<float>(generator() % 2048) - 1024) / 32768;
  write_bytes(scratch / "drawn.data",
              {reinterpret_cast<const char*>(weights.data()), weights.size() * sizeof(float)});
  for (const std::string name : {"onnx/vnet_script_17_open", "onnx/vnet_dynamo_20_fixed"}) {
    write_bytes(scratch / "vnet.onnx", read_bytes(fixture(name + ".onnx")));
    check_model(scratch / "vnet.onnx", fixture(name + ".h5"));
  }
}

TEST_CASE("what an exporter spells out becomes one step", "[onnx]") {
  for (const std::string way :
       {"script_11_open", "script_20_fixed", "dynamo_18_fixed", "dynamo_25_open"}) {
    const std::string passes = inspected(fixture("onnx/spelt." + way + ".onnx")).at("description");
    CAPTURE(way);
    for (const char* step : {"gelu", "silu", "mish", "hardswish", "softsign", "normalise"}) {
      CHECK_THAT(passes, contains(step));
    }
    for (const char* part : {"erf", "sigmoid", "tanh", "clamp", "abs", "sqrt", "copy"}) {
      CHECK_THAT(passes, !contains(part));
    }
  }
}

TEST_CASE("circular padding and spectral norms take no pass, from either exporter", "[onnx]") {
  check_fixtures("periodic", 3);
  for (const std::string way : {"script_9_fixed", "script_17_open", "dynamo_20_fixed"}) {
    const Outcome outcome =
        run_voxfuse({"inspect", fixture("onnx/periodic." + way + ".onnx"), "--shape", "1,2,3,4,5"});
    CAPTURE(way);
    CHECK_THAT(outcome.out, contains("pass 3:") && !contains("pass 4:"));
  }
}

TEST_CASE("a transposed convolution's output_shape may begin with n and c", "[onnx]") {
  const Scratch scratch;
  write_case(scratch / "in.h5", json::object(), {{"x", {1, 1, 1, 2, 2}}});
  OnnxWriter writer;
  writer.floats("w", {1, 1, 1, 1, 3}, {1, 2, 4});
  auto& layer = writer.node("ConvTranspose", {"x", "w"}, "y");
  set_integers(layer, "strides", {1, 1, 2});
  set_integers(layer, "output_shape", {1, 1, 1, 2, 4});
  REQUIRE(run_voxfuse({"run", writer.write(scratch / "model.onnx"), "--input", scratch / "in.h5",
                       "-o", scratch / "out.h5"})
              .status == 0);
  CHECK(read_stored(scratch / "out.h5", "/y").values ==
        std::vector<double>{2, 5, 2, 4, 2, 5, 2, 4});
}

TEST_CASE("an operator on constants takes no pass", "[onnx]") {
  const Scratch scratch;
  OnnxWriter writer;
  writer.floats("logits", {2}, {1, 2});
  writer.node("Softmax", {"logits"}, "shares");
  writer.node("Mul", {"x", "shares"}, "y");
  CHECK_THAT(run_voxfuse({"inspect", writer.write(scratch / "model.onnx")}).out,
             contains("pass 1:") && !contains("softmax"));
}

TEST_CASE("a model may have any number of masks of its input's size", "[onnx]") {
  const Scratch scratch;
  OnnxWriter writer;
  constexpr int masks = 100;  // which have 26 million elements
  writer.node("Shape", {"x"}, "shape");
  writer.floats("row", {2}, {1, 0});
  std::string value = "x";
  for (int i = 1; i <= masks; ++i) {
    const std::string name = std::to_string(i);
    const std::string mask = writer.node("Expand", {"row", "shape"}, "mask " + name).output(0);
    value = writer.node("Add", {value, mask}, i < masks ? name : "y").output(0);
  }
  write_case(scratch / "in.h5", json::object(), {{"x", {1, 1, 1 << 16, 2, 2}}});
  const Outcome outcome = run_voxfuse({"run", writer.write(scratch / "model.onnx"), "--input",
                                       scratch / "in.h5", "-o", scratch / "out.h5"});
  CAPTURE(outcome.err);
  REQUIRE(outcome.status == 0);
  const std::vector<double> y = read_stored(scratch / "out.h5", "/y").values;
  CHECK(std::vector(y.end() - 2, y.end()) == std::vector<double>{1 + masks, 1});
}

TEST_CASE("a spelt-out GELU is known by its constants in the file's own type", "[onnx]") {
  const Scratch scratch;
  const auto passes_with = [&](const std::function<void(proto::TensorProto&)>& set_root) {
    OnnxWriter writer;
    set_root(writer.floats("root", {}, {}));
    writer.floats("one", {}, {1});
    writer.floats("half", {}, {0.5});
    writer.node("Div", {"x", "root"}, "a");
    writer.node("Erf", {"a"}, "b");
    writer.node("Add", {"b", "one"}, "c");
    writer.node("Mul", {"x", "c"}, "d");
    writer.node("Mul", {"d", "half"}, "y");
    return inspected(writer.write(scratch / "model.onnx")).at("description").get<std::string>();
  };
  const auto with_bits = [&](int type, int bits) {
    return passes_with([&](proto::TensorProto& root) {
      root.set_data_type(type);
      root.add_int32_data(bits);
    });
  };
  CHECK_THAT(with_bits(proto::TensorProto::FLOAT16, 0x3da8), contains("gelu"));
  CHECK_THAT(with_bits(proto::TensorProto::BFLOAT16, 0x3fb5), contains("gelu"));
  CHECK_THAT(with_bits(proto::TensorProto::FLOAT16, 0x3da9), !contains("gelu"));
  CHECK_THAT(passes_with([](proto::TensorProto& root) { root.add_float_data(1.4140625); }),
             !contains("gelu"));
}

TEST_CASE("SYMNet and two networks on a brain scan give their expected results", "[onnx_outside]") {
  if (outside_data("").empty()) return skip("VOXFUSE_TEST_DATA is not set");
  for (const std::string name : {"symnet", "tiny_unet", "tiny_segresnet"}) {
    check_model(outside_data("network/" + name + ".onnx"),
                outside_data("network/" + name + "_case.h5"));
  }
}

TEST_CASE("MeshNet, published with opset 9, is planned", "[onnx_outside]") {
  if (outside_data("").empty()) return skip("VOXFUSE_TEST_DATA is not set");
  const json report = inspected(outside_data("network/meshnet_opset9.onnx"));
  CHECK(report.at("opset") == 9);
  CHECK(report.at("outputs").front() == json{1, 3, 256, 256, 256});
}

}  // namespace
}  // namespace voxfuse::test
