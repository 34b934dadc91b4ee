// Case files whose results others computed, through `voxfuse run`.
#include <nlohmann/json.hpp>

#include "harness.hpp"
#include "support/catch.hpp"

namespace voxfuse::test {
namespace {

using nlohmann::json;

/// Runs a case with the planner's own choice, and then on each engine that takes it.
void check_on_every_engine(const std::string& file) {
  Strings choices = engines();
  choices.insert(choices.begin(), "");
  for (const std::string& engine : choices) {
    const Scratch scratch;
    const Outcome outcome =
        run_voxfuse({"run", file, "-o", scratch / "out.h5", "--engine", engine});
    CAPTURE(file, engine, outcome.err);
    const bool may_decline = !engine.empty() && engine != "portable";
    if (may_decline && outcome.err.starts_with("voxfuse: engine: ")) continue;
    CHECK(outcome.status == 0);
    if (outcome.status == 2) continue;
    CHECK_THAT(outcome.out, contains("engine " + engine));
    check_close(read_stored(scratch / "out.h5", "/output"), read_stored(file, "/expected"));
  }
}

TEST_CASE("results agree with PyTorch's") {
  const Strings files = files_in(fixture("cases"));
  REQUIRE(files.size() == 15);
  for (const std::string& file : files) check_on_every_engine(file);
}

TEST_CASE("a case that MATLAB saved gets back the axes that it left out") {
  const Scratch scratch;
  const Outcome outcome = run_voxfuse({"run", fixture("matlab_case.mat"), "-o", scratch / "o.h5"});
  CAPTURE(outcome.err);
  REQUIRE(outcome.status == 0);
  Stored expected = read_stored(fixture("matlab_case.mat"), "/expected");
  expected.shape = {1, 3, 1, 10, 12};
  check_close(read_stored(scratch / "o.h5", "/output"), expected);
}

TEST_CASE("results agree with ONNX's tests", "[outside]") {
  if (outside_data("").empty()) return skip("VOXFUSE_TEST_DATA is not set");
  const Strings files = files_in(outside_data("onnx"));
  REQUIRE(files.size() >= 46);
  for (const std::string& file : files) check_on_every_engine(file);
}

TEST_CASE("results agree on the layers of a trained network", "[outside]") {
  if (outside_data("").empty()) return skip("VOXFUSE_TEST_DATA is not set");
  check_on_every_engine(outside_data("network/layer_conv.h5"));
  check_on_every_engine(outside_data("network/layer_transpose.h5"));
}

Shape shape_from(const json& extents) {
  Shape shape;
  for (const json& extent : extents) shape.push_back(extent.get<std::int64_t>());
  return shape;
}

/// A number, or a list's numbers as "1, 0, 1".
std::string value_text(const json& value) {
  if (!value.is_array()) return value.dump();
  std::string text;
  for (const json& number : value) text += (text.empty() ? "" : ", ") + number.dump();
  return text;
}

TEST_CASE("arguments get PyTorch's verdict", "[outside]") {
  if (outside_data("").empty()) return skip("VOXFUSE_TEST_DATA is not set");
  const json entries = json::parse(read_bytes(outside_data("invalid.json")));
  REQUIRE(entries.size() >= 74);
  for (const json& entry : entries) {
    INFO(entry["name"] << ": " << entry["cause"]);
    json attributes;
    for (const char* key : {"op", "stride", "padding", "dilation", "output_padding", "groups"}) {
      attributes[key] = entry[key];
    }
    std::map<std::string, Shape> datasets;
    for (const char* key : {"input", "weight", "bias"}) {
      if (!entry[key].is_null()) datasets[key] = shape_from(entry[key]);
    }
    const Scratch scratch;
    write_case(scratch / "case.h5", attributes, datasets);
    const Outcome outcome = run_voxfuse({"run", scratch / "case.h5", "-o", scratch / "out.h5"});

    if (entry["verdict"] == "accept") {
      CAPTURE(outcome.err);
      REQUIRE(outcome.status == 0);
      CHECK(read_stored(scratch / "out.h5", "/output").shape == shape_from(entry["output"]));
    } else {
      const auto argument = entry["argument"].get<std::string>();
      check_refused(outcome, {"voxfuse: " + argument + ": ", value_text(entry[argument])});
      CHECK(scratch.names() == Strings{"case.h5"});
    }
  }
}

}  // namespace
}  // namespace voxfuse::test
