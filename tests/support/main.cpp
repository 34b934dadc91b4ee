#if VOXFUSE_CATCH2_MAJOR >= 3
#include <catch2/catch_session.hpp>
#else
#define CATCH_CONFIG_RUNNER
#endif

#include <cstdlib>
#include <iostream>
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
  // Catch2 2 returns the number of failures, which could be mistaken for the status of a skip.
  if (Catch::Session().run(argc, argv) != 0) return EXIT_FAILURE;
  return anything_skipped() ? VOXFUSE_SKIP_STATUS : EXIT_SUCCESS;
}

}  // namespace

void skip(const std::string& reason) {
  std::cout << "Skipped: " << reason << '\n';
  anything_skipped() = true;
}

}  // namespace voxfuse::test

int main(int argc, char** argv) {
  return voxfuse::test::with_kokkos(argc, argv, voxfuse::test::run_tests);
}
