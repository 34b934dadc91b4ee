#include "core/harness/difference.hpp"
#include "core/harness/networked.hpp"
#include "support/catch.hpp"

namespace voxfuse::test {
namespace {

void check_labels(const Events& events) {
  for (const auto* labels : {&events.kernels, &events.allocations}) {
    for (const std::string& label : *labels) {
      // Kokkos names its own scratch memory, and the kernels that copy Views.
      if (!label.starts_with("Kokkos::"))
        CHECK_THAT(label, Catch::Matchers::StartsWith("voxfuse::"));
    }
  }
}

NetworkRun check_on(const Model& model, const NetworkSetup& setup, bool on_host) {
  INFO(to_text(setup.common) << (on_host ? ", on the host" : ""));
  NetworkRun run = run_model(model, setup, on_host);
  INFO(run.description);
  for (std::size_t port = 0; port < run.outputs.size(); ++port) {
    INFO("output " << port);
    const Array& expected = model.nodes()[model.outputs()[port]].value;
    const std::string breach =
        contract_breach(run.outputs[port], expected, bound_for(model, setup.common.math));
    CHECK(breach == std::string{});
  }
  CHECK(run.stray_writes == 0);
  CHECK(run.repeats_exactly);
  CHECK(run.events.allocations == std::vector<std::string>{});
  CHECK(run.events.fences == std::vector<std::string>{});
  CHECK(run.profiled.size() == run.events.kernels.size());
  check_labels(run.events);
  check_labels(run.planning_events);
  return run;
}

}  // namespace

NetworkRun check(const Model& model, const NetworkSetup& setup) {
  if (!runs_on_host({})) check_on(model, setup, false);
  return check_on(model, setup, true);
}

int count_of(const std::string& text, const std::string& part) {
  int count = 0;
  for (auto at = text.find(part); at != std::string::npos; at = text.find(part, at + 1)) ++count;
  return count;
}

}  // namespace voxfuse::test
