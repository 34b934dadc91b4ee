// The command line under an MPI launcher, which VOXFUSE_LAUNCHER names up to the number of ranks.
#include <cstdlib>
#include <set>
#include <sstream>
#include <utility>

#include "large_harness.hpp"
#include "support/catch.hpp"

namespace voxfuse::test {
namespace {

/// `script` is for sh, with the command in "$@" and its rank in $rank.
Outcome run_on(int ranks, const Strings& arguments, const std::string& script = {}) {
  const char* launcher = std::getenv("VOXFUSE_LAUNCHER");
  std::istringstream words(launcher != nullptr ? launcher : "mpirun -n");
  Strings command;
  for (std::string word; words >> word;) command.push_back(word);
  command.push_back(std::to_string(ranks));
  if (!script.empty()) {
    const std::string rank = "rank=${OMPI_COMM_WORLD_RANK:-${PMI_RANK:-$SLURM_PROCID}}; ";
    command = with(command, {"sh", "-c", rank + script, "sh"});
  }
  Outcome outcome = Process(with(with(command, {program()}), arguments)).wait();
  // A launcher adds words of its own to a failure.
  std::istringstream lines(std::exchange(outcome.err, {}));
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with("voxfuse") || line.starts_with("HDF5")) outcome.err += line + '\n';
  }
  return outcome;
}

/// Returns the number of blocks.
int check_agrees(int ranks, const Job& job, const Stored& expected) {
  const Scratch scratch;
  const Outcome outcome = run_on(ranks, with(job.arguments, {"-o", scratch / "out.h5"}));
  CAPTURE(ranks, job.arguments, outcome.out, outcome.err);
  REQUIRE(outcome.status == 0);
  CHECK(outcome.out.starts_with("output "));
  CHECK(outcome.out.find("back end") == outcome.out.rfind("back end"));
  if (ranks > 1) CHECK_THAT(outcome.out, contains(std::to_string(ranks) + " ranks"));
  CHECK(scratch.names() == Strings{"out.h5"});
  check_close(read_stored(scratch / "out.h5", job.dataset), expected);
  return blocks_in(outcome.out);
}

Stored result_in_memory(const Job& job) {
  const Scratch scratch;
  REQUIRE(run_voxfuse(with(job.arguments, {"-o", scratch / "out.h5"})).status == 0);
  return read_stored(scratch / "out.h5", job.dataset);
}

TEST_CASE("one to four ranks agree with the run in memory, with and without budgets") {
  const Scratch scratch;
  for (const Job& job : write_jobs(scratch)) {
    const Stored expected = result_in_memory(job);
    const Strings too_small = with(job.arguments, {"-o", scratch / "out.h5", "--memory", "1"});
    const auto least = static_cast<double>(least_budget(run_voxfuse(too_small).err));
    for (int ranks = 1; ranks <= 4; ++ranks) {
      CHECK(check_agrees(ranks, job, expected) == 0);
      std::set<int> counts;
      for (const double times_least : {1.25, 2.5, 1000.0}) {
        const Strings budget{"--memory", std::to_string(times_least * least)};
        counts.insert(check_agrees(ranks, {with(job.arguments, budget), job.dataset}, expected));
      }
      CAPTURE(job.arguments, ranks);
      CHECK(*counts.begin() >= ranks);
      CHECK(counts.size() >= 2);
    }
  }
}

#ifdef VOXFUSE_READS_MODELS
TEST_CASE("windows give the same bits on any number of ranks") {
  const Scratch scratch;
  write_noisy_case(scratch / "x.h5", "{}", {{"x", {21, 30, 26}}});
  for (const Strings& options : {Strings{}, Strings{"--labels", "--compress", "--memory", "1M"}}) {
    const Strings run = with({"run", fixture("onnx/unet.script_13_open.onnx"), "--input",
                              scratch / "x.h5", "--window", "8,12,16", "-o", scratch / "out.h5"},
                             options);
    const Outcome alone = run_on(1, run);
    REQUIRE(alone.status == 0);
    const Stored expected = read_stored(scratch / "out.h5", "/y0");
    for (const int ranks : {2, 3, 4}) {
      std::filesystem::remove(scratch / "out.h5");
      const Outcome outcome = run_on(ranks, run);
      CAPTURE(ranks, outcome.out, outcome.err);
      REQUIRE(outcome.status == 0);
      CHECK(read_stored(scratch / "out.h5", "/y0").values == expected.values);
    }
  }
  const Strings too_little{"run",      fixture("onnx/unet.script_13_open.onnx"),
                           "--input",  scratch / "x.h5",
                           "--window", "8",
                           "-o",       scratch / "out.h5",
                           "--memory", "1K"};
  check_refused(run_on(3, too_little), {"too small", "on each rank"});
}
#endif

TEST_CASE("ranks may outnumber the voxels, and an output need have none") {
  const Scratch scratch;
  write_noisy_case(scratch / "tiny.h5", R"({"op": "conv3d", "padding": 1})",
                   {{"input", {2, 3, 1, 1}}, {"weight", {2, 2, 3, 3, 3}}});
  for (const std::string& file :
       {scratch / "tiny.h5", fixture("cases/one_number.h5"), fixture("cases/reductions.h5")}) {
    const Job job{{"run", file}};
    const Stored expected = result_in_memory(job);
    check_agrees(4, job, expected);
    check_agrees(4, {with(job.arguments, {"--memory", "64M"})}, expected);
  }
  CHECK(run_on(2, {"run", fixture("cases/empty_batch.h5"), "-o", scratch / "out.h5"}).status == 0);
}

TEST_CASE("a norm's source is not rounded on several ranks") {
  const Scratch scratch;
  write_case_beyond_two_bytes(scratch, scratch / "case.h5");
  for (const Strings& option : {Strings{"--type", "float16"}, Strings{"--math", "fp16"}}) {
    const Outcome outcome =
        run_on(2, with({"run", scratch / "case.h5", "-o", scratch / "out.h5"}, option));
    CAPTURE(option, outcome.out, outcome.err);
    CHECK(outcome.status == 0);
  }
}

TEST_CASE("ranks write to paths that MPI-IO cannot take") {
  const Scratch scratch;
  const Job job{{"run", fixture("cases/norm_max.h5")}};
  const std::string output = scratch / (std::string(250, 'x') + "/12:00/out.h5");
  std::filesystem::create_directories(Path(output).parent_path());
  REQUIRE(run_on(2, with(job.arguments, {"-o", output})).status == 0);
  check_close(read_stored(output, job.dataset), result_in_memory(job));
}

TEST_CASE("the least budget of several ranks will do") {
  const Scratch scratch;
  const Strings run{"run", fixture("cases/norm_max.h5"), "-o", scratch / "out.h5", "--memory"};
  const Outcome refusal = run_on(3, with(run, {"1K"}));
  check_refused(refusal, {"--memory: is 1K", "on each rank"});
  CHECK(run_on(3, with(run, {std::to_string(least_budget(refusal.err))})).status == 0);
}

TEST_CASE("the last rank's values count, and its failure ends all with one message") {
  const Strings budget = GENERATE(Strings{}, Strings{"--memory", "64M"});
  const Scratch scratch;
  const std::string file = scratch / "case.h5";
  write_noisy_case(file, R"({"op": "conv3d"})", {});
  add_dataset(file, "weight", {1, 1, 1, 1, 1}, {1});
  std::vector<double> values(8000, 1);
  add_dataset(file, "expected", {1, 1, 20, 20, 20}, values);
  values.back() = 1e300;
  add_dataset(file, "input", {1, 1, 20, 20, 20}, values, {.type = H5T_NATIVE_DOUBLE});
  const Strings run = with({"run", file, "-o", scratch / "out.h5"}, budget);
  check_refused(run_on(3, with(run, {"--type", "float32"})), {"holds 1e+300", "(on rank 2)"});
  CHECK(scratch.names() == Strings{"case.h5"});

  const Outcome differing = run_on(3, run);
  CHECK(differing.status == 1);
  CHECK_THAT(differing.err, contains("differs from the result by 1.00e+300"));
}

TEST_CASE("a file that one rank cannot read or write ends all with one message") {
  const Scratch scratch;
  write_large_case(scratch / "case.h5");
  const std::string folder = scratch / "";
  check_refused(run_on(2, {"run", "case.h5", "-o", scratch / "out.h5"},
                       R"([ $rank = 1 ] || cd ')" + folder + R"('; exec "$@")"),
                {"case.h5: cannot be read", "(on rank 1)"});
  check_refused(run_on(2, {"run", scratch / "case.h5", "-o", scratch / "out.h5"},
                       R"([ $rank = 0 ] || ulimit -f 200000; exec "$@")"),
                {"out.h5: cannot be written", "(on rank 1)"});
  check_refused(run_on(2, {"run", fixture("damaged_crash.h5"), "-o", scratch / "out.h5"}),
                {"attribute op"});
  check_refused(run_on(2, {"run", scratch / "case.h5", "-o", scratch / "out.h5", "--tune"}),
                {"--tune"});
  CHECK(scratch.names() == Strings{"case.h5"});
}

TEST_CASE("killed ranks leave no output, and the next run clears what they left") {
  const Strings budget = GENERATE(Strings{}, Strings{"--memory", "4M"});
  const Scratch scratch;
  write_large_case(scratch / "case.h5");
  const std::string kill_first_when_begun = "cd '" + scratch / "" + R"sh('
    [ $rank = 0 ] || exec "$@"
    "$@" &
    until [ "$(head -c 7 .voxfuse-*.partial)" = partial ] || ! kill -0 $!; do sleep 0.01; done
    kill -9 $!
    wait $!)sh";
  const Strings run = with({"run", scratch / "case.h5", "-o", scratch / "out.h5"}, budget);
  CHECK(run_on(2, run, kill_first_when_begun).status != 0);
  REQUIRE(scratch.names().size() == 3);
  check_refused(run_voxfuse({"inspect", scratch / scratch.names()[1]}), {"is not an HDF5 file"});
  CHECK(run_on(2, {"run", fixture("cases/unbatched.h5"), "-o", scratch / "out.h5"}).status == 0);
  CHECK(scratch.names() == Strings{"case.h5", "out.h5"});
}

TEST_CASE("the other commands run on the first rank alone") {
  const Strings inspect{"inspect", fixture("datasets.h5:/counting"), "--json"};
  const Outcome outcome = run_on(3, inspect);
  CHECK(outcome.status == 0);
  CHECK(outcome.out == Process(with({program()}, inspect)).wait().out);
  CHECK_THAT(outcome.out, contains("\"sum\""));
  check_refused(run_on(3, {"run", "--no-such-option"}), {"--help"});
}

TEST_CASE("ranks with different arguments are refused, unless they are to run apart") {
  const Scratch scratch;
  const Strings run{"run", fixture("cases/unbatched.h5"), "-o"};
  const std::string own_output = R"("$@" ')" + scratch / "out" + "'$rank.h5";
  check_refused(run_on(2, run, own_output), {"arguments: differ"});
  CHECK(scratch.names().empty());
  CHECK(run_on(2, run, "VOXFUSE_NO_MPI=1 " + own_output).status == 0);
  CHECK(scratch.names() == Strings{"out0.h5", "out1.h5"});
}

}  // namespace
}  // namespace voxfuse::test
