// The limits on JSON and on memory: what is just within one is taken, and the rest refused.
#include <cmath>
#include <nlohmann/json.hpp>

#include "cases/case_spec.hpp"
#include "common/memory.hpp"
#include "device.hpp"
#include "harness.hpp"
#include "hdf5/handle.hpp"
#include "support/catch.hpp"

namespace voxfuse::test {
namespace {

namespace fs = std::filesystem;
using io::detail::free_host_memory;
using io::detail::Handle;
using io::detail::parse_json;
using nlohmann::json;

TEST_CASE("JSON may be 4 MB long and 16 levels deep") {
  const auto padded = [](std::size_t bytes) { return '[' + std::string(bytes - 2, ' ') + ']'; };
  CHECK(parse_json(padded(4'000'000), "text").empty());
  CHECK_THROWS_WITH(parse_json(padded(4'000'001), "text"), contains("limit of 4 MB"));

  const auto nested = [](int depth) { return std::string(depth, '[') + std::string(depth, ']'); };
  CHECK(parse_json(nested(16), "text").dump() == nested(16));
  CHECK_THROWS_WITH(parse_json(nested(17), "text"), contains("deeper than the limit of 16"));
  CHECK_THROWS_WITH(parse_json(nested(1'000'000), "text"), contains("limit of 16"));
  check_refused(run_voxfuse({"bench", "/dev/zero"}), {"zero bytes"});
}

TEST_CASE("a head and a tail may have as many steps as a plan takes") {
  const auto steps = [](std::size_t count) {
    return json(count, {{"op", "add"}, {"by", 1}}).dump();
  };
  const Scratch scratch;
  const auto run_with = [&](const json& head, const json& tail) {
    write_case(scratch / "case.h5", {{"op", "conv3d"}, {"head", head}, {"tail", tail}},
               {{"input", {1, 1, 1, 1, 1}}, {"weight", {1, 1, 1, 1, 1}}});
    return run_voxfuse({"run", scratch / "case.h5", "-o", scratch / "out.h5"});
  };
  REQUIRE(run_with(steps(1024), steps(1024)).status == 0);
  CHECK(read_stored(scratch / "out.h5", "/output").values == std::vector<double>{2049});
  check_refused(run_with("", steps(1025)), {"tail: has 1025 steps; the limit is 1024"});
  check_refused(run_with(steps(1025), ""), {"head: has 1025 steps"});
}

TEST_CASE("JSON that is costly within its limits is refused like any other") {
  const Scratch scratch;
  const auto bench = [&](const json& changes) {
    json listed = json::parse(R"({"name": "a", "op": "conv3d", "input": [1, 1, 1, 1],
                                  "out_channels": 1, "kernel": 1})");
    listed.update(changes);
    write_bytes(scratch / "list.json", listed.dump());
    return run_voxfuse({"bench", scratch / "list.json"});
  };
  check_refused(bench({{"tail", json(1'000'000, json::object())}}), {"has 1000000 steps"});

  const std::string name(1'000'000, 'x');
  const Outcome outcome =
      bench({{"tail", {{{"op", "add"}, {"by", name + 'a'}}}}, {"operands", {{name + 'b', {1}}}}});
  check_refused(outcome, {"which is not in \"operands\""});
  CHECK(outcome.err.size() < 1000);
}

/// Declares float32 datasets, and stores none of their values.
Outcome run_declaring(const json& attributes, const std::map<std::string, Shape>& declared,
                      Strings options = {}) {
  const Scratch scratch;
  write_case(scratch / "case.h5", attributes, {});
  std::map<std::string, Shape> shapes = declared;
  shapes.insert({{"input", {1, 1, 1, 1, 1}}, {"weight", {1, 1, 1, 1, 1}}});
  for (const auto& [name, shape] : shapes) {
    const Handle file(H5Fopen((scratch / "case.h5").c_str(), H5F_ACC_RDWR, H5P_DEFAULT));
    const std::vector<hsize_t> extents(shape.begin(), shape.end());
    const Handle space(H5Screate_simple(static_cast<int>(shape.size()), extents.data(), nullptr));
    REQUIRE(Handle(H5Dcreate2(file.id(), name.c_str(), H5T_NATIVE_FLOAT, space.id(), H5P_DEFAULT,
                              H5P_DEFAULT, H5P_DEFAULT)));
  }
  options.insert(options.begin(), {"run", scratch / "case.h5", "-o", scratch / "out.h5"});
  Outcome outcome = run_voxfuse(options);
  CHECK(scratch.names() == Strings{"case.h5"});
  return outcome;
}

/// The edge of a cube of float32 that takes this share of the memory.
std::int64_t edge_for(double share) {
  return std::llround(std::cbrt(share * free_host_memory() / 4));
}

TEST_CASE("a huge dataset is refused before any other is read") {
  const Shape huge{1, 1, 100'000, 100'000, 100'000};
  // A stride of 0 would be refused by the plan, once the tensors are loaded.
  const json attributes{{"op", "conv3d"}, {"stride", 0}, {"tail", R"({"op": "add", "by": "x"})"}};
  for (const std::string name : {"input", "weight", "bias", "x", "expected"}) {
    check_refused(run_declaring(attributes, {{name, huge}, {"x", {1}}}, {"--tune"}),
                  {"case.h5:/" + name + ": has shape (1, 1, 100000, 100000, 100000) and needs",
                   " PB; ", "of memory are left; without --tune it can run in blocks"});
  }
  check_refused(run_declaring(attributes, {{"weight", huge}, {"x", {1}}}),
                {"case.h5:/weight: has"});
  check_refused(run_declaring({{"op", "conv3d"}}, {{"input", huge}}),
                {"out.h5: needs 4 PB but the disk has"});
}

TEST_CASE("what fits neither in memory nor, for its options, in blocks is refused with its size",
          "[resident]") {
  if (!cli::device_is_cpu()) return skip("a GPU refuses the allocation itself");
  const std::int64_t edge = edge_for(0.4);
  const Shape large{1, 1, edge, edge, edge};
  check_refused(
      run_declaring({{"op", "conv3d"}}, {{"input", large}, {"expected", large}}, {"--tune"}),
      {"case.h5: with all its tensors, needs", "of memory are left"});

  const Shape weight{16, 1, 1, 1, 1};
  const auto padding_for = [&](double share) { return edge_for(share / 16) / 2; };
  check_refused(run_declaring({{"op", "conv3d"}, {"padding", padding_for(2)}}, {{"weight", weight}},
                              {"--tune"}),
                {"output: has shape (1, 16, ", "of memory are left"});

  // Neither the stored result nor the pool's output is too large by itself.
  const json stored{
      {"op", "conv3d"}, {"padding", padding_for(0.6)}, {"tail", R"([{"op": "instance_norm"},
                                 {"op": "max_pool3d", "kernel_size": 2, "stride": 1}])"}};
  check_refused(run_declaring(stored, {{"weight", weight}}, {"--intermediate", "store"}),
                {"memory: too little is left", "needs at least"});
}

TEST_CASE("the memory of a job is the least limit of its control group and those above") {
  const Scratch scratch;
  const auto limit_for = [&](const std::string& membership) {
    write_bytes(scratch / "cgroup", membership);
    return io::detail::control_group_limit(scratch / "cgroup", scratch / "");
  };
  fs::create_directories(scratch / "job/step");
  write_bytes(scratch / "job/step/memory.max", "max\n");
  CHECK(std::isinf(limit_for("0::/job/step\n")));
  write_bytes(scratch / "job/memory.max", "2000\n");
  CHECK(limit_for("0::/job/step\n") == 2000);
  write_bytes(scratch / "memory.max", "3000\n");
  CHECK(limit_for("0::/\n") == 3000);

  // Other processes of the job hold their part, but not what the system can drop.
  write_bytes(scratch / "job/memory.stat", "anon 700\nfile 900\nshmem 100\n");
  CHECK(limit_for("0::/job/step\n") == 1200);
  CHECK(io::detail::control_group_limit(scratch / "cgroup", scratch / "", 300) == 1500);

  fs::create_directories(scratch / "memory/a:b");
  write_bytes(scratch / "memory/a:b/memory.limit_in_bytes", "1000\n");
  CHECK(limit_for("5:cpu,cpuacct:/job\n4:memory:/a:b\n") == 1000);
  write_bytes(scratch / "memory/a:b/memory.stat", "rss 1\ntotal_cache 500\ntotal_rss 400\n");
  CHECK(limit_for("4:memory:/a:b\n") == 600);
}

}  // namespace
}  // namespace voxfuse::test
