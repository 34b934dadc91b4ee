// `run` in blocks gives what it gives in memory.
#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <set>

#include "large_harness.hpp"
#include "support/catch.hpp"

namespace voxfuse::test {
namespace {

using nlohmann::json;

/// With this many times the least budget that the run names.
Outcome run_within(const Strings& arguments, double times_least = 1) {
  const Outcome refusal = run_voxfuse(with(arguments, {"--memory", "1"}));
  check_refused(refusal, {"--memory: is 1, which is too small"});
  const double budget = times_least * static_cast<double>(least_budget(refusal.err));
  return run_voxfuse(with(arguments, {"--memory", std::to_string(budget)}));
}

/// Returns the number of blocks.
int check_agrees(const Job& job, double times_least = 1) {
  const Scratch scratch;
  const Outcome whole = run_voxfuse(with(job.arguments, {"-o", scratch / "whole.h5"}));
  const Outcome blocks =
      run_within(with(job.arguments, {"-o", scratch / "blocks.h5"}), times_least);
  CAPTURE(job.arguments, times_least, whole.err, blocks.out, blocks.err);
  REQUIRE(whole.status == 0);
  REQUIRE(blocks.status == 0);
  CHECK(blocks_in(whole.out) == 0);
  CHECK(blocks.err == whole.err);
  CHECK(scratch.names() == Strings{"blocks.h5", "whole.h5"});
  const Stored result = read_stored(scratch / "blocks.h5", job.dataset);
  const Stored expected = read_stored(scratch / "whole.h5", job.dataset);
  CHECK(result.element_bytes == expected.element_bytes);
  check_close(result, expected);
  return blocks_in(blocks.out);
}

TEST_CASE("three budgets agree with the run in memory", "[blocks]") {
  const Scratch scratch;
  for (const Job& job : write_jobs(scratch)) {
    CAPTURE(job.arguments);
    std::set<int> counts;
    for (const double times_least : {1.0, 2.5, 1000.0})
      counts.insert(check_agrees(job, times_least));
    CHECK(counts.size() == 3);
  }
}

TEST_CASE("every kind of case meets its /expected in blocks", "[blocks]") {
  const Scratch scratch;
  for (const std::string& file : with(files_in(fixture("cases")), {fixture("matlab_case.mat")})) {
    const Strings arguments{"run", file, "-o", scratch / "out.h5"};
    const Outcome outcome = file.ends_with("empty_batch.h5")
                                ? run_voxfuse(with(arguments, {"--memory", "1M"}))
                                : run_within(arguments);
    CAPTURE(file, outcome.err);
    REQUIRE(outcome.status == 0);
    CHECK_THAT(outcome.out, contains("against /expected"));
    if (file.ends_with(".mat")) continue;  // its /expected lacks axes
    CHECK(read_stored(scratch / "out.h5", "/output").shape == read_stored(file, "/expected").shape);
  }
}

TEST_CASE("two-byte types are written in blocks as they are in memory", "[blocks]") {
  const Scratch scratch;
  const std::string file = scratch / "case.h5";
  write_noisy_case(file, R"({"op": "conv3d"})", {{"input", {1, 1, 20, 21, 22}}});
  add_dataset(file, "weight", {2, 1, 1, 1, 1}, {1, -2});  // which leave nothing to round
  for (const char* type : {"float16", "bfloat16", "float64"}) {
    CHECK(check_agrees({{"run", file, "--type", type}}) > 1);
  }
}

TEST_CASE("a norm's source is not rounded on its way between sweeps", "[blocks]") {
  const Scratch scratch;
  write_case_beyond_two_bytes(scratch, scratch / "case.h5");
  const Strings run{"run", scratch / "case.h5", "-o", scratch / "out.h5"};
  for (const Strings& option :
       {Strings{"--type", "float16"}, Strings{"--type", "bfloat16"}, Strings{"--math", "fp16"}}) {
    const Outcome outcome = run_within(with(run, option), 2);
    CAPTURE(option, outcome.out, outcome.err);
    CHECK(outcome.status == 0);
  }
}

TEST_CASE("blocks follow the chunks of a compressed input", "[blocks]") {
  const Scratch scratch;
  const Shape shape{1, 1, 24, 400, 400};
  const std::string file = scratch / "case.h5";
  write_noisy_case(file, R"({"op": "conv3d", "padding": 1})", {{"weight", {1, 1, 3, 3, 3}}});
  add_dataset(file, "input", shape, {}, {.chunk = {1, 1, 1, 400, 400}, .compressed = true});
  const Outcome outcome =
      run_voxfuse({"run", file, "-o", scratch / "out.h5", "--memory", "24M", "--describe"});
  CHECK(blocks_in(outcome.out) > 1);
  CHECK_THAT(outcome.out, contains(" x 400 x 400 voxels"));
}

TEST_CASE("operands as large as the volume are read in blocks", "[blocks]") {
  const Scratch scratch;
  const Shape volume{70, 72, 74};
  const json attributes{{"op", "conv3d"},
                        {"padding", 1},
                        {"tail", R"([{"op": "add", "by": "input"}, {"op": "multiply", "by": "mask"},
      {"op": "layer_norm", "over": ["d", "h", "w"], "weight": "gain", "bias": "mask"}])"}};
  write_noisy_case(scratch / "case.h5", attributes.dump(),
                   {{"input", {2, 70, 72, 74}},
                    {"weight", {2, 2, 3, 3, 3}},
                    {"mask", volume},
                    {"gain", volume}});
  const Strings arguments{"run", scratch / "case.h5"};
  CHECK(check_agrees({arguments}, 4) > 1);
  const Outcome refusal = run_voxfuse(with(arguments, {"-o", scratch / "out.h5", "--memory", "1"}));
  CHECK(least_budget(refusal.err) < sizeof(float) * volume.elements());
}

TEST_CASE("a difference from /expected is found in any block", "[blocks]") {
  const Scratch scratch;
  const auto run_expecting = [&](const Shape& shape, std::size_t position, double change) {
    const std::string file = scratch / "case.h5";
    write_noisy_case(file, R"({"op": "conv3d"})", {{"input", {1, 1, 20, 21, 22}}});
    add_dataset(file, "weight", {1, 1, 1, 1, 1}, {1});
    std::vector<double> values = noise(shape);
    values.at(position) += change;
    add_dataset(file, "expected", shape, values, {.chunk = {1, 1, 3, 4, 5}});
    const Strings arguments{"run", file, "-o", scratch / "out.h5"};
    const Outcome whole = run_voxfuse(arguments);
    const Outcome blocks = run_within(arguments);
    CHECK(blocks_in(blocks.out) > 1);
    CHECK(blocks.status == whole.status);
    CHECK(blocks.err == whole.err);
    const auto error_line = [](const std::string& out) {
      return out.substr(std::min(out.find("error  "), out.size()));
    };
    CHECK(error_line(blocks.out) == error_line(whole.out));
    return blocks.status;
  };
  const Shape shape{1, 1, 20, 21, 22};
  CHECK(run_expecting(shape, 0, 0) == 0);
  CHECK(run_expecting(shape, 0, 1e-3) == 1);
  CHECK(run_expecting(shape, shape.elements() - 1, 1e-3) == 1);
  CHECK(run_expecting(shape, 5000, NAN) == 1);
  CHECK(run_expecting({1, 1, 20, 22, 21}, 0, 0) == 1);
}

TEST_CASE("missing values are counted once, though halos read them again", "[blocks]") {
  const Scratch scratch;
  const std::string file = scratch / "case.h5";
  write_noisy_case(file, R"({"op": "conv3d"})", {{"weight", {1, 1, 3, 3, 3}}});
  std::vector<double> values(8000, 1);
  for (std::size_t i = 0; i < values.size(); i += 100) values[i] = -99;
  add_dataset(file, "input", {1, 1, 20, 20, 20}, values, {.type = H5T_STD_I16BE});
  const hid_t opened = H5Fopen(file.c_str(), H5F_ACC_RDWR, H5P_DEFAULT);
  const hid_t space = H5Screate(H5S_SCALAR);
  const hid_t fill = H5Acreate_by_name(opened, "input", "_FillValue", H5T_NATIVE_DOUBLE, space,
                                       H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT);
  H5Awrite(fill, H5T_NATIVE_DOUBLE, values.data());
  for (const hid_t id : {fill, space, opened}) H5Idec_ref(id);

  const Outcome outcome = run_within({"run", file, "-o", scratch / "out.h5"});
  CHECK(blocks_in(outcome.out) > 1);
  CHECK_THAT(outcome.err, contains("fill values are read as NaN (80 of 8000)"));
}

TEST_CASE("values outside the valid range are NaN, whole and in blocks", "[blocks]") {
  const Scratch scratch;
  const std::string file = scratch / "case.h5";
  write_noisy_case(file, R"({"op": "conv3d"})", {});
  add_dataset(file, "weight", {1, 1, 1, 1, 1}, {1});
  const std::vector<double> values = noise({20, 20, 20});
  add_dataset(file, "input", {1, 1, 20, 20, 20}, values);
  const double most = 0.5;
  const hid_t opened = H5Fopen(file.c_str(), H5F_ACC_RDWR, H5P_DEFAULT);
  const hid_t space = H5Screate(H5S_SCALAR);
  const hid_t bound = H5Acreate_by_name(opened, "input", "valid_max", H5T_NATIVE_FLOAT, space,
                                        H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT);
  H5Awrite(bound, H5T_NATIVE_DOUBLE, &most);
  for (const hid_t id : {bound, space, opened}) H5Idec_ref(id);

  const Strings run{"run", file, "-o", scratch / "out.h5"};
  for (const bool in_blocks : {false, true}) {
    CHECK_THAT((in_blocks ? run_within(run) : run_voxfuse(run)).err, contains("valid range"));
    CHECK(std::ranges::equal(read_stored(scratch / "out.h5", "/output").values, values,
                             [&](double got, double x) {
                               return x > most ? std::isnan(got) : std::abs(got - x) < 1e-5;
                             }));
  }
}

TEST_CASE("a case takes a dataset whose one channel stands last", "[blocks]") {
  const Scratch scratch;
  const std::string file = scratch / "case.h5";
  write_noisy_case(file, R"({"op": "conv3d"})", {{"weight", {2, 1, 3, 3, 3}}});
  const auto result_for = [&](const std::string& name, const Shape& shape, const Strings& options) {
    add_dataset(file, name, shape, noise(shape));
    const Strings run{"run", file, "--input", file + ":/" + name, "-o", scratch / "out.h5"};
    REQUIRE(run_voxfuse(with(run, options)).status == 0);
    return read_stored(scratch / "out.h5", "/output");
  };
  const Stored one = result_for("a", {1, 1, 6, 7, 8}, {});
  check_close(result_for("b", {6, 7, 8, 1}, {}), one);
  check_close(result_for("c", {1, 6, 7, 8, 1}, {"--memory", "1M"}), one);
  const Stored two = result_for("d", {2, 1, 6, 7, 8}, {});
  check_close(result_for("e", {2, 6, 7, 8, 1}, {}), two);
}

TEST_CASE("a run in blocks refuses what it cannot honour, and leaves no file", "[blocks]") {
  const Scratch scratch;
  const Strings run{"run", fixture("cases/norm_max.h5"), "-o", scratch / "out.h5"};
  const Strings blocks = with(run, {"--memory", "64M"});
  for (const Strings& option : {Strings{"--engine", "portable"}, Strings{"--tune"},
                                Strings{"--layout", "left"}, Strings{"--intermediate", "store"}}) {
    check_refused(run_voxfuse(with(blocks, option)), {option[0] + ": does not apply"});
  }
  check_refused(run_voxfuse(with(run, {"--memory", "lots"})), {"--memory: is \"lots\""});
  check_refused(run_voxfuse(with(run, {"--memory", ""})), {"--memory"});
  check_refused(run_voxfuse(with(run, {"--scratch", scratch / "absent"})), {"--scratch", "absent"});
  check_refused(run_voxfuse(with(blocks, {"--input", fixture("datasets.h5:/scan/volume")})),
                {"weight"});
  CHECK(scratch.names().empty());

  const Outcome described = run_voxfuse(with(blocks, {"--describe", "--scratch", scratch / ""}));
  CHECK_THAT(described.out, contains("weep"));
  CHECK_THAT(described.out, contains(" ms: reading "));
}

TEST_CASE("a value that cannot be read in the last block leaves the earlier output", "[blocks]") {
  const Scratch scratch;
  const std::string file = scratch / "case.h5";
  write_noisy_case(file, R"({"op": "conv3d"})", {{"weight", {1, 1, 1, 1, 1}}});
  std::vector<double> values(8000, 1);
  values.back() = 1e300;
  add_dataset(file, "input", {1, 1, 20, 20, 20}, values, {.type = H5T_NATIVE_DOUBLE});
  write_bytes(scratch / "out.h5", "earlier");
  check_refused(run_within({"run", file, "-o", scratch / "out.h5", "--type", "float32"}),
                {"case.h5:/input: holds 1e+300"});
  CHECK(scratch.names() == Strings{"case.h5", "out.h5"});
  CHECK(read_bytes(scratch / "out.h5") == "earlier");
}

}  // namespace
}  // namespace voxfuse::test
