// Output files: whole or not at all, and never in place of an input.
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <nlohmann/json.hpp>
#include <voxfuse/version.hpp>

#include "harness.hpp"
#include "hdf5/output_file.hpp"
#include "support/catch.hpp"

namespace voxfuse::test {
namespace {

namespace fs = std::filesystem;
using nlohmann::json;

TEST_CASE("the output says what produced it") {
  const Scratch scratch;
  const std::string file = fixture("cases/norm_max.h5");
  const Outcome outcome = run_voxfuse({"run", file, "-o", scratch / "out.h5", "--math", "fp32",
                                       "--engine", "portable", "--intermediate", "recompute"});
  CHECK(outcome.status == 0);
  CHECK(outcome.err.empty());
  CHECK(scratch.names() == Strings{"out.h5"});
  const json listing = json::parse(run_voxfuse({"inspect", scratch / "out.h5", "--json"}).out);
  CHECK(listing["datasets"] ==
        json::parse(R"({"/output": {"shape": [2, 5, 7, 9], "type": "float32"}})"));
  CHECK(listing["attributes"]["voxfuse_format"] == 1);
  CHECK(listing["attributes"]["producer"] == "voxfuse " + std::string(version()));
  CHECK(listing["attributes"]["engine"] == "portable");
  CHECK(listing["attributes"]["input"] == file + ":/input");
}

TEST_CASE("the output never overwrites an input, under any of its names") {
  const Scratch scratch;
  write_identity_case(scratch / "case.h5");
  fs::copy_file(fixture("datasets.h5"), scratch / "datasets.h5");
  fs::copy_file(fixture("linked.h5"), scratch / "linked.h5");
  fs::create_symlink("case.h5", scratch / "soft.h5");
  fs::create_hard_link(scratch / "case.h5", scratch / "hard.h5");
  for (const char* name :
       {"case.h5", "./case.h5", "soft.h5", "hard.h5", "linked.h5", "datasets.h5"}) {
    const std::string before = read_bytes(scratch / name);
    check_refused(run_voxfuse({"run", scratch / "case.h5", "--input", scratch / "linked.h5:/volume",
                               "-o", scratch / name}),
                  {name, "would overwrite the input"});
    CHECK(read_bytes(scratch / name) == before);
  }
}

TEST_CASE("an output that cannot be a file is refused") {
  const Scratch scratch;
  const auto run_to = [](const std::string& output) {
    return run_voxfuse({"run", fixture("cases/unbatched.h5"), "-o", output});
  };
  REQUIRE(mkfifo((scratch / "pipe").c_str(), 0600) == 0);
  check_refused(run_to(scratch / "pipe"), {"not a regular file"});
  check_refused(run_to(scratch / "."), {"is a folder"});
  check_refused(run_to(scratch / "missing/out.h5"), {"missing", "No such file or directory"});
  check_refused(run_to(""), {"empty"});
  CHECK(scratch.names() == Strings{"pipe"});
}

TEST_CASE("HDF5 is not written under another format's suffix") {
  const Scratch scratch;
  const auto run_to = [&](const std::string& name) {
    return run_voxfuse({"run", fixture("cases/unbatched.h5"), "-o", scratch / name});
  };
  write_bytes(scratch / "scan.tif", "a picture");
  fs::create_symlink("scan.tif", scratch / "link.h5");
  for (const char* name : {"scan.tif", "link.h5", "a.TIFF", "a.h5.gz", "a.h5.npy", "a.mat"}) {
    check_refused(run_to(name), {"writes only HDF5"});
  }
  CHECK(scratch.names() == Strings{"link.h5", "scan.tif"});
  CHECK(read_bytes(scratch / "scan.tif") == "a picture");
  for (const char* name : {"a.hdf5", "a.nc", "a.tif.h5", "plain", "run_0.25"}) {
    CHECK(run_to(name).status == 0);
  }
}

TEST_CASE("an earlier output is replaced behind its link and keeps its permissions") {
  const Scratch scratch;
  const fs::perms owner_only = fs::perms::owner_read | fs::perms::owner_write;
  write_bytes(scratch / "real.h5", "earlier");
  fs::permissions(scratch / "real.h5", owner_only);
  fs::create_symlink("real.h5", scratch / "link.h5");
  CHECK(run_voxfuse({"run", fixture("cases/unbatched.h5"), "-o", scratch / "link.h5"}).status == 0);
  CHECK(fs::is_symlink(scratch / "link.h5"));
  CHECK(fs::status(scratch / "real.h5").permissions() == owner_only);
  CHECK(read_stored(scratch / "real.h5", "/output").shape == Shape{3, 2, 3, 3});
}

TEST_CASE("a link to a file that is yet to be made is followed, and a loop is refused") {
  const Scratch scratch;
  const auto run_to = [&](const std::string& name) {
    return run_voxfuse({"run", fixture("cases/unbatched.h5"), "-o", scratch / name});
  };
  fs::create_symlink("new.h5", scratch / "link.h5");
  CHECK(run_to("link.h5").status == 0);
  CHECK(fs::is_symlink(scratch / "link.h5"));
  CHECK(read_stored(scratch / "new.h5", "/output").shape == Shape{3, 2, 3, 3});
  fs::create_symlink("loop.h5", scratch / "loop.h5");
  check_refused(run_to("loop.h5"), {"loop.h5: is a loop"});
}

TEST_CASE("a path through a folder that does not exist does not reach an input") {
  const Scratch scratch;
  write_identity_case(scratch / "case.h5");
  const std::string before = read_bytes(scratch / "case.h5");
  check_refused(run_voxfuse({"run", scratch / "case.h5", "-o", scratch / "missing/../case.h5"}),
                {"No such file or directory"});
  CHECK(read_bytes(scratch / "case.h5") == before);
}

/// In a child process, which gets the signal between its last write and its commit.
void write_until(int signal, const std::string& path) {
  const pid_t child = fork();
  REQUIRE(child >= 0);
  if (child == 0) {
    std::signal(signal, SIG_DFL);  // a shell's background job ignores SIGINT
    io::detail::remove_pending_file_on_signals();
    const std::vector<float> values(100'000);
    io::detail::OutputFile file(path);
    file.write("output", {std::ssize(values)}, io::detail::StoredType::float32, values.data());
    std::raise(signal);
    _exit(0);
  }
  int status = 0;
  REQUIRE(waitpid(child, &status, 0) == child);
  CHECK((WIFSIGNALED(status) && WTERMSIG(status) == signal));
}

TEST_CASE("a kill leaves the earlier file, and only SIGKILL leaves the partial one") {
  const Scratch scratch;
  write_bytes(scratch / "out.h5", "earlier");
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) {
    write_until(signal, scratch / "out.h5");
    CHECK(scratch.names() == Strings{"out.h5"});
  }
  write_until(SIGKILL, scratch / "out.h5");
  CHECK(read_bytes(scratch / "out.h5") == "earlier");
  REQUIRE(scratch.names().size() == 3);
  CHECK(scratch.names()[1].ends_with(".partial"));
}

}  // namespace
}  // namespace voxfuse::test
