// What must hold for every kind of kernel. `[sanitize]` is short enough for compute-sanitizer.
#include "core/harness/tour.hpp"

#include <set>
#include <string>
#include <vector>

#include "support/catch.hpp"

namespace voxfuse::test {
namespace {

TEST_CASE("Every kind of kernel gives the right result", "[sanitize]") {
  for_each_stop([](const Stop& stop) { check(stop.problem, stop.tensors, {stop.setup}); });
}

TEST_CASE("Every kind of kernel is labelled, and launched with no allocation or fence", "[tools]") {
  std::set<std::string> launched;
  for_each_stop([&](const Stop& stop) {
    for_each_plan(stop.problem, stop.tensors, stop.setup, [&](Planned& plan, const Target&) {
      const Events events = plan.execute(stop.tensors).events;
      launched.insert(events.kernels.begin(), events.kernels.end());
      CHECK(events.allocations == std::vector<std::string>{});
      CHECK(events.fences == std::vector<std::string>{});
    });
  });
  std::set<std::string> labels{"voxfuse::map", "voxfuse::elementwise", "voxfuse::transpose",
                               "voxfuse::window"};
  for (const Target& target : all_targets()) {
    labels.insert("voxfuse::convolve[" + target.engine + "]");
  }
  CHECK(launched == labels);
}

}  // namespace
}  // namespace voxfuse::test
