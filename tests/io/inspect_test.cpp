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

}  // namespace
}  // namespace voxfuse::test
