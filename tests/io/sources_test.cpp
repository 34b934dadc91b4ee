// Datasets whose values lie in other files: behind links, in virtual sources and in raw files.
#include <array>
#include <nlohmann/json.hpp>

#include "harness.hpp"
#include "hdf5/handle.hpp"
#include "support/catch.hpp"

namespace voxfuse::test {
namespace {

namespace fs = std::filesystem;
using io::detail::Handle;
using Extents = std::array<hsize_t, 3>;

constexpr Extents one_part{1, 1, 2};

Handle space_of(const Extents& extents, const Extents& most) {
  return Handle(H5Screate_simple(3, extents.data(), most.data()));
}

void create_volume(const std::string& path, const Handle& space, const Handle& creation) {
  const Handle file(H5Fcreate(path.c_str(), H5F_ACC_TRUNC, H5P_DEFAULT, H5P_DEFAULT));
  REQUIRE(Handle(H5Dcreate2(file.id(), "v", H5T_NATIVE_FLOAT, space.id(), H5P_DEFAULT,
                            creation.id(), H5P_DEFAULT)));
}

/// Each of these writes a file whose /v has the shape of one part, or of several.
void write_part(const std::string& path) { write_case(path, {}, {{"v", {1, 1, 2}}}); }

void write_link(const std::string& path, const std::string& target) {
  write_case(path, {}, {});
  add_link(path, "v", target, "/v");
}

/// A `source` with "%b" in it gives a plane for each numbered file.
void write_virtual(const std::string& path, const std::string& source, const char* dataset = "v") {
  const Extents count{source.find("%b") == std::string::npos ? 1 : H5S_UNLIMITED, 1, 1};
  const Handle space = space_of(one_part, {count[0], 1, 2});
  const Extents start{};
  H5Sselect_hyperslab(space.id(), H5S_SELECT_SET, start.data(), one_part.data(), count.data(),
                      one_part.data());
  const Handle creation(H5Pcreate(H5P_DATASET_CREATE));
  REQUIRE(H5Pset_virtual(creation.id(), space.id(), source.c_str(), dataset,
                         space_of(one_part, one_part).id()) >= 0);
  create_volume(path, space, creation);
}

void write_raw(const std::string& path, const std::string& raw_file) {
  const std::array<float, 3> header_and_values{7, 1, 1};
  write_bytes(raw_file,
              {reinterpret_cast<const char*>(header_and_values.data()), sizeof header_and_values});
  const Handle creation(H5Pcreate(H5P_DATASET_CREATE));
  REQUIRE(H5Pset_external(creation.id(), raw_file.c_str(), sizeof(float), H5F_UNLIMITED) >= 0);
  create_volume(path, space_of(one_part, one_part), creation);
}

/// Checks that top.h5:/v is read as `count` ones, and that `-o` replaces none of the folder's
/// files.
void check_read_and_kept(const Scratch& scratch, std::size_t count) {
  const Scratch elsewhere;
  write_identity_case(elsewhere / "case.h5");
  const auto run_to = [&](const std::string& output) {
    return run_voxfuse(
        {"run", elsewhere / "case.h5", "--input", scratch / "top.h5:/v", "-o", output});
  };
  const Outcome outcome = run_to(elsewhere / "out.h5");
  CAPTURE(outcome.err);
  REQUIRE(outcome.status == 0);
  CHECK(read_stored(elsewhere / "out.h5", "/output").values == std::vector<double>(count, 1));
  for (const std::string& name : scratch.names()) {
    const std::string before = read_bytes(scratch / name);
    check_refused(run_to(scratch / name), {name + ": would overwrite the input"});
    CHECK(read_bytes(scratch / name) == before);
  }
}

TEST_CASE("values in other files are read, and none of those files is overwritten") {
  const Scratch scratch;
  SECTION("a chain of links") {
    write_link(scratch / "top.h5", "middle.h5");
    write_link(scratch / "middle.h5", "part.h5");
    write_part(scratch / "part.h5");
    check_read_and_kept(scratch, 2);
  }
  SECTION("a raw file behind a link behind two virtual datasets") {
    write_virtual(scratch / "top.h5", "100%%.h5");
    write_virtual(scratch / "100%.h5", scratch / "moved/link.h5");
    write_link(scratch / "link.h5", "raw.h5");
    write_raw(scratch / "raw.h5", scratch / "values.bin");
    check_read_and_kept(scratch, 2);
  }
  SECTION("numbered sources") {
    write_virtual(scratch / "top.h5", "part_%b.h5");
    for (const char* name : {"part_0.h5", "part_1.h5", "part_2.h5"}) write_part(scratch / name);
    check_read_and_kept(scratch, 6);
  }
}

TEST_CASE("a source that is missing is refused, and not read as zeros") {
  const Scratch scratch;
  const auto check_cause = [&](const std::string& cause) {
    check_refused(run_voxfuse({"inspect", scratch / "top.h5:/v"}), {"top.h5:/v: ", cause});
  };
  write_virtual(scratch / "top.h5", "part.h5", "w");
  check_cause("source part.h5:w cannot be opened");
  write_part(scratch / "part.h5");
  check_cause("source part.h5:w cannot be opened");
  write_virtual(scratch / "top.h5", ".");
  check_cause("sources form a loop");

  write_raw(scratch / "top.h5", scratch / "values.bin");
  fs::resize_file(scratch / "values.bin", 11);
  check_cause("values.bin, which is 1 B too short");
  fs::remove(scratch / "values.bin");
  check_cause("values.bin, which cannot be read: No such file");
}

TEST_CASE("a file that a case links to is kept, even if this run does not read it") {
  const Scratch scratch;
  write_part(scratch / "part.h5");
  write_identity_case(scratch / "case.h5");
  add_link(scratch / "case.h5", "spare", "part.h5", "/v");
  check_refused(run_voxfuse({"run", scratch / "case.h5", "-o", scratch / "part.h5"}),
                {"would overwrite the input"});
}

}  // namespace
}  // namespace voxfuse::test
