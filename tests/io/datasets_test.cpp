// What the values of a dataset are, whoever wrote it.
#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "harness.hpp"
#include "hdf5/input_file.hpp"
#include "support/catch.hpp"

namespace voxfuse::test {
namespace {

using io::detail::Dataset;
using io::detail::InputFile;
using nlohmann::json;

template <class T>
struct Values {
  std::vector<T> values;
  std::int64_t missing = 0;
};

template <class T>
Values<T> read_as(const Dataset& dataset) {
  Values<T> read{std::vector<T>(dataset.shape().elements())};
  read.missing = dataset.read(read.values.data());
  return read;
}

TEMPLATE_TEST_CASE("every type of number is read in both byte orders", "", float, double) {
  const InputFile file(fixture("types.h5"));
  const auto values = [&](const std::string& path) {
    return read_as<TestType>(file.dataset(path)).values;
  };
  for (const std::string order : {"/little/", "/big/"}) {
    for (const char* type : {"i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8"}) {
      CAPTURE(order, type);
      CHECK(values(order + type) == std::vector<TestType>{0, 1, 100});
    }
  }
  CHECK(values("/mask") == std::vector<TestType>{0, 1, 1});
  CHECK(values("/unsigned_extremes") == std::vector<TestType>{255, 65535});  // netCDF's fill values
  CHECK_THROWS_WITH(values("/beyond_float64"), contains("holds 1e+400, which is too large"));
}

TEMPLATE_TEST_CASE("each of netCDF's ways to mark a missing value gives NaN", "", float, double) {
  const InputFile file(fixture("masked.nc"));
  const Strings variables = file.dataset_paths();
  REQUIRE(variables.size() == 12);
  for (const std::string& variable : variables) {
    CAPTURE(variable);
    const auto read = read_as<TestType>(file.dataset(variable));
    CHECK(read.values.at(0) == 1);
    CHECK(read.values.at(1) == 200);
    CHECK(std::isnan(read.values.at(2)));
    CHECK(read.missing == 1);
  }
}

TEST_CASE("a dataset that cannot be read is refused with the file, the path and the cause") {
  const std::map<std::string, std::string> causes{
      {"datasets.h5:/text", "string"},
      {"datasets.h5:/complex", "element type"},
      {"datasets.h5:/null", "null dataspace"},
      {"datasets.h5:/dangling", "soft link to /nowhere"},
      {"datasets.h5:/scan", "is a group"},
      {"datasets.h5:/elsewhere", "is an external link to no_such_file.h5:/x"},
      {"datasets.h5:/elsewhere/a/b", "lies behind an external link to no_such_file.h5:/x"},
      {"datasets.h5:/filtered", "filter 511;"},
      {"datasets.h5:/scan/a/b", "no such dataset"},
      {"datasets.h5:/scan/volumes", "did you mean \"/scan/volume\"?"},
      {"datasets.h5:/huge", "needs 9.22 EB"},
      {"types.h5:/bad_checksum", "checksum"},
      {"types.h5:/nine_axes", "has 9 axes; the limit is 8"},
      {"types.h5:/matlab_text", "MATLAB text"},
      {"types.h5:/matlab_empty", "empty MATLAB array"},
      {"masked.nc:/x", "netCDF dimension"}};
  for (const auto& [location, cause] : causes) {
    check_refused(run_voxfuse({"inspect", fixture(location)}), {location + ": ", cause});
  }
  check_refused(run_voxfuse({"inspect", fixture("types.h5:/bad_scale")}),
                {"types.h5:/bad_scale, attribute scale_factor: must be one finite number"});
}

TEST_CASE("an older format with the same ending is named, with the way to convert it") {
  const Scratch scratch;
  for (const auto& [start, cause] : {std::pair{"CDF\x01", "classic netCDF; `nccopy"},
                                     {"MATLAB 5.0 MAT-file", "save it with -v7.3"},
                                     {"", "it is empty"}}) {
    write_bytes(scratch / "old", start);
    check_refused(run_voxfuse({"inspect", scratch / "old:/x"}), {"old: is not an HDF5", cause});
  }
}

void check_figure(const json& found, const json& wanted) {
  if (!wanted.is_number() || !found.is_number()) {
    CHECK(found == wanted);
    return;
  }
  const auto value = wanted.get<double>();
  CHECK(std::abs(found.get<double>() - value) <= 1e-9 * std::abs(value));
}

void check_float_is_rounded_double(const Dataset& dataset) {
  const auto narrow = read_as<float>(dataset);
  const auto wide = read_as<double>(dataset);
  CHECK(narrow.missing == wide.missing);
  CHECK(std::ranges::equal(narrow.values, wide.values, [](float found, double wanted) {
    return found == static_cast<float>(wanted) || (std::isnan(found) && std::isnan(wanted));
  }));
}

TEST_CASE("files from other programs are read or refused as their index says", "[outside]") {
  if (outside_data("").empty()) return skip("VOXFUSE_TEST_DATA is not set");
  const json rows = json::parse(read_bytes(outside_data("hdf5/index.json")));
  REQUIRE(rows.size() >= 116);
  for (const json& row : rows) {
    const std::string file = outside_data("hdf5/" + row["file"].get<std::string>());
    const auto path = row["dataset"].get<std::string>();
    const std::string location = (file + ':').append(path);
    const Outcome outcome = run_voxfuse({"inspect", location, "--json"});
    CAPTURE(location, outcome.err);
    if (row["verdict"] == "refuse") {
      if (row.contains("filter_id") && H5Zfilter_avail(row["filter_id"].get<int>()) > 0) {
        CHECK(outcome.status == 0);
        continue;
      }
      const std::string named = row["keyword"] == "HDF5" ? file : location;
      check_refused(outcome, {named + ": ", row["keyword"].get<std::string>()});
      continue;
    }
    CHECK(outcome.status == 0);
    if (outcome.status != 0) continue;
    const json found = json::parse(outcome.out);
    const json wanted = row.value("decoded", row);
    CHECK(found["shape"] == row["shape"]);
    CHECK(found["missing"] == wanted.value("missing", 0));
    for (const char* key : {"sum", "first", "last"}) {
      check_figure(found[key], wanted.value(key, json()));
    }
    check_float_is_rounded_double(InputFile(file).dataset(path));
  }
}

}  // namespace
}  // namespace voxfuse::test
