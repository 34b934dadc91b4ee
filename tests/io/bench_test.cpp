// `voxfuse bench` and `voxfuse demo`. No test depends on how long anything takes.
#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <sstream>
#include <utility>

#include "bench/roofline.hpp"
#include "harness.hpp"
#include "measure.hpp"
#include "support/catch.hpp"

namespace voxfuse::test {
namespace {

using nlohmann::json;

json plain_case(const json& changes = json::object()) {
  json listed = json::parse(R"({"name": "plain", "op": "conv3d", "input": [1, 2, 5, 6, 7],
                                "out_channels": 4, "kernel": 3})");
  listed.merge_patch(changes);
  return listed;
}

json fused_case() {
  return json::parse(R"({"name": "fused", "op": "conv_transpose3d", "input": [2, 4, 3, 4, 5],
      "out_channels": 6, "kernel": [2, 3, 2], "stride": 2, "groups": 2, "bias": false,
      "operands": {"mean": [6], "variance": [6]}, "origin": "a test",
      "tail": [{"op": "batch_norm", "training": false, "running_mean": "mean",
                "running_var": "variance"}, {"op": "max", "over": "c"}]})");
}

Outcome bench(const Scratch& scratch, const std::string& list, Strings options = {}) {
  write_bytes(scratch / "cases.json", list);
  options.insert(options.begin(), {"bench", scratch / "cases.json", "--runs", "1"});
  return run_voxfuse(options);
}

/// The `--details` of one case, which must run and pass `--check`.
json details_of(const json& listed, Strings options) {
  const Scratch scratch;
  options.insert(options.end(), {"--check", "--details", scratch / "d.json"});
  const Outcome outcome = bench(scratch, listed.dump(), options);
  CAPTURE(outcome.err);
  REQUIRE(outcome.status == 0);
  return json::parse(read_bytes(scratch / "d.json")).front();
}

bool is_near(const json& value, double wanted) {
  return std::abs(value.get<double>() - wanted) <= 1e-9 * wanted;
}

void check_list_refused(const std::string& list, const Strings& parts) {
  CAPTURE(list);
  const Scratch scratch;
  check_refused(bench(scratch, list, {"--json", scratch / "times.json"}), parts);
  CHECK(scratch.names() == Strings{"cases.json"});
}

TEST_CASE("bench prints a row for each case and writes the same times") {
  const Scratch scratch;
  const Outcome outcome = bench(scratch, json{plain_case(), fused_case()}.dump(),
                                {"--check", "--engine", "portable", "--json", scratch / "t.json"});
  CAPTURE(outcome.out, outcome.err);
  REQUIRE(outcome.status == 0);
  const json times = json::parse(read_bytes(scratch / "t.json"));
  CHECK(times.size() == 2);
  for (const std::string name : {"plain", "fused"}) {
    std::istringstream row(outcome.out.substr(outcome.out.find(name) + name.size()));
    std::string engine;
    std::string milliseconds;
    double flop_rate = 0;
    double byte_rate = 0;
    std::string share;
    std::string limit;
    double workspace = 0;
    double rms = 0;
    double max = 0;
    REQUIRE(row >> engine >> milliseconds >> flop_rate >> byte_rate >> share >> limit >>
            workspace >> rms >> max);
    CHECK(share.ends_with("%"));
    CHECK((limit == "memory" || limit == "arithmetic"));
    CHECK(engine == "portable");
    CHECK(milliseconds == cli::format_figure(times[name].get<double>()));
    CHECK(rms > 1e-9);  // float32 cannot be closer, so the reference is not the result itself
    CHECK(rms <= 2e-6);
  }
}

TEST_CASE("--details holds each case's time, engine and memory, and with --check its errors") {
  const Scratch scratch;
  const json normalised = plain_case(json::parse(R"({"name": "normalised", "tail": [
      {"op": "instance_norm"}, {"op": "max", "over": "c"}]})"));
  const bool checks = GENERATE(false, true);
  Strings options{"--engine",         "portable",  "--json",
                  scratch / "t.json", "--details", scratch / "d.json"};
  if (checks) options.emplace_back("--check");
  REQUIRE(bench(scratch, json{plain_case(), normalised}.dump(), options).status == 0);
  const json times = json::parse(read_bytes(scratch / "t.json"));
  const json details = json::parse(read_bytes(scratch / "d.json"));
  CAPTURE(details.dump());
  CHECK(details.size() == 2);
  for (const auto& [name, channels] : {std::pair{"plain", 4}, std::pair{"normalised", 1}}) {
    const json& row = details.at(name);
    CHECK(row.at("ms").get<double>() == times.at(name).get<double>());
    CHECK(row.at("engine").get<std::string>() == "portable");
    const int workspace = row.at("workspace_bytes").get<int>();
    CHECK((workspace > 0) == (channels == 1));
    constexpr int weight_bytes = 4 * (4 * 2 * 27);
    const int tensor_bytes = 4 * (2 * 5 * 6 * 7 + channels * 3 * 4 * 5) + weight_bytes;
    // The plan has its own copy of the weights.
    CHECK(row.at("peak_bytes").get<int>() >= tensor_bytes + workspace + weight_bytes);
    for (const char* key : {"rms_error", "max_error"}) {
      CHECK(row.contains(key) == checks);
      if (checks) CHECK((row.at(key) > 1e-9 && row.at(key) < 2e-6));
    }
  }
}

TEST_CASE("the share is that of the limit that allows the longer time") {
  constexpr double flops = 2 * (4 * 2 * 27) * (3 * 4 * 5);
  constexpr double bytes = 2 * (2 * 5 * 6 * 7 + 4 * 3 * 4 * 5) + 4 * (4 * 2 * 27 + 4);
  const bool slow_memory = GENERATE(false, true);
  const json row =
      details_of(plain_case(), {"--type", "float16", "--layout", "ghosted", "--peak-tflops", "2",
                                "--peak-gbs", slow_memory ? "5" : "5000"});
  CAPTURE(row.dump());
  CHECK(row.at("limit").get<std::string>() == (slow_memory ? "memory" : "arithmetic"));
  const double seconds = row.at("ms").get<double>() * 1e-3;
  const double frequency = seconds > 0 ? 1 / seconds : 0;  // a GPU's time is a difference of two
  CHECK(is_near(row.at("tflops"), flops * frequency * 1e-12));
  CHECK(is_near(row.at("gbs"), bytes * frequency * 1e-9));
  CHECK(is_near(row.at("share"), (slow_memory ? bytes / 5e9 : flops / 2e12) * frequency));
}

TEST_CASE("limits are measured unless they are given, and planning is timed") {
  const json row = details_of(plain_case(), {});
  CAPTURE(row.dump());
  CHECK((row.at("peak_gbs") > 1e-3 && row.at("peak_gbs") < 1e5));
  CHECK((row.at("peak_tflops") > 1e-6 && row.at("peak_tflops") < 1e5));
  CHECK(row.at("plan_ms").get<double>() > 0);
  const Scratch scratch;
  for (const char* wrong : {"0", "-1", "nan", "inf", "fast"}) {
    check_refused(bench(scratch, plain_case().dump(), {"--peak-gbs", wrong}), {"--peak-gbs"});
  }
}

TEST_CASE("each engine is held to the rate of its own units") {
  const auto limit = [](const char* engine, Math math, double tensor_flops = 900) {
    return cli::arithmetic_limit({1, 60, tensor_flops}, engine, ElementType::float32, math);
  };
  CHECK(limit("portable", Math::tf32) == 60);
  CHECK(limit("stencil", Math::fp32) == 60);
  CHECK(limit("mma", Math::fp32) == 300);
  CHECK(limit("thin", Math::fp32) == 300);
  CHECK(limit("pipelined", Math::tf32) == 900);
  CHECK(limit("pipelined", Math::fp32, 0) == 60);
  CHECK(cli::arithmetic_limit({1, 60, 900}, "mma", ElementType::float16, Math::fp32) == 450);
}

TEST_CASE("--check works in every type and layout") {
  struct Type {
    const char* name;
    double least_error;  ///< that of rounding the output
    double bound;
  };
  const Type type = GENERATE(Type{"float32", 1e-9, 2e-6}, Type{"float64", 0, 1e-13},
                             Type{"float16", 1e-5, 5e-4}, Type{"bfloat16", 1e-4, 4e-3});
  const std::string layout = GENERATE("row-major", "channels-last", "left", "ghosted");
  const json one_number = plain_case(json::parse(R"({"input": [2, 5, 6, 7], "tail": [
      {"op": "max", "over": ["c", "d", "h", "w"]}]})"));
  for (const json& listed : {plain_case(), fused_case(), one_number}) {
    CAPTURE(type.name, layout, listed.dump());
    const json row = details_of(
        listed, {"--type", type.name, "--layout", layout, "--peak-gbs", "1", "--peak-tflops", "1"});
    CHECK(row.at("bound").get<double>() == type.bound);
    CHECK(row.at("rms_error").get<double>() >= type.least_error);
    CHECK(row.at("accurate").get<bool>());
  }
}

TEST_CASE("--without leaves out engines, whether this build has them or not") {
  const auto chosen = details_of(plain_case(), {"--tune"}).at("engine").get<std::string>();
  const json other = details_of(plain_case(), {"--without", chosen + ",pipelined"});
  CHECK(other.at("engine").get<std::string>() != chosen);
  const Scratch scratch;
  check_refused(bench(scratch, plain_case().dump(), {"--without", "stencl"}),
                {"\"stencl\"", "stencil"});
}

TEST_CASE("--details overwrites neither the case list nor the times") {
  const Scratch scratch;
  const std::string list = plain_case().dump();
  check_refused(bench(scratch, list, {"--details", scratch / "cases.json"}), {"overwrite"});
  for (const char* name : {"t.json", "./t.json"}) {
    check_refused(bench(scratch, list, {"--json", scratch / "t.json", "--details", scratch / name}),
                  {"--details", "same file"});
  }
  CHECK(scratch.names() == Strings{"cases.json"});
}

TEST_CASE("--check fails a result that is past the bounds") {
  const Scratch scratch;
  const json steps = json::parse(R"([{"op": "relu", "save": "x"}, {"op": "multiply", "by": 1e30},
                                     {"op": "tanh"}, {"op": "add", "by": "x"},
                                     {"op": "multiply", "by": 1e30}, {"op": "multiply", "by": 1e30}])");
  const Outcome outcome = bench(scratch, plain_case({{"tail", steps}}).dump(), {"--check"});
  CHECK(outcome.status == 1);  // float32 overflows where float64 does not
  CHECK_THAT(outcome.err, contains("past the bounds") && contains("plain"));
}

TEST_CASE("--only picks cases by name") {
  const Scratch scratch;
  const std::string list = json{plain_case(), fused_case(), plain_case({{"name", "third"}})}.dump();
  const Outcome outcome = bench(scratch, list, {"--only", "third,plain"});
  CHECK_THAT(outcome.out, contains("plain") && contains("third") && !contains("fused"));
  check_refused(bench(scratch, list, {"--only", "fuse"}), {"did you mean \"fused\"?"});
  check_refused(bench(scratch, list, {"--only", ""}), {"--only"});
}

TEST_CASE("a case that cannot run does not cost the others' times") {
  const Scratch scratch;
  const json list{plain_case({{"name", "wrong"}, {"stride", 0}}), plain_case()};
  check_refused(bench(scratch, list.dump(), {"--json", scratch / "t.json"}), {"wrong: stride: "});
  const json times = json::parse(read_bytes(scratch / "t.json"));
  CHECK(times.size() == 1);
  CHECK(times.contains("plain"));
}

TEST_CASE("--json never overwrites the list") {
  const Scratch scratch;
  const std::string list = plain_case().dump();
  check_refused(bench(scratch, list, {"--json", scratch / "cases.json"}), {"would overwrite"});
  CHECK(read_bytes(scratch / "cases.json") == list);
}

TEST_CASE("a list with a byte-order mark, CRLF and comments reads the same") {
  const std::string plain = json::array({fused_case()}).dump(2);
  std::string windows = "\xEF\xBB\xBF// mine\r\n";
  for (const char letter : plain) windows += letter == '\n' ? "\r\n" : std::string(1, letter);
  const Scratch scratch;
  write_bytes(scratch / "windows.json", windows);
  CHECK(io::detail::read_json(scratch / "windows.json") == json::parse(plain));
  CHECK(bench(scratch, windows).status == 0);
}

TEST_CASE("a wrong list is refused with the case and the cause") {
  const auto check_change = [](const char* changes, const Strings& parts) {
    check_list_refused(json{fused_case(), plain_case(json::parse(changes))}.dump(), parts);
  };
  check_change(R"({"strides": 2})", {"case 2 \"plain\"", "did you mean \"stride\"?"});
  check_change(R"({"kernel": null})", {"kernel: is missing"});
  check_change(R"({"input": [5, 6, 7]})", {"input: is [5, 6, 7]"});
  check_change(R"({"input": [1, 2, -5, 6, 7]})", {"input: is [1, 2, -5, 6, 7]"});
  check_change(R"({"groups": 0})", {"groups: is 0"});
  check_change(R"({"groups": 4})", {"groups: is 4", "2 input"});
  check_change(R"({"bias": "no"})", {"bias: is \"no\""});
  check_change(R"({"name": "fused"})", {"case 2", "earlier case's name"});
  check_change(R"({"operands": {"weight": [1]}})", {"\"weight\" is a reserved name"});
  check_change(R"({"tail": [{"op": "add", "by": "skip"}]})", {"step 1", "\"skip\"", "operands"});
  check_list_refused("", {"is empty"});
  check_list_refused("[]", {"one case or more"});
  check_list_refused("[1,\n2,]", {"not valid JSON", "line 2"});
  check_list_refused(std::string("\xFF\xFE[\0]\0", 6), {"UTF-16"});
  check_list_refused(plain_case({{"input", {1e6, 2, 1e6, 1e6, 1e6}}}).dump(), {"input", "needs"});
}

struct Moments {
  double mean = 0;
  double deviation = 0;
};

Moments moments_of(const cli::DeviceArray& array) {
  const auto count = static_cast<double>(array.shape().elements());
  double sum = 0;
  double squares = 0;
  array.read_on_host([&](const void* data) {
    std::for_each_n(static_cast<const float*>(data), array.shape().elements(), [&](double value) {
      sum += value;
      squares += value * value;
    });
  });
  return {sum / count, std::sqrt((squares - sum * sum / count) / count)};
}

TEST_CASE("random tensors have the stated distributions") {
  json large = fused_case();
  large.merge_patch(json::parse(R"({"input": [2, 100, 5, 6, 70], "out_channels": 80,
                                    "operands": {"mean": [50000], "variance": [50000]}})"));
  const cli::Arrays arrays = cli::draw_arrays(io::detail::parse_case_list(large.dump(), "list")[0]);
  const auto check = [&](const std::string& name, double mean, double deviation) {
    CAPTURE(name);
    const Moments drawn = moments_of(arrays.at(name));
    CHECK(std::abs(drawn.mean - mean) < 0.02 * deviation);
    CHECK(std::abs(drawn.deviation - deviation) < 0.02 * deviation);
  };
  check("input", 0.5, std::sqrt(1.0 / 12));
  check("variance", 1, std::sqrt(1.0 / 12));
  check("mean", 0, 1);
  check("weight", 0, 1 / std::sqrt(50.0 * 2 * 3 * 2));
  CHECK(arrays.at("weight").shape() == Shape{100, 40, 2, 3, 2});
}

TEST_CASE("bench times and checks the field of --data") {
  const json listed = plain_case({{"bias", false}, {"input", {1, 2, 9, 9, 9}}, {"padding", 1}});
  const json on_noise = details_of(listed, {});
  CHECK(details_of(listed, {"--data", "noise"}).at("rms_error") == on_noise.at("rms_error"));
  for (const std::string field : {"masked", "land"}) {
    CHECK(details_of(listed, {"--data", field}).at("rms_error") != on_noise.at("rms_error"));
  }
  check_refused(bench(Scratch(), listed.dump(), {"--data", "mask"}), {"--data", "masked"});
}

TEST_CASE("the fields of --data have the stated shapes") {
  const auto drawn = [](cli::Field field) {
    const cli::DeviceArray array = cli::draw("input", {1, 2, 21, 21, 21}, {.field = field});
    std::vector<float> values(array.shape().elements());
    array.read_on_host([&](const void* data) {
      std::copy_n(static_cast<const float*>(data), values.size(), values.begin());
    });
    return values;
  };
  constexpr int voxels = 21 * 21 * 21;
  constexpr int middle = voxels / 2;
  const std::vector<float> noise = drawn(cli::Field::noise);
  const auto is_near = [](double got, double wanted) { return std::abs(got / wanted - 1) < 1e-6; };
  CHECK(drawn(cli::Field::masked)[0] == 0);
  CHECK(is_near(drawn(cli::Field::masked)[middle], 500 + 200.0 * noise[middle]));
  CHECK(drawn(cli::Field::ct)[voxels] == -1024);
  CHECK(is_near(drawn(cli::Field::pulse)[middle + 5],
                (1 + noise[middle + 5] / 10) * std::exp(-15.0)));
  CHECK(is_near(drawn(cli::Field::front)[middle + 6],
                (1 + noise[middle + 6] / 10) / (1 + std::exp(12.0))));
  CHECK(std::isnan(drawn(cli::Field::land)[middle + 7]));
  CHECK(drawn(cli::Field::land)[middle + 8] == noise[middle + 8]);

  const std::vector<float> sparse = drawn(cli::Field::sparse);
  const std::vector<float> lognormal = drawn(cli::Field::lognormal);
  double filled = 0;
  double squares = 0;
  for (int i = 0; i < voxels; ++i) {
    REQUIRE((sparse[i] == 0) == (sparse[voxels + i] == 0));
    filled += sparse[i] != 0 ? 1 : 0;
    squares += std::pow(std::log(lognormal[i] / noise[i]), 2);
  }
  CHECK(std::abs(filled / voxels - 0.02) < 0.005);
  CHECK(std::abs(std::sqrt(squares / voxels) - 4) < 0.1);
}

TEST_CASE("demo leaves case files that run to the same output", "[demo]") {
  const Scratch scratch;
  const Outcome outcome = run_voxfuse({"demo", scratch / "new", "--small"});
  CAPTURE(outcome.err);
  REQUIRE(outcome.status == 0);
  for (const char* part : {"smaller", "back end", " ms", "FLOP/s", "against float64"}) {
    CHECK_THAT(outcome.out, contains(part));
  }
  for (const std::string name : {"new/demo_norm_max", "new/demo_transpose_355"}) {
    REQUIRE(run_voxfuse({"run", scratch / (name + ".h5"), "-o", scratch / "out.h5"}).status == 0);
    const bool same = read_stored(scratch / "out.h5", "/output").values ==
                      read_stored(scratch / (name + "_output.h5"), "/output").values;
    CHECK(same);
  }
}

}  // namespace
}  // namespace voxfuse::test
