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

/// Runs models on the datasets "large", "bytes" and "halves": four values in a row from 20000000,
/// from 150 and from 0.
struct IntegerRuns {
  [[nodiscard]] Outcome run(const OnnxWriter& writer, const std::string& dataset,
                            const Strings& options = {}) const {
    Strings arguments{"run",     writer.write(scratch / "model.onnx"),
                      "--input", fixture("onnx/integer_inputs.h5") + ":/" + dataset,
                      "-o",      scratch / "out.h5"};
    arguments.insert(arguments.end(), options.begin(), options.end());
    return run_voxfuse(arguments);
  }

  [[nodiscard]] std::vector<double> result(const OnnxWriter& writer, const std::string& dataset,
                                           const Strings& options = {}) const {
    const Outcome outcome = run(writer, dataset, options);
    CAPTURE(outcome.err);
    REQUIRE(outcome.status == 0);
    return read_stored(scratch / "out.h5", "/y").values;
  }

  Scratch scratch;
};

TEST_CASE_METHOD(IntegerRuns, "labels above 2^24 stay apart, or are refused", "[onnx]") {
  OnnxWriter writer(17, Type::INT32);
  writer.integer("label", Type::INT32, 20'000'001);
  writer.node("Equal", {"x", "label"}, "y");
  check_refused(run(writer, "large"), {R"(input "x": its int32 values may reach 20000003)"});
  CHECK(result(writer, "large", {"--type", "float64"}) == std::vector<double>{0, 1, 0, 0});
  CHECK(result(writer, "bytes") == std::vector<double>{0, 0, 0, 0});
  check_refused(run(writer, "halves"), {"/halves: holds fractions"});
}

TEST_CASE_METHOD(IntegerRuns, "bytes are added if the dataset's would not wrap around", "[onnx]") {
  const auto adding = [](int step) {
    OnnxWriter writer(17, Type::UINT8);
    writer.integer("step", Type::UINT8, step);
    writer.node("Add", {"x", "step"}, "y");
    return writer;
  };
  CHECK(result(adding(102), "bytes") == std::vector<double>{252, 253, 254, 255});
  check_refused(run(adding(103), "bytes", {"--memory", "64M"}), {"from 253 to 256, where uint8"});
  check_refused(run(adding(0), "large"), {"but the model takes uint8"});
  CHECK(run_voxfuse({"inspect", adding(103).write(scratch / "model.onnx")}).status == 0);
}

TEST_CASE_METHOD(IntegerRuns, "a math mode that would round integers is refused", "[onnx]") {
  OnnxWriter writer(17, Type::INT32);
  writer.node("Add", {"x", "x"}, "y");
  CHECK(result(writer, "bytes", {"--math", "fp16"}) == std::vector<double>{300, 302, 304, 306});
  for (const Strings& options :
       {Strings{"--math", "bf16"}, {"--math", "bf16", "--memory", "64M"}}) {
    check_refused(run(writer, "bytes", options), {R"(integers at the node "y" that may pass 256)"});
  }
}

TEST_CASE_METHOD(IntegerRuns, "a scan that is only cast to float may hold any numbers", "[onnx]") {
  const auto casting = [](int type) {
    OnnxWriter writer(17, type);
    writer.node("Transpose", {"x"}, "turned");
    writer.cast("turned", "y", Type::FLOAT);
    return writer;
  };
  CHECK(result(casting(Type::INT32), "large") ==
        std::vector<double>{20'000'000, 20'000'002, 20'000'000, 20'000'004});
  CHECK(result(casting(Type::INT16), "halves", {"--type", "float16"}) ==
        std::vector<double>{0, 1, 0.5, 1.5});
  check_refused(run(casting(Type::BOOL), "bytes"), {"from 150 to 153, but the model takes bool"});
}

}  // namespace
}  // namespace voxfuse::test
