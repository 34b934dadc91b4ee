// `voxfuse run`: its options, its verdict and its files.
#include <algorithm>
#include <cmath>
#include <limits>
#include <nlohmann/json.hpp>

#include "harness.hpp"
#include "hdf5/output_file.hpp"
#include "support/catch.hpp"

namespace voxfuse::test {
namespace {

namespace fs = std::filesystem;
using Numbers = std::vector<double>;

constexpr double infinity = std::numeric_limits<double>::infinity();
constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();

/// Runs a case whose result is `result` and whose /expected is `expected`.
template <class T>
Outcome run_against(const std::vector<T>& result, const Numbers& expected) {
  const Scratch scratch;
  const T one = 1;
  using enum io::detail::StoredType;
  const auto type = std::is_same_v<T, float> ? float32 : float64;
  io::detail::OutputFile file(scratch / "case.h5");
  file.set_text("op", "conv3d");
  file.write("weight", {1, 1, 1, 1, 1}, type, &one);
  file.write("input", {1, 1, 1, std::ssize(result)}, type, result.data());
  file.write("expected", {1, 1, 1, std::ssize(expected)}, float64, expected.data());
  file.commit();
  Outcome outcome = run_voxfuse({"run", scratch / "case.h5", "-o", scratch / "out.h5"});
  CHECK(fs::exists(scratch / "out.h5"));
  return outcome;
}

TEST_CASE("run prints both errors and judges by the largest") {
  const Outcome wrong = run_against<float>({3, 5}, {3, 4});
  CHECK(wrong.status == 1);
  CHECK_THAT(wrong.out, contains("RMS 2.00e-01, max 2.50e-01"));
  CHECK_THAT(wrong.err, contains("/expected: differs"));

  CHECK(run_against<float>({1, 1}, {1, 1 + 1.9e-5}).status == 0);
  CHECK(run_against<float>({1, 1}, {1, 1 + 2.1e-5}).status == 1);
  CHECK(run_against<double>({1, 1}, {1, 1 + 0.9e-12}).status == 0);
  CHECK(run_against<double>({1, 1}, {1, 1 + 1.1e-12}).status == 1);
  CHECK_THAT(run_against<double>({3e200, 5e200}, {3e200, 4e200}).out, contains("RMS 2.00e-01"));
  CHECK_THAT(run_against<float>({0, 0.5}, {0, 0}).out, contains("max 5.00e-01"));

  const Outcome misshapen = run_against<float>({1, 1}, {1, 1, 1});
  CHECK(misshapen.status == 1);
  CHECK_THAT(misshapen.err, contains("(1, 1, 1, 3); the result has (1, 1, 1, 2)"));
}

TEST_CASE("NaN and infinity must stand where /expected has them") {
  CHECK(run_against<double>({not_a_number, infinity, 1}, {not_a_number, infinity, 1}).status == 0);
  CHECK(run_against<double>({not_a_number, 1}, {1, 1}).status == 1);
  CHECK(run_against<double>({1, 1}, {not_a_number, 1}).status == 1);
  CHECK(run_against<double>({infinity, 1}, {-infinity, 1}).status == 1);
  CHECK(run_against<double>({infinity, 1}, {infinity, 2}).status == 1);
}

TEST_CASE("run judges by the bound of its math mode") {
  const Scratch scratch;
  for (const auto& [mode, bound] : {std::pair{"fp32", "2.00e-05"},
                                    {"tf32", "2.00e-02"},
                                    {"fp16", "2.00e-02"},
                                    {"bf16", "2.00e-01"}}) {
    const Outcome outcome = run_voxfuse(
        {"run", fixture("cases/norm_max.h5"), "-o", scratch / "out.h5", "--math", mode});
    CHECK(outcome.status == 0);
    CHECK_THAT(outcome.out, contains("the max may be " + std::string(bound)));
  }
}

TEST_CASE("--describe shows the plan that --intermediate chose") {
  const Scratch scratch;
  const auto plan_for = [&](const std::string& intermediate) {
    const Outcome outcome =
        run_voxfuse({"run", fixture("cases/norm_max.h5"), "-o", scratch / "o.h5", "--describe",
                     "--intermediate", intermediate});
    CHECK(outcome.status == 0);
    return outcome.out.substr(0, outcome.out.find(scratch / "o.h5"));
  };
  CHECK_THAT(plan_for("store"), contains("workspace"));
  CHECK(plan_for("store") != plan_for("recompute"));
}

TEST_CASE("--type sets the type of the work and of the output") {
  const Scratch scratch;
  const std::string file = fixture("cases/transpose_355.h5");
  CHECK(run_voxfuse({"run", file, "-o", scratch / "out.h5", "--type", "float64"}).status == 0);
  const Stored output = read_stored(scratch / "out.h5", "/output");
  CHECK(output.element_bytes == 8);
  check_close(output, read_stored(file, "/expected"));
}

TEST_CASE("--input replaces the case's input") {
  const Scratch scratch;
  write_identity_case(scratch / "case.h5");
  const auto run_on = [&](const std::string& input) {
    return run_voxfuse({"run", scratch / "case.h5", "-o", scratch / "out.h5", "--input", input});
  };
  const std::string odd_name = scratch / "12:30.h5";
  fs::copy_file(fixture("datasets.h5"), odd_name);
  for (const std::string& input :
       {odd_name + ":/scan/volume", odd_name + ":scan/volume", fixture("linked.h5")}) {
    CAPTURE(input);
    REQUIRE(run_on(input).status == 0);
    const Stored output = read_stored(scratch / "out.h5", "/output");
    CHECK(output.shape == Shape{1, 1, 2, 3, 4});
    CHECK(output.values == read_stored(odd_name, "/scan/volume").values);
    fs::remove(scratch / "out.h5");
  }

  check_refused(run_on(odd_name + ":/volume"), {"no such dataset", "/scan/volume"});
  check_refused(run_on(odd_name + ":/special"), {"input: ", "has shape (3"});
  check_refused(run_on(odd_name + ":/huge"), {"input: has shape (1, 1, 1048576, ", "addressed"});
  check_refused(run_on(""), {"empty"});
  CHECK(!fs::exists(scratch / "out.h5"));

  const Outcome packed = run_on(odd_name + ":/packed");
  CHECK_THAT(packed.err, contains("fill values are read as NaN (1 of 3)"));
  CHECK(read_stored(scratch / "out.h5", "/output").values[2] == 12);
}

TEST_CASE("with --input, /expected is not compared") {
  const Scratch scratch;
  const Outcome outcome =
      run_voxfuse({"run", fixture("cases/norm_max.h5"), "-o", scratch / "out.h5", "--input",
                   fixture("datasets.h5:/counting")});
  CHECK(outcome.status == 0);
  CHECK_THAT(outcome.out, !contains("/expected"));
  CHECK(read_stored(scratch / "out.h5", "/output").shape == Shape{2, 2, 3, 4});
}

TEST_CASE("--input takes a volume of three, four or five axes") {
  const Scratch scratch;
  write_identity_case(scratch / "case.h5");
  write_case(
      scratch / "in.h5", {},
      {{"3", {2, 3, 4}}, {"4", {1, 2, 3, 4}}, {"5", {5, 1, 2, 3, 4}}, {"6", {1, 1, 1, 2, 3, 4}}});
  const auto run_on = [&](const std::string& input) {
    return run_voxfuse({"run", scratch / "case.h5", "-o", scratch / "out.h5", "--input", input});
  };
  for (const auto& [input, shape] : {std::pair{scratch / "in.h5:/3", Shape{1, 1, 2, 3, 4}},
                                     {scratch / "in.h5:/4", Shape{1, 2, 3, 4}},
                                     {scratch / "in.h5:/5", Shape{5, 1, 2, 3, 4}}}) {
    REQUIRE(run_on(input).status == 0);
    CHECK(read_stored(scratch / "out.h5", "/output").shape == shape);
  }
  check_refused(run_on(scratch / "in.h5:/6"), {"in.h5:/6 has shape", "(n, c, d, h, w)"});
  check_refused(run_on(scratch / "in.h5"), {"no such dataset; the file has /3, /4, /5, /6"});

  // Its dimensions are datasets too, and 255 is no fill value in one byte.
  REQUIRE(run_on(fixture("one_variable.nc")).status == 0);
  CHECK(read_stored(scratch / "out.h5", "/output").values == Numbers(8, 255));
}

TEST_CASE("--input takes a brain scan, also packed and with gaps", "[outside]") {
  if (outside_data("").empty()) return skip("VOXFUSE_TEST_DATA is not set");
  const Scratch scratch;
  write_identity_case(scratch / "case.h5");
  const auto run_on = [&](const std::string& input) {
    return run_voxfuse(
        {"run", scratch / "case.h5", "-o", scratch / "out.h5", "--input", outside_data(input)});
  };
  REQUIRE(run_on("network/anatomical.h5:/volume").status == 0);
  Stored scan = read_stored(outside_data("network/anatomical.h5"), "/volume");
  scan.shape = {1, 1, 25, 41, 33};
  check_close(read_stored(scratch / "out.h5", "/output"), scan);

  const Outcome packed = run_on("hdf5/netcdf4_packed.nc:/packed_with_fill");
  CHECK(packed.status == 0);
  CHECK_THAT(packed.err, contains("/packed_with_fill: fill values are read as NaN (3 of 960)"));
  const Numbers values = read_stored(scratch / "out.h5", "/output").values;
  CHECK(std::ranges::count_if(values, [](double value) { return std::isnan(value); }) == 3);
  CHECK(std::abs(values.front() - 109.64) < 1e-4);
}

}  // namespace
}  // namespace voxfuse::test
