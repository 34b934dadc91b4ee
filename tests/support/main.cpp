#if VOXFUSE_CATCH2_MAJOR >= 3
#include <catch2/catch_session.hpp>
#include <catch2/catch_test_case_info.hpp>
#include <catch2/reporters/catch_reporter_event_listener.hpp>
#include <catch2/reporters/catch_reporter_registrars.hpp>
#else
#define CATCH_CONFIG_RUNNER
#endif

#include <cstdlib>
#include <iostream>
#include <set>
#include <string>

#include "support/catch.hpp"
#include "support/with_kokkos.hpp"

namespace voxfuse::test {
namespace {

bool& anything_skipped() {
  static bool skipped = false;
  return skipped;
}

#if VOXFUSE_CATCH2_MAJOR >= 3
using Listener = Catch::EventListenerBase;
#else
using Listener = Catch::TestEventListenerBase;
#endif

/// A test case that asserts nothing fails, unless it says why with `skip`.
struct IdleCases : Listener {
  using Listener::Listener;

  void testCaseStarting(const Catch::TestCaseInfo& info) override {
    Listener::testCaseStarting(info);
    name = info.name;
  }
  void testCaseEnded(const Catch::TestCaseStats& stats) override {
    Listener::testCaseEnded(stats);
    if (stats.totals.assertions.total() > 0) return;
    std::cout << "FAILED, with no assertion: " << name << '\n';
    found = true;
  }

  static inline bool found = false;
  std::string name;
};
CATCH_REGISTER_LISTENER(IdleCases)

int run_tests(int argc, char** argv) {
  // Catch2 2 returns the number of failures, which could be mistaken for the status of a skip.
  if (Catch::Session().run(argc, argv) != 0 || IdleCases::found) return EXIT_FAILURE;
  return anything_skipped() ? VOXFUSE_SKIP_STATUS : EXIT_SUCCESS;
}

}  // namespace

void skip(const std::string& reason) {
  static std::set<std::string> given;
  if (given.insert(reason).second) std::cout << "Skipped: " << reason << '\n';
  SUCCEED(reason);
  anything_skipped() = true;
}

}  // namespace voxfuse::test

int main(int argc, char** argv) {
  return voxfuse::test::with_kokkos(argc, argv, voxfuse::test::run_tests);
}
