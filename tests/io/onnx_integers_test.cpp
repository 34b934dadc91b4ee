// Integers are exact, or their node is refused.
#include "onnx_writer.hpp"
#include "support/catch.hpp"

namespace voxfuse::test {
namespace {

using Type = proto::TensorProto;

TEST_CASE("integers that could wrap around or be rounded are refused", "[onnx]") {
  const Scratch scratch;
  OnnxWriter writer;
  set_integers(writer.node("ArgMax", {"x"}, "labels"), "axis", {2});  // up to 299
  Strings arguments{"inspect", scratch / "model.onnx", "--shape", "1,1,300,2,2"};
  std::string cause;
  SECTION("a cast to fewer bits") {
    writer.cast("labels", "y", Type::UINT8);
    cause = "Cast: its result may range from 0 to 299, where uint8 would wrap around";
  }
  SECTION("a difference of unsigned numbers") {
    writer.cast("labels", "words", Type::UINT16);
    writer.integer("one", Type::UINT16, 1);
    writer.node("Sub", {"words", "one"}, "y");
    cause = "Sub: its result may range from -1 to 298";
  }
  SECTION("a power") {
    writer.integers("three", {3});
    writer.node("Pow", {"labels", "three"}, "y");
    cause =
        "Pow: its int64 values may reach 26730899, and float32 holds integers exactly only up "
        "to 16777216; run the model in float64";
  }
  SECTION("a sum") {
    writer.node("ReduceSumSquare", {"labels"}, "y");
    arguments.insert(arguments.end(), {"--type", "float16"});
    cause = "ReduceSumSquare: its int64 values may reach 357604, and float16";
  }
  SECTION("indices") {
    writer.node("Identity", {"labels"}, "y");
    arguments.insert(arguments.end(), {"--type", "bfloat16"});
    cause = "ArgMax: its int64 values may reach 299, and bfloat16";
  }
  SECTION("a constant among labels") {
    writer.integers("mark", {20'000'001});
    writer.node("Max", {"labels", "mark"}, "y");
    cause = "Max: its int64 values may reach 20000001";
  }
  SECTION("a constant as an output") {
    writer.integers("y", {20'000'001});
    cause = R"(output "y": its int64 values may reach 20000001)";
  }
  SECTION("a quotient") {
    writer.node("Div", {"labels", "labels"}, "y");
    cause = "Div: it is not supported on int64 values";
  }
  SECTION("a mean") {
    writer.node("ReduceMean", {"labels"}, "y");
    cause = "ReduceMean: it is not supported on int64 values";
  }
  SECTION("a blend") {
    writer.floats("scales", {5}, {1, 1, 1, 1, 2});
    set_text(writer.node("Resize", {"labels", "", "scales"}, "y"), "mode", "linear");
    cause = "Resize: it is not supported on int64 values";
  }
  SECTION("a cast of fractions") {
    writer.cast("labels", "floats", Type::FLOAT);
    writer.floats("half", {}, {0.5});
    writer.node("Mul", {"floats", "half"}, "halves");
    writer.cast("halves", "y", Type::INT32);
    cause = "Cast: a cast to int32 is supported only for";
  }
  SECTION("the upper half of uint64") {
    writer.integers("minus one", {-1});
    writer.cast("minus one", "y", Type::UINT64);
    cause = "uint64 values from 2^63 on";
  }
  writer.write(scratch / "model.onnx");
  check_refused(run_voxfuse(arguments), {cause});
}

}  // namespace
}  // namespace voxfuse::test
