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
       {"assignments_18", "constants_21", "functions_18", "indexing_18", "infinities_20",
        "logic_19", "many_axes_18", "movement_11", "movement_25", "pointwise_24", "resizes_19",
        "statistics_11", "statistics_23", "windows_22"}) {
    check_fixtures(name, 1);
    check_fixtures(name, 1, {"--layout", "ghosted", "--type", "float64"});
  }
}

TEST_CASE("layers from both exporters agree with PyTorch", "[onnx]") {
  check_fixtures("layers", 4);
  check_fixtures("spelt", 4);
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

}  // namespace
}  // namespace voxfuse::test
