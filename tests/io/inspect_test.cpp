#include <cmath>
#include <nlohmann/json.hpp>

#include "harness.hpp"
#include "support/catch.hpp"

namespace voxfuse::test {
namespace {

using nlohmann::json;

Outcome inspect(const std::string& dataset) {
  return run_voxfuse({"inspect", fixture("datasets.h5") + ":" + dataset, "--json"});
}

TEST_CASE("inspect sums up a dataset as it is read") {
  CHECK(json::parse(inspect("/scan/volume").out) == json::parse(R"({"shape": [2, 3, 4],
      "type": "int16", "sum": 156, "first": -5, "last": 18, "min": -5, "max": 18, "nan": 0,
      "missing": 0})"));
  CHECK(json::parse(inspect("/special").out) == json::parse(R"({"shape": [3], "type": "float64",
      "sum": "nan", "first": "-inf", "last": "nan", "min": "-inf", "max": 1.5, "nan": 1,
      "missing": 0})"));
  CHECK(json::parse(inspect("/packed").out) == json::parse(R"({"shape": [1, 1, 3], "type": "int16",
      "sum": 23, "first": 11, "last": 12, "min": 11, "max": 12, "nan": 0, "missing": 1})"));

  const json empty =
      json::parse(run_voxfuse({"inspect", fixture("cases/empty_batch.h5:/input"), "--json"}).out);
  CHECK(empty["sum"] == 0);
  CHECK(empty["first"].is_null());
  CHECK_THAT(run_voxfuse({"inspect", fixture("datasets.h5:/scan/volume")}).out,
             contains("sum      156\n"));
}

TEST_CASE("inspect lists a file, with the cause for what it cannot read") {
  const Outcome outcome = run_voxfuse({"inspect", fixture("datasets.h5")});
  CHECK(outcome.status == 0);
  CHECK_THAT(outcome.out, contains("/scan/volume  [2,3,4] int16\n"));
  CHECK_THAT(outcome.out, contains("/text         has the element type string"));
  CHECK_THAT(run_voxfuse({"inspect", fixture("cases/float64.h5")}).out,
             contains("stride    [1,2,3]\n"));
}

TEST_CASE("a dataset that cannot be read is refused with the file, the path and the cause") {
  const std::map<std::string, std::string> causes{
      {"/text", "string"},          {"/complex", "element type"},
      {"/null", "null dataspace"},  {"/dangling", "soft link to /nowhere"},
      {"/scan", "is a group"},      {"/elsewhere", "external link to no_such_file.h5:/x"},
      {"/filtered", "filter 511;"}, {"/scan/a/b", "no such dataset"},
      {"/huge", "needs 9.22 EB"}};
  for (const auto& [path, cause] : causes) {
    check_refused(inspect(path), {"datasets.h5:" + path + ": ", cause});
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

TEST_CASE("files from other programs are read or refused as their index says", "[outside]") {
  if (outside_data("").empty()) return skip("VOXFUSE_TEST_DATA is not set");
  const json rows = json::parse(read_bytes(outside_data("hdf5/index.json")));
  REQUIRE(rows.size() >= 116);
  for (const json& row : rows) {
    const std::string location =
        row["file"].get<std::string>() + ":" + row["dataset"].get<std::string>();
    const Outcome outcome = run_voxfuse({"inspect", outside_data("hdf5/" + location), "--json"});
    CAPTURE(location, outcome.err);
    if (row["verdict"] == "refuse") {
      const bool plugin_is_installed = row.contains("filter_id") && outcome.status == 0;
      if (!plugin_is_installed) check_refused(outcome, {row["keyword"].get<std::string>()});
      continue;
    }
    CHECK(outcome.status == 0);
    if (outcome.status != 0) continue;
    const json found = json::parse(outcome.out);
    const json wanted = row.value("decoded", row);
    CHECK(found["shape"] == row["shape"]);
    CHECK(found["missing"] == wanted.value("missing", 0));
    for (const char* key : {"sum", "first", "last"})
      check_figure(found[key], wanted.value(key, json()));
  }
}

}  // namespace
}  // namespace voxfuse::test
