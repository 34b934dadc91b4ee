// Sound cases with one value replaced by an awkward one: each runs, or is refused by name.
#include <nlohmann/json.hpp>

#include "harness.hpp"
#include "support/catch.hpp"

namespace voxfuse::test {
namespace {

using nlohmann::json;

json awkward_values() {
  return json::parse(R"([0, -1, 0.5, 2147483648, 9007199254740991, 18446744073709551615, 1e308,
      "", "conv", "input", "/input", "/expected", "..", "a\u0000b", "a\nb", true, null, [], {},
      [0, 0, 0], ["c", "c"], [[1]]])");
}

void check_runs_or_is_refused(const std::string& tail) {
  CAPTURE(tail);
  const Scratch scratch;
  write_case(scratch / "case.h5", {{"op", "conv3d"}, {"tail", tail}},
             {{"input", {1, 2, 3, 3, 3}}, {"weight", {2, 2, 1, 1, 1}}, {"gamma", {2}}});
  const Outcome outcome = run_voxfuse({"run", scratch / "case.h5", "-o", scratch / "out.h5"});
  CHECK(std::filesystem::exists(scratch / "out.h5") == (outcome.status == 0));
  if (outcome.status != 0) check_refused(outcome, {"voxfuse: tail: step 1"});
}

TEST_CASE("no value of a step's parameter breaks the reader or the planner") {
  const json steps = json::parse(R"([
      {"op": "divide", "by": 2, "save": "first"},
      {"op": "clamp", "min": 0, "max": 1},
      {"op": "max_pool3d", "kernel_size": 2, "stride": 1, "padding": 0},
      {"op": "logsumexp", "over": ["d"], "keepdim": true},
      {"op": "group_norm", "num_groups": 2, "eps": 0.1, "weight": "gamma"},
      {"op": "batch_norm", "training": false, "running_mean": "gamma", "running_var": "gamma"}])");
  for (const json& step : steps) {
    for (const auto& item : step.items()) {
      for (const json& value : awkward_values()) {
        json changed = step;
        changed[item.key()] = value;
        check_runs_or_is_refused(changed.dump());
      }
    }
  }
}

TEST_CASE("a case file that is cut short is refused, wherever it ends") {
  const Scratch scratch;
  const std::string whole = read_bytes(fixture("cases/foreign_types.h5"));
  for (std::size_t length = 0; length < whole.size(); length += 97) {
    CAPTURE(length);
    write_bytes(scratch / "cut.h5", whole.substr(0, length));
    check_refused(run_voxfuse({"run", scratch / "cut.h5", "-o", scratch / "out.h5"}), {"cut.h5: "});
  }
}

}  // namespace
}  // namespace voxfuse::test
