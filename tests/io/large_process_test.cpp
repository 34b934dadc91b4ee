// What only a process shows of a run in blocks: its memory, its death and its terminal.
#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <csignal>
#include <cstdlib>
#include <fstream>
#include <sstream>
#include <thread>

#include "hdf5/dataset.hpp"
#include "large_harness.hpp"
#include "run/progress.hpp"
#include "sizes.hpp"
#include "support/catch.hpp"

namespace voxfuse::test {
namespace {

TEST_CASE("a volume far over the budget runs within it", "[resident]") {
  if (!measures_memory()) return;
  const Scratch scratch;
  write_large_case(scratch / "case.h5");
  add_dataset(scratch / "case.h5", "expected", {1, 1, 256, 512, 512}, {},
              {.type = H5T_NATIVE_DOUBLE, .chunk = {1, 1, 4, 64, 64}, .compressed = true});
  const Strings run = alone({"run", scratch / "case.h5", "-o", scratch / "out.h5"});
  Process within_budget(with(run, {"--memory", "30MB"}));
  CHECK(within_budget.wait().status == 0);
  CHECK(within_budget.peak_bytes() < 30e6 + 150e6);

  // Without the option, a limit on the process takes the place of a small machine.
  const Outcome limited =
      Process(with({"sh", "-c", "ulimit -d 400000 && exec \"$@\"", "sh"}, run)).wait();
  CAPTURE(limited.err);
  CHECK(limited.status == 0);
  CHECK(blocks_in(limited.out) > 1);
}

TEST_CASE("a stack of one file for each plane runs within the budget", "[resident]") {
  if (!measures_memory()) return;
  using io::detail::Handle;
  const Scratch scratch;
  constexpr std::int64_t planes = 400;
  const Handle creation(H5Pcreate(H5P_DATASET_CREATE));
  const Handle plane = io::detail::memory_space({8, 8});
  const Handle stack = io::detail::memory_space({1, 1, planes, 8, 8});
  std::vector<double> values;
  for (hsize_t index = 0; index < planes; ++index) {
    const std::string file = scratch / (std::to_string(index) + ".h5");
    values.resize(values.size() + 64, static_cast<double>(index));
    write_noisy_case(file, "{}", {});
    add_dataset(file, "plane", {8, 8}, std::vector(64, values.back()));
    const std::array<hsize_t, 5> start{0, 0, index, 0, 0};
    const std::array<hsize_t, 5> count{1, 1, 1, 8, 8};
    H5Sselect_hyperslab(stack.id(), H5S_SELECT_SET, start.data(), nullptr, count.data(), nullptr);
    H5Pset_virtual(creation.id(), stack.id(), file.c_str(), "plane", plane.id());
  }
  const std::string file = scratch / "case.h5";
  write_noisy_case(file, R"({"op": "conv3d"})", {});
  add_dataset(file, "weight", {1, 1, 1, 1, 1}, {1});
  REQUIRE(
      Handle(H5Dcreate2(Handle(H5Fopen(file.c_str(), H5F_ACC_RDWR, H5P_DEFAULT)).id(), "input",
                        H5T_NATIVE_FLOAT, stack.id(), H5P_DEFAULT, creation.id(), H5P_DEFAULT)));

  Process run(alone({"run", file, "-o", scratch / "out.h5", "--memory", "1MB"}));
  REQUIRE(run.wait().status == 0);
  CHECK(run.peak_bytes() < 1e6 + 150e6);
  CHECK((read_stored(scratch / "out.h5", "/output").values == values));
}

/// Once its records are written.
std::string wait_for_partial_file(const Scratch& scratch) {
  for (int tries = 0; tries < 60'000; ++tries) {
    for (const std::string& name : scratch.names()) {
      std::string word;
      if (name.ends_with(".partial")) std::ifstream(scratch / name) >> word;
      if (word == "partial") return scratch / name;
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  FAIL("the run made no partial file");
  return {};
}

TEST_CASE("the next run clears what a killed one left, but not a live one's files", "[blocks]") {
  const Scratch inputs;
  const Scratch scratch;
  write_large_case(inputs / "case.h5");
  Process large(alone({"run", inputs / "case.h5", "-o", scratch / "out.h5", "--memory", "4M"}));
  const std::string partial = wait_for_partial_file(scratch);
  large.send(SIGSTOP);
  const Strings left = scratch.names();
  const Strings small{"run", fixture("cases/unbatched.h5"), "-o", scratch / "small.h5"};
  CHECK(run_voxfuse(small).status == 0);
  CHECK(scratch.names() == with(left, {"small.h5"}));

  large.send(SIGKILL);
  REQUIRE(large.wait().status == -SIGKILL);
  CHECK(scratch.names() == with(left, {"small.h5"}));
  check_refused(run_voxfuse({"inspect", partial}), {"is not an HDF5 file"});
  CHECK(run_voxfuse(small).status == 0);
  CHECK(scratch.names() == Strings{"small.h5"});
}

TEST_CASE("what another node left is cleared only by a run to the same output", "[blocks]") {
  const Scratch scratch;
  write_bytes(scratch / ".voxfuse-1.owner", "host another node\nfor theirs.h5\n");
  write_bytes(scratch / ".voxfuse-1.partial", "values");
  CHECK(run_voxfuse({"run", fixture("cases/unbatched.h5"), "-o", scratch / "ours.h5"}).status == 0);
  CHECK(scratch.names().size() == 3);
  CHECK(run_voxfuse({"run", fixture("cases/unbatched.h5"), "-o", scratch / "theirs.h5"}).status ==
        0);
  CHECK(scratch.names() == Strings{"ours.h5", "theirs.h5"});
}

TEST_CASE("a terminal gets a bar", "[blocks]") {
  const int terminal = posix_openpt(O_RDWR | O_NOCTTY);
  REQUIRE(terminal >= 0);
  REQUIRE((grantpt(terminal) == 0 && unlockpt(terminal) == 0));
  const Scratch scratch;
  Process run(
      alone({"run", fixture("cases/norm_max.h5"), "-o", scratch / "out.h5", "--memory", "64M"}),
      ptsname(terminal));
  std::string shown;
  std::array<char, 256> bytes{};
  for (ssize_t got = 0; (got = read(terminal, bytes.data(), bytes.size())) > 0;) {
    shown.append(bytes.data(), got);
  }
  close(terminal);
  CHECK(run.wait().status == 0);
  CHECK(shown.starts_with("\r["));
  CHECK_THAT(shown, contains(" s left"));
  CHECK(shown.ends_with("  \r"));
}

TEST_CASE("progress tells the time left, and is rare in a log", "[blocks]") {
  std::ostringstream bar;
  cli::Progress(bar, true).update(0.25, 100);
  CHECK(bar.str().starts_with("\r[#######.......................] 25%, 5 min 0 s left\r "));

  const auto log_of = [](int seconds) {
    std::ostringstream log;
    cli::Progress progress(log, false);
    for (int now = 1; now <= seconds; ++now) progress.update(1.0 * now / seconds, now);
    return log.str();
  };
  CHECK(log_of(10).empty());
  CHECK(log_of(40) == "voxfuse: 25% after 10 s, 30 s left\nvoxfuse: 50% after 20 s, 20 s left\n");
  const std::string hours = log_of(7200);
  CHECK(hours.starts_with("voxfuse: 0% after 10 s, 1 h 59 min left\n"));
  CHECK(std::count(hours.begin(), hours.end(), '\n') == 28);
  CHECK(without_progress("voxfuse: one\n" + hours + "voxfuse: two") ==
        "voxfuse: one\nvoxfuse: two");
}

TEST_CASE("sizes are read with their units, and written so that they can be read", "[blocks]") {
  const auto parse = [](const std::string& text) { return cli::parse_size("--memory", text); };
  CHECK(parse("4096") == 4096);
  CHECK(parse("512M") == 512U << 20U);
  CHECK(parse("2g") == std::size_t{2} << 30U);
  CHECK(parse("1.5GiB") == 3U << 29U);
  CHECK(parse("150 MB") == 150'000'000);
  CHECK(parse("1e3kB") == 1'000'000);
  for (const char* text :
       {"", "M", "-1G", "0", "0.5", "nan", "inf", "12Q", "1GG", "1,5G", "2000P"}) {
    CHECK_THROWS_WITH(parse(text), contains("--memory: is \"" + std::string(text) + "\"; it must"));
  }
  CHECK(cli::format_size(512U << 20U) == "512M");
  for (std::size_t bytes = 1; bytes < std::size_t{1} << 55U; bytes += bytes / 3 + 1) {
    const std::size_t again = parse(cli::format_size(bytes));
    CHECK((again >= bytes && again <= bytes + bytes / 9));
  }
}

}  // namespace
}  // namespace voxfuse::test
