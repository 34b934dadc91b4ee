// Models that are not supported, or are damaged.
#include <cmath>
#include <random>

#include "onnx_writer.hpp"
#include "support/catch.hpp"

namespace voxfuse::test {
namespace {

Outcome inspect_written(const OnnxWriter& writer) {
  const Scratch scratch;
  return run_voxfuse({"inspect", writer.write(scratch / "model.onnx"), "--shape", "1,1,2,2,2"});
}

TEST_CASE("all that is not supported is listed at once", "[onnx]") {
  OnnxWriter writer;
  writer.floats("scales", {5}, {1, 1, 2, 2, 2});
  writer.node("RoiAlign", {"x"}, "a");
  writer.node("RoiAlign", {"a"}, "b");
  writer.node("Fused", {"b"}, "c").set_domain("com.example");
  auto& resize = writer.node("Resize", {"c", "", "scales"}, "d");
  set_text(resize, "mode", "lanczos");
  set_text(resize, "sharpen", "much");
  auto& pool = writer.node("AveragePool", {"d"}, "e");
  pool.add_output("where");
  set_text(pool, "auto_pad", "SAME");
  writer.node("Conv", {"e", "x"}, "f");
  writer.node("Relu", {"f", "where"}, "y");
  check_refused(
      inspect_written(writer),
      {"8 problems", R"(RoiAlign: the operator is not supported [nodes "a", "b"])",
       "com.example.Fused", "mode is lanczos (supported: nearest, linear, cubic) [node \"d\"]",
       "attribute sharpen", "auto_pad is SAME (", "AveragePool: output 2",
       "Conv: input 2 is supported only as a constant", "input 2 is one too many"});
}

TEST_CASE("a node that no output needs may be of any kind", "[onnx]") {
  OnnxWriter writer(40);
  writer.node("RoiAlign", {"x"}, "unused");
  writer.node("Dropout", {"x"}, "y").add_output("mask");
  CHECK(inspect_written(writer).status == 0);
}

TEST_CASE("an inconsistent model is refused with its cause", "[onnx]") {
  OnnxWriter writer;
  std::string cause;
  SECTION("an old opset") {
    writer = OnnxWriter(6);
    writer.node("Relu", {"x"}, "y");
    cause = "opset 6 is too old";
  }
  SECTION("no node for the output") { cause = "\"y\" is used, but nothing before defines it"; }
  SECTION("a cycle") {
    writer.node("Add", {"x", "y"}, "y");
    cause = "nothing before defines it";
  }
  SECTION("one name for two results") {
    writer.node("Relu", {"x"}, "y");
    writer.node("Abs", {"x"}, "y");
    cause = "\"y\" is defined twice";
  }
  SECTION("a shape that claims more than the file holds") {
    writer.floats("w", {100'000, 100'000}, {1, 2});
    cause = "tensor \"w\": it has 2 values";
  }
  SECTION("a shape that overflows") {
    writer.floats("w", {0, INT64_MAX, INT64_MAX}, {});
    cause = "too many elements";
  }
  SECTION("a missing input") {
    writer.node("Conv", {"x"}, "y");
    cause = "Conv: input 2 is missing";
  }
  SECTION("an attribute of the wrong type") {
    set_text(writer.node("Softmax", {"x"}, "y"), "axis", "c");
    cause = "attribute axis must be numeric";
  }
  SECTION("weights for other channels") {
    writer.floats("w", {1, 2, 1, 1, 1}, {1, 2});
    writer.node("Conv", {"x", "w"}, "y");
    cause = "for x (1, 1, 2, 2, 2): Conv: its weight of shape (1, 2, 1, 1, 1) is for 2 input";
  }
  SECTION("a constant of terabytes") {
    writer.integers("shape", {1 << 20, 1 << 20});
    writer.node("ConstantOfShape", {"shape"}, "y");
    cause = "out of all proportion";
  }
  SECTION("a constant that doubles without end") {
    writer.floats("0", {1}, {1});
    for (int i = 0; i < 60; ++i) {
      const std::string name = std::to_string(i);
      set_integers(writer.node("Concat", {name, name}, i < 59 ? std::to_string(i + 1) : "y"),
                   "axis", {0});
    }
    cause = "out of all proportion";
  }
  SECTION("padding of millions of voxels") {
    writer.integers("pads", {0, 0, 0, 0, 0, 0, 0, 0, 0, 4'000'000});
    writer.node("Pad", {"x", "pads"}, "y");
    cause = "out of all proportion";
  }
  SECTION("constants that are too large only together") {
    writer.integers("shape", {1 << 23});
    for (const char* name : {"a", "b", "c"}) writer.node("ConstantOfShape", {"shape"}, name);
    writer.node("Sum", {"a", "b", "c"}, "y");
    cause = "are, all together, out of all proportion";
  }
  SECTION("scattered indices of another rank") {
    writer.integers("indices", {0});
    writer.node("ScatterElements", {"x", "indices", "x"}, "y");
    cause = "its indices of shape (1) do not suit";
  }
  SECTION("a pool that is wider than its input") {
    set_integers(writer.node("MaxPool", {"x"}, "y"), "kernel_shape", {1, 3, 1});
    cause = "MaxPool: its kernel spans 3 along axis 3";
  }
  SECTION("a pool's wide padding") {
    auto& pool = writer.node("AveragePool", {"x"}, "y");
    set_integers(pool, "kernel_shape", {2, 2, 2});
    set_integers(pool, "pads", {0, 0, 0, 0, 0, 2});
    cause = "AveragePool: its pads leave a window with only padding";
  }
  SECTION("what only the graph refuses") {
    writer.floats("low", {}, {std::nanf("")});
    writer.node("Clip", {"x", "low"}, "y");
    cause = R"(Clip: it has a bound that is NaN [node "y"])";
  }
  SECTION("an equation for other factors") {
    writer.floats("w", {2}, {1, 2});
    set_text(writer.node("Einsum", {"w"}, "y"), "equation", "ij->i");
    cause = "the equation \"ij->i\" does not suit";
  }
  SECTION("a gathered point outside the tensor") {
    writer.integers("point", {0, 0, 2});
    writer.node("GatherND", {"x", "point"}, "y");
    cause = "there is no index 2 along axis 2";
  }
  SECTION("a gathered point of too many axes") {
    writer.integers("point", {0, 0, 0, 0, 0, 0});
    writer.node("GatherND", {"x", "point"}, "y");
    cause = "its indices do not suit";
  }
  SECTION("a division of shapes by zero") {
    writer.integers("zero", {0});
    writer.node("Div", {"zero", "zero"}, "y");
    cause = "divides an integer by 0";
  }
  check_refused(inspect_written(writer), {"model.onnx", cause});
}

TEST_CASE("a function that cannot be inlined is refused with its cause", "[onnx]") {
  OnnxWriter writer;
  auto& call = writer.node("F0", {"x"}, "y");
  std::string cause = "must first be inlined";
  SECTION("overloads") {
    writer.function("F0", {"Relu"});
    writer.function("F0", {"Abs"});
  }
  SECTION("an attribute's default") {
    auto& alpha = *writer.function("F0", {"Elu"}).mutable_node(0)->add_attribute();
    alpha.set_name("alpha");
    alpha.set_ref_attr_name("scale");
  }
  SECTION("an input too many") {
    writer.function("F0", {"Relu"});
    call.add_input("x");
    cause = "more inputs or outputs";
  }
  SECTION("an operator within it") {
    writer.function("F0", {"RoiAlign"});
    cause = R"(RoiAlign: the operator is not supported [node "F0/RoiAlign"])";
  }
  SECTION("recursion") {
    writer.function("F0", {"F0"});
    cause = "call themselves";
  }
  SECTION("calls that double without end") {
    for (int i = 0; i < 60; ++i) {
      writer.function('F' + std::to_string(i), Strings(2, 'F' + std::to_string(i + 1)));
    }
    cause = "out of all proportion";
  }
  check_refused(inspect_written(writer), {"model.onnx", cause});
}

TEST_CASE("external weights come only from the model's folder", "[onnx]") {
  const Scratch scratch;
  std::filesystem::create_directories(scratch / "model/below");
  for (const char* file : {"outside", "model-outside", "model/below/inside"}) {
    write_bytes(scratch / file, std::string(8, '\0'));
  }
  std::filesystem::create_symlink("../model-outside", scratch / "model/out");
  std::filesystem::create_directory_symlink("..", scratch / "model/up");
  std::filesystem::create_symlink("below/inside", scratch / "model/in");
  const auto with = [&](const std::map<std::string, std::string>& entries) {
    OnnxWriter writer;
    writer.external("w", entries);
    writer.node("Add", {"x", "w"}, "y");
    return run_voxfuse({"inspect", writer.write(scratch / "model/model.onnx")});
  };
  CHECK(with({{"location", "below/inside"}, {"offset", "4"}, {"length", "4"}}).status == 0);
  CHECK(with({{"location", "in"}}).status == 0);
  for (const std::string& location :
       Strings{"../outside", "below/../../outside", scratch / "outside", "out", "up/outside"}) {
    check_refused(with({{"location", location}}), {"only from the model's own folder"});
  }
  check_refused(with({{"location", "absent"}}), {"tensor \"w\"", "\"absent\" cannot be read"});
  check_refused(with({{"location", "below"}}), {"not a regular file"});
  check_refused(with({}), {"no proper name"});
  check_refused(with({{"location", "in"}, {"offset", "5"}}), {"cut short"});
  check_refused(with({{"location", "in"}, {"offset", "-4"}}), {"a number of bytes"});
  check_refused(with({{"location", "in"}, {"length", "8"}}), {"its shape needs 4"});
}

TEST_CASE("a file that is no whole model is refused", "[onnx]") {
  const Scratch scratch;
  const auto with = [&](const std::string& bytes) {
    write_bytes(scratch / "model.onnx", bytes);
    return run_voxfuse({"inspect", scratch / "model.onnx"});
  };
  check_refused(with(read_bytes(fixture("datasets.h5"))), {"is not an ONNX model"});
  check_refused(with("PK\3\4"), {"torch.onnx.export"});
  const std::string whole = read_bytes(fixture("onnx/statistics_11.onnx"));
  for (std::size_t size = 0; size < whole.size(); size += size + 20 < whole.size() ? 17 : 1) {
    CAPTURE(size);
    const Outcome outcome = with(whole.substr(0, size));
    check_refused(outcome, {size == 0 ? "is empty" : "truncated"});
  }
}

TEST_CASE("a model with changed bytes is planned or refused", "[onnx]") {
  const Scratch scratch;
  std::mt19937 generator(7);  // NOLINT(bugprone-random-generator-seed): the same on every run
  int refusals = 0;
  for (const std::string name :
       {"constants_21", "movement_25", "resizes_19", "windows_22", "assignments_18", "functions_18",
        "many_axes_18", "scatters_18", "old_forms_7", "folds_21"}) {
    const std::string whole = read_bytes(fixture("onnx/" + name + ".onnx"));
    for (int trial = 0; trial < 60; ++trial) {
      std::string bytes = whole;
      char& byte = bytes[generator() % bytes.size()];
      byte = static_cast<char>(byte ^ 1 << generator() % 8);
      write_bytes(scratch / "model.onnx", bytes);
      CAPTURE(name, trial);
      const Outcome outcome = run_voxfuse({"inspect", scratch / "model.onnx"});
      if (outcome.status == 0) continue;
      check_refused(outcome, {});
      ++refusals;
    }
  }
  CHECK(refusals > 100);
}

}  // namespace
}  // namespace voxfuse::test
