// Wrong commands and wrong case files: each gets one line that names the cause, and no output.
#include <nlohmann/json.hpp>
#include <voxfuse/version.hpp>

#include "harness.hpp"
#include "support/catch.hpp"

namespace voxfuse::test {
namespace {

using nlohmann::json;

/// Runs a sound case with these attributes and datasets added.
Outcome run_with(const json& changes, std::map<std::string, Shape> datasets = {}) {
  json attributes{{"op", "conv3d"}};
  attributes.merge_patch(changes);
  datasets.insert(
      {{"input", {1, 2, 4, 4, 4}}, {"weight", {3, 2, 2, 2, 2}}, {"scale", {3, 1, 1, 1}}});
  const Scratch scratch;
  write_case(scratch / "case.h5", attributes, datasets);
  Outcome outcome = run_voxfuse({"run", scratch / "case.h5", "-o", scratch / "out.h5"});
  if (outcome.status != 0) CHECK(scratch.names() == Strings{"case.h5"});
  return outcome;
}

void check_tail_refused(const std::string& tail, const Strings& parts) {
  CAPTURE(tail);
  check_refused(run_with({{"tail", tail}}), parts);
}

TEST_CASE("--help and --version go to standard output") {
  const Outcome release = run_voxfuse({"--version"});
  CHECK(release.status == 0);
  CHECK(release.out.starts_with("voxfuse " + std::string(version()) + " (Kokkos "));
  const Outcome help = run_voxfuse({"bench", "--help"});
  CHECK(help.status == 0);
  CHECK_THAT(help.out, contains("--only"));
}

TEST_CASE("wrong usage is refused") {
  const Scratch scratch;
  const auto run_and = [&](const std::string& option, const std::string& value) {
    return run_voxfuse(
        {"run", fixture("cases/norm_max.h5"), "-o", scratch / "o.h5", option, value});
  };
  check_refused(run_voxfuse({}), {"command: is missing", "run, bench"});
  check_refused(run_voxfuse({"bnech"}), {"did you mean \"bench\"?"});
  check_refused(run_voxfuse({"run", "case.h5"}), {"--output", "voxfuse run --help"});
  check_refused(run_and("--fast", "yes"), {"--fast"});
  check_refused(run_and("--math", "fp8"), {"--math", "\"fp8\"", "fp32"});
  check_refused(run_and("--intermediate", "keep"), {"--intermediate", "\"keep\"", "store"});
  check_refused(run_and("--layout", "right"), {"--layout", "\"right\"", "row-major"});
  check_refused(run_and("--type", "half"), {"--type", "\"half\"", "float16"});
  check_refused(run_and("--engine", "steam"), {"engine", "steam", "portable"});
  CHECK(scratch.names().empty());
}

TEST_CASE("a file that is no case file is refused") {
  const Scratch scratch;
  const auto run_on = [&](const std::string& file) {
    return run_voxfuse({"run", file, "-o", scratch / "out.h5"});
  };
  write_bytes(scratch / "text.h5", "some text");
  write_bytes(scratch / "cut.h5", read_bytes(fixture("cases/norm_max.h5")).substr(0, 5000));
  write_case(scratch / "bare.h5", {{"op", "conv3d"}}, {{"input", {1, 1, 1, 1, 1}}});
  check_refused(run_on(scratch / "none.h5"), {"none.h5", "No such file"});
  check_refused(run_on(scratch / "."), {"is a folder"});
  check_refused(run_on(scratch / "text.h5"), {"text.h5", "not an HDF5 file"});
  check_refused(run_on(scratch / "cut.h5"), {"cut.h5", "truncated"});
  check_refused(run_on(fixture("datasets.h5")), {"not a case file"});
  check_refused(run_on(scratch / "bare.h5"), {"bare.h5:/weight", "the file has /input"});
  CHECK(scratch.names() == Strings{"bare.h5", "cut.h5", "text.h5"});
}

TEST_CASE("what a case file may leave out or add") {
  CHECK(run_with(json::object()).status == 0);
  CHECK(run_with({{"tail", " "}, {"author", "someone"}}, {{"notes", {2}}}).status == 0);
  CHECK(run_with({{"tail", R"([{"op": "clamp", "min": null, "max": 1}])"}}).status == 0);
  CHECK(run_with({{"tail", R"([{"op": "add", "by": "bias2"}])"}}, {{"bias2", {1}}}).status == 0);
  CHECK(run_with({{"bias", 0}}).status == 0);
  CHECK(run_with(json::object(), {{"bias", {3, 1}}}).status == 0);
}

TEST_CASE("what a case does not use is listed") {
  const json tail{{"tail", R"({"op": "multiply", "by": "/scale"})"}};
  CHECK_THAT(run_with(tail).out, !contains("not used"));
  CHECK_THAT(run_with({{"activation", "relu"}}, {{"conv.bias", {3}}}).out,
             contains("not used  activation, /conv.bias, /scale\n"));
}

TEST_CASE("an /expected that cannot be read is refused before the plan is made") {
  const Scratch scratch;
  write_case(scratch / "case.h5", {{"op", "conv3d"}, {"stride", 0}},
             {{"input", {1, 1, 1, 1}}, {"weight", {1, 1, 1, 1, 1}}});
  add_link(scratch / "case.h5", "expected", fixture("datasets.h5"), "/filtered");
  check_refused(run_voxfuse({"run", scratch / "case.h5", "-o", scratch / "out.h5"}),
                {"case.h5:/expected: needs the HDF5 filter"});
}

TEST_CASE("a wrong attribute is named with its value") {
  check_refused(run_with({{"op", "Conv3D"}}), {"op: is \"Conv3D\"", "did you mean \"conv3d\"?"});
  check_refused(run_with({{"stride", {1, 2}}}), {"stride: is [1, 2]"});
  check_refused(run_with({{"stride", {1, 0, 1}}}), {"stride: ", "1, 0, 1"});
  check_refused(run_with({{"dilation", 1.5}}), {"dilation: is 1.5"});
  check_refused(run_with({{"padding", "same"}}), {"padding: is \"same\""});
  check_refused(run_with({{"groups", 1e30}}), {"groups: is 1e+30"});
  check_refused(run_with({{"padding_mode", "wrap"}}), {"padding_mode: is \"wrap\"", "circular"});
  check_refused(run_with({{"output_padding", 1}}), {"output_padding: is 1", "conv3d"});
  check_refused(run_with({{"op", "conv_transpose3d"}, {"padding_mode", "reflect"}}),
                {"padding_mode: is \"reflect\""});
  check_refused(run_with({{"voxfuse_format", 2}}), {"voxfuse_format 2"});
}

TEST_CASE("a misspelt or misplaced name is not passed over") {
  check_refused(run_with({{"strides", 2}}), {"\"strides\"", "did you mean \"stride\"?"});
  check_refused(run_with(json::object(), {{"Bias", {3}}}), {"did you mean \"bias\"?"});
  check_refused(run_with(json::object(), {{"stride", {3}}}), {"/stride", "root attribute"});
  check_refused(run_with({{"op", nullptr}}, {{"op", {6}}}), {"/op", "root attribute"});
  check_refused(run_with({{"op", nullptr}, {"kind", "conv3d"}}), {"\"op\", only kind"});
  check_refused(run_with({{"pads", 1}}), {"\"pads\"", "did you mean \"padding\"?"});
  check_refused(run_with({{"numGroups", 2}}), {"did you mean \"groups\"?"});
  check_refused(run_with({{"bias", {1, 2, 3}}}), {"attribute \"bias\" but no dataset"});

  const Scratch scratch;
  write_case(scratch / "case.h5", {{"op", "conv3d"}}, {{"weights", {1, 1, 1, 1, 1}}});
  check_refused(run_voxfuse({"run", scratch / "case.h5", "-o", scratch / "out.h5"}),
                {"\"weights\"; did you mean \"weight\"?"});
}

TEST_CASE("a misspelt step or key gets the right one") {
  for (const auto& [step, meant] : {std::pair{R"({"op": "ReLU"})", "relu"},
                                    {R"({"op": "sigmiod"})", "sigmoid"},
                                    {R"({"op": "InstanceNorm3d"})", "instance_norm"},
                                    {R"({"op": "avgpool"})", "avg_pool3d"},
                                    {R"({"op": "sub"})", "subtract"},
                                    {R"({"op": "sun"})", "sum"},
                                    {R"({"op": "swish"})", "silu"},
                                    {R"({"Op": "relu"})", "op"},
                                    {R"({"type": "relu"})", "op"},
                                    {R"({"op": "leaky_relu", "slope": 1})", "negative_slope"},
                                    {R"({"op": "instance_norm", "epsilon": 1})", "eps"},
                                    {R"({"op": "add", "by": "/input"})", "input"}}) {
    check_tail_refused(step, {"did you mean \"" + std::string(meant) + "\"?"});
  }
  check_tail_refused(R"({"op": "log_softmax"})", {"the choices are add, "});
}

TEST_CASE("a wrong step is named with its position") {
  check_tail_refused(R"([{"op": "relu"}, {"op": "instancenorm"}])",
                     {"tail: step 2", "did you mean \"instance_norm\"?"});
  check_tail_refused(R"([{"op": "max_pool3d", "kernal_size": 2}])", {"step 1", "\"kernel_size\"?"});
  check_tail_refused(R"([{"op": "multiply"}])", {"step 1: by is missing"});
  check_tail_refused(R"([{"op": "multiply", "by": "scal"}])", {"step 1", "\"scale\"?"});
  check_tail_refused(R"([{"op": "clamp", "min": "0"}])", {"min is \"0\"; it must be a number"});
  check_tail_refused(R"([{"op": "sum", "over": [1]}])", {"over is [1]", "n, c, d, h, w"});
  check_tail_refused(R"([{"op": "batch_norm", "training": false}])", {"running_", "is missing"});
  check_tail_refused(R"([{"op": "group_norm", "num_groups": 2}])", {"tail: ", "step 1"});
  check_tail_refused(R"([{"op": "add", "by": "scale\u0000d"}])", {"zero byte"});
  check_tail_refused(R"([{"op": "add", "by": "a\nb\u001bc"}])", {"by is \"a b c\""});
  check_tail_refused(R"([{"op": "sum", "over": "c", "keepdim": 2}])", {"keepdim is 2"});
  check_tail_refused(R"(["relu"])", {"step 1 is \"relu\""});
  check_refused(run_with({{"head", R"([{"op": "pool"}])"}}), {"head: step 1"});
}

TEST_CASE("steps that are not sound JSON are refused") {
  check_tail_refused("[{'op': 'relu'}]", {"tail: is not valid JSON", "column 3"});
  check_tail_refused(R"([{"op": "add", "by": 1, "by": 2}])", {"\"by\" twice"});
}

}  // namespace
}  // namespace voxfuse::test
