// What the values of a dataset are, whoever wrote it.
#include <algorithm>
#include <array>
#include <cmath>
#include <nlohmann/json.hpp>

#include "harness.hpp"
#include "hdf5/input_file.hpp"
#include "large_harness.hpp"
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
  const auto [name, count] = GENERATE(std::pair<std::string, int>{"masked.nc", 12},
                                      std::pair<std::string, int>{"invalid.nc", 8},
                                      std::pair<std::string, int>{"loosely_marked.h5", 12});
  const InputFile file(fixture(name));
  const Strings variables = file.dataset_paths();
  REQUIRE(std::ssize(variables) == count);
  for (const std::string& variable : variables) {
    CAPTURE(variable);
    const auto read = read_as<TestType>(file.dataset(variable));
    CHECK(read.values.at(0) == 1);
    CHECK(read.values.at(1) == 200);
    CHECK(std::isnan(read.values.at(2)));
    CHECK(read.missing == 1);
  }
}

TEST_CASE("a bound or a mark of another type takes no valid value") {
  const InputFile file(fixture("odd_ranges.h5"));
  for (const char* path : {"rounded_bounds", "wide_bounds", "near_zero"}) {
    CAPTURE(path);
    CHECK(read_as<double>(file.dataset(path)).missing == 0);
    CHECK(read_as<float>(file.dataset(path)).missing == 0);
  }
  CHECK_THROWS_WITH(file.dataset("reversed"), contains("valid_range: leaves no valid value"));
  CHECK_THROWS_WITH(file.dataset("three"), contains("valid_range: must be two numbers"));
}

void check_counts_to_seven(const std::string& location) {
  const Outcome outcome = run_voxfuse({"inspect", fixture(location), "--json"});
  CAPTURE(location, outcome.err);
  CHECK_THAT(outcome.out, contains(R"("sum":1792,)"));
}

/// Not by asking HDF5 for the filter, so that a plugin that fails to load fails the test.
bool has_plugin_file(const std::string& word) {
  unsigned folders = 0;
  H5PLsize(&folders);
  for (unsigned i = 0; i < folders; ++i) {
    std::array<char, 4096> folder{};
    H5PLget(i, folder.data(), folder.size());
    if (!std::filesystem::is_directory(folder.data())) continue;
    for (const Path file : files_in(folder.data())) {
      if (file.filename().string().find(word) != std::string::npos) return true;
    }
  }
  return false;
}

TEST_CASE("h5py's lzf is read through its plugin, or the plugin is named", "[lzf]") {
  const Strings locations{"lzf.h5:/v", "elsewhere.h5:/virtual_lzf"};
  const io::detail::QuietHdf5 quiet;
  H5Zunregister(32000);  // an earlier test may have loaded it
  H5PLset_loading_state(0);
  for (const std::string& location : locations) {
    check_refused(run_voxfuse({"inspect", fixture(location)}),
                  {"filter lzf (32000)", "hdf5-plugin-lzf"});
  }
  H5PLset_loading_state(H5PL_ALL_PLUGIN);
  if (!has_plugin_file("lzf")) return skip("HDF5 has no lzf plugin");
  for (const std::string& location : locations) check_counts_to_seven(location);
}

TEST_CASE("a file that needs a newer HDF5 says so") {
  for (const char* location :
       {"hdf5_2.h5:/v", "elsewhere.h5:/virtual_hdf5_2", "elsewhere.h5:/linked_hdf5_2"}) {
#if H5_VERS_MAJOR >= 2
    check_counts_to_seven(location);
#else
    check_refused(run_voxfuse_where_hdf5_leaks({"inspect", fixture(location)}),
                  {"needs a newer HDF5", "libver"});
#endif
  }
  // As a later release might number its superblock.
  const Scratch scratch;
  std::string bytes = read_bytes(fixture("lzf.h5"));
  bytes.at(8) = 9;
  write_bytes(scratch / "later.h5", bytes);
  check_refused(run_voxfuse({"inspect", scratch / "later.h5"}), {"needs a newer HDF5"});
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
