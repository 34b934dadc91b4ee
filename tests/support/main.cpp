#if VOXFUSE_CATCH2_MAJOR >= 3
#include <catch2/catch_session.hpp>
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

int run_tests(int argc, char** argv) {
  Catch::Session session;
  // A test case that asserts nothing fails, unless it says why with `skip`.
  session.configData().warnings = Catch::WarnAbout::NoAssertions;
  // Catch2 2 returns the number of failures, which could be mistaken for the status of a skip.
  if (session.run(argc, argv) != 0) return EXIT_FAILURE;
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
