// The options of `run`, `inspect` and `bench` for a model.
#include <nlohmann/json.hpp>

#include "onnx_writer.hpp"
#include "support/catch.hpp"

namespace voxfuse::test {
namespace {

using nlohmann::json;

/// y = x + 3 z, with the 3 in an external file, and the output "/head/labels" of indices.
struct TwoInputs {
  TwoInputs() {
    OnnxWriter writer;
    writer.input("z");
    writer.external("three", {{"location", "weights"}});
    writer.node("Mul", {"z", "three"}, "product");
    writer.node("Add", {"x", "product"}, "y");
    writer.node("ArgMax", {"y"}, "/head/labels");
    writer.graph().add_output()->set_name("/head/labels");
    writer.write(model);
    write_bytes(scratch / "weights", {"\0\0\x40\x40", 4});
    write_case(data, json::object(),
               {{"x", {1, 1, 3, 2, 2}}, {"z", {3, 2, 2}}, {"deep", {4, 2, 2}}, {"flat", {2, 2}}});
  }

  [[nodiscard]] Outcome run(const Strings& inputs, const std::string& output = "out.h5") const {
    Strings arguments{"run", model, "-o", scratch / output};
    for (const std::string& input : inputs) arguments.insert(arguments.end(), {"--input", input});
    return run_voxfuse(arguments);
  }

  Scratch scratch;
  std::string model = scratch / "model.onnx";
  std::string data = scratch / "a=b.h5";
};

TEST_CASE_METHOD(TwoInputs, "run takes a model's inputs by name", "[onnx]") {
  for (const Strings& inputs : {Strings{"z=" + data + ":/z", "x=" + data + ":/x"},
                                Strings{"x=" + data, data + ":/z"}, Strings{data}}) {
    const Outcome outcome = run(inputs);
    CAPTURE(inputs, outcome.err);
    REQUIRE(outcome.status == 0);
    const Stored y = read_stored(scratch / "out.h5", "/y");
    CHECK(y.shape == Shape{1, 1, 3, 2, 2});
    CHECK(y.values == std::vector<double>(12, 4));
    CHECK(read_stored(scratch / "out.h5", "/head/labels").values == std::vector<double>(12, 0));
    CHECK_THAT(run_voxfuse({"inspect", scratch / "out.h5:/head/labels"}).out, contains("int64"));
    std::filesystem::remove(scratch / "out.h5");
  }
}

TEST_CASE_METHOD(TwoInputs, "a model's outputs are written in blocks too", "[onnx]") {
  const Strings arguments{"run",      model, "--input", data, "-o", scratch / "out.h5",
                          "--memory", "64M"};
  const Outcome outcome = run_voxfuse(arguments);
  CHECK_THAT(outcome.out, contains(":/head/labels (1, 1, 3, 2, 2) int64"));
  CHECK(read_stored(scratch / "out.h5", "/y").values == std::vector<double>(12, 4));
  CHECK(read_stored(scratch / "out.h5", "/head/labels").element_bytes == 8);
}

TEST_CASE("an empty batch gives empty outputs of the right shapes", "[onnx]") {
  const Scratch scratch;
  write_case(scratch / "in.h5", json::object(), {{"x", {0, 4, 3, 4, 3}}});
  const Path expected = fixture("onnx/layers.h5");
  for (const Strings& options : {Strings{}, Strings{"--memory", "64M"}}) {
    for (const std::string way : {"script_11_open", "dynamo_25_open"}) {
      Strings arguments{"run",     fixture("onnx/layers." + way + ".onnx"),
                        "--input", scratch / "in.h5",
                        "-o",      scratch / "out.h5"};
      arguments.insert(arguments.end(), options.begin(), options.end());
      const Outcome outcome = run_voxfuse(arguments);
      CAPTURE(way, options, outcome.err);
      REQUIRE(outcome.status == 0);
      for (int output = 0; output < 16; ++output) {
        const std::string name = "/y" + std::to_string(output);
        Shape shape = read_stored(expected, name).shape;
        shape[0] = 0;
        CHECK(read_stored(scratch / "out.h5", name).shape == shape);
      }
    }
  }
}

TEST_CASE_METHOD(TwoInputs, "outputs that one file cannot hold are refused", "[onnx]") {
  OnnxWriter writer;
  writer.node("Relu", {"x"}, "y");
  writer.node("Abs", {"x"}, "y/z");
  writer.graph().add_output()->set_name("y/z");
  writer.write(model);
  check_refused(run({data + ":/x"}), {R"(out.h5: cannot hold both "y" and "y/z")"});
}

TEST_CASE_METHOD(TwoInputs, "indices that are cast to float are written as floats", "[onnx]") {
  OnnxWriter writer;
  writer.node("ArgMax", {"x"}, "indices");
  writer.cast("indices", "y", proto::TensorProto::FLOAT);
  writer.write(model);
  REQUIRE(run({data + ":/x"}).status == 0);
  CHECK(read_stored(scratch / "out.h5", "/y").element_bytes == 4);
}

TEST_CASE_METHOD(TwoInputs, "run names the input that is wrong", "[onnx]") {
  const std::string x = "x=" + data;
  check_refused(run({x}), {"--input", "missing for \"z\" (N, 1, D, 2, 2)"});
  check_refused(run({x, x, "z=" + data}), {"input \"x\"", "has shape (1, 2, 3,"});
  check_refused(run({x, "zz=" + data}), {"input \"zz\"", "is not one of"});
  check_refused(run({data + ":/x"}), {"must name one of x, z"});
  check_refused(run({x, "z=" + data + ":/deep"}), {"input \"z\"", "D is already 3"});
  check_refused(run({x, "z=" + data + ":/flat"}), {"has shape (2, 2); the model takes"});
  check_refused(run({x, "z=" + data + ":/absent"}), {"/absent"});
}

TEST_CASE_METHOD(TwoInputs, "no output replaces a model, its weights or an input", "[onnx]") {
  std::filesystem::create_hard_link(scratch / "weights", scratch / "twin");
  for (const char* output : {"model.onnx", "weights", "twin", "a=b.h5"}) {
    const std::string before = read_bytes(scratch / output);
    check_refused(run({data}, output), {"would overwrite the input"});
    CHECK(read_bytes(scratch / output) == before);
  }
  check_refused(run_voxfuse({"bench", model, "--json", scratch / "weights"}), {"would overwrite"});
}

TEST_CASE_METHOD(TwoInputs, "inspect plans a model for the shapes that are given", "[onnx]") {
  const Outcome assumed = run_voxfuse({"inspect", model});
  CHECK_THAT(assumed.out, contains("x (N, 1, D, 2, 2), here (1, 1, 64, 2, 2)"));
  CHECK_THAT(assumed.out, contains("memory"));
  const Outcome given = run_voxfuse({"inspect", model, "--shape", "z=2,1,5,2,2", "--json"});
  REQUIRE(given.status == 0);
  const json report = json::parse(given.out);
  CHECK(report.at("inputs").at("x") == json{2, 1, 5, 2, 2});
  CHECK(report.at("outputs").at("/head/labels") == json{1, 1, 5, 2, 2});
  CHECK(report.at("peak_bytes") >= (3 * 40 + 20) * 4);
  for (const char* shape : {"", "z=1,1,0,2,2", "1,1,2,2,2,", "1,1,many,2,2"}) {
    check_refused(run_voxfuse({"inspect", model, "--shape", shape}), {"--shape"});
  }
}

TEST_CASE("bench times a model and each of its passes", "[onnx]") {
  const Scratch scratch;
  const Outcome outcome = run_voxfuse(
      {"bench", fixture("onnx/dynunet.script_17_fixed.onnx"), "--runs", "1", "--check", "--profile",
       "--set-weights", "--json", scratch / "ms.json", "--details", scratch / "all.json"});
  REQUIRE(outcome.status == 0);
  const json details = json::parse(read_bytes(scratch / "all.json")).at("dynunet.script_17_fixed");
  CHECK(json::parse(read_bytes(scratch / "ms.json")).front() == details.at("ms"));
  CHECK(details.at("set_weights_ms") > 0);
  CHECK(details.at("max_error") > 0);
  CHECK(details.at("max_error") < 2e-5);
  CHECK(details.at("passes").size() >= 14);  // its convolutions
  CHECK_THAT(outcome.out, contains(details.at("passes").back().at("pass").get<std::string>()));
}

TEST_CASE_METHOD(TwoInputs, "options for the other kind of file are refused", "[onnx]") {
  check_refused(run_voxfuse({"bench", model, "--engine", "portable"}), {"does not apply"});
  check_refused(run_voxfuse({"inspect", data, "--shape", "1"}), {"only to a model"});
  check_refused(run_voxfuse({"run", data, "--profile", "-o", scratch / "o"}), {"only to a model"});
}

}  // namespace
}  // namespace voxfuse::test
