// The public interface for boxes of datasets, and for streaming between files.
#include <numeric>
#include <voxfuse/io/case.hpp>
#include <voxfuse/io/hdf5.hpp>
#include <voxfuse/io/stream.hpp>

#include "hdf5/dataset.hpp"
#include "large_harness.hpp"
#include "support/catch.hpp"

namespace voxfuse::test {
namespace {

using io::detail::Handle;

std::vector<double> counting(const Shape& shape) {
  std::vector<double> values(shape.elements());
  std::iota(values.begin(), values.end(), 0);
  return values;
}

/// The row-major positions of a box of three axes.
std::vector<float> positions_in(const Shape& shape, const Box& box) {
  std::vector<float> positions;
  for (std::int64_t i = 0; i < box.extents.elements(); ++i) {
    const std::int64_t d = box.start[0] + i / box.extents[2] / box.extents[1];
    const std::int64_t h = box.start[1] + i / box.extents[2] % box.extents[1];
    const std::int64_t w = box.start[2] + i % box.extents[2];
    positions.push_back(static_cast<float>((d * shape[1] + h) * shape[2] + w));
  }
  return positions;
}

void add_virtual(const std::string& file, const Shape& shape, const char* source) {
  const Handle opened(H5Fopen(file.c_str(), H5F_ACC_RDWR, H5P_DEFAULT));
  const Handle space = io::detail::memory_space(shape);
  const Handle creation(H5Pcreate(H5P_DATASET_CREATE));
  H5Pset_virtual(creation.id(), space.id(), ".", source, space.id());
  REQUIRE(Handle(H5Dcreate2(opened.id(), "virtual", H5T_NATIVE_FLOAT, space.id(), H5P_DEFAULT,
                            creation.id(), H5P_DEFAULT)));
}

TEST_CASE("boxes are read from every kind of storage", "[blocks]") {
  const Scratch scratch;
  const std::string file = scratch / "data.h5";
  const Shape shape{9, 130, 1100};  // more than one piece, with rows of more than a page
  write_noisy_case(file, "{}", {});
  const hid_t big_endian = H5T_IEEE_F32BE;
  const hid_t float64 = H5T_NATIVE_DOUBLE;
  const hid_t int32 = H5T_NATIVE_INT32;
  const std::map<std::string, Storing> kinds{
      {"plain", {}},
      {"big_endian", {.type = big_endian}},
      {"double", {.type = float64}},
      {"integers", {.type = int32, .chunk = {2, 7, 50}}},
      {"compressed", {.chunk = {4, 64, 300}, .compressed = true}},
      {"one_chunk", {.chunk = shape}}};
  for (const auto& [name, storing] : kinds)
    add_dataset(file, name, shape, counting(shape), storing);
  add_virtual(file, shape, "/compressed");

  for (const char* name :
       {"plain", "big_endian", "double", "integers", "compressed", "one_chunk", "virtual"}) {
    const BoxReader read =
        io::box_reader({file, name}, row_major(ElementType::float32, {1, 9, 130, 1100}));
    for (const Box& box : {Box{{0, 0, 0}, shape}, Box{{1, 0, 3}, {8, 130, 1090}},
                           Box{{3, 60, 0}, {2, 9, 1100}}, Box{{5, 1, 1097}, {4, 128, 3}}}) {
      CAPTURE(name, box.start);
      std::vector<float> values(box.extents.elements(), -1);
      read({{0, box.start[0], box.start[1], box.start[2]},
            {1, box.extents[0], box.extents[1], box.extents[2]}},
           values.data());
      CHECK((values == positions_in(shape, box)));
    }
    CHECK_THROWS_WITH(read({{0, 8, 0, 0}, {1, 2, 1, 1}}, nullptr), contains("holds no box of"));
  }
  CHECK_THROWS_WITH(
      io::box_reader({file, "plain"}, row_major(ElementType::float32, {130, 9, 1100})),
      contains("data.h5:/plain: has shape (9, 130, 1100); it must be (130, 9, 1100)"));
}

TEST_CASE("a file that is cut short under its reader is an error", "[blocks]") {
  const Scratch scratch;
  write_noisy_case(scratch / "data.h5", "{}", {{"x", {100'000}}});
  const BoxReader read =
      io::box_reader({scratch / "data.h5", "x"}, row_major(ElementType::float32, {100'000}));
  std::filesystem::resize_file(scratch / "data.h5", 200'000);
  std::vector<float> values(100'000);
  CHECK_THROWS_WITH(read({{0}, {100'000}}, values.data()), contains("ends before its values"));
}

TEST_CASE("a file of boxes appears on commit, with indices as int64", "[blocks]") {
  const Scratch scratch;
  const Shape shape{3, 4, 5};
  const TensorSpec spec = row_major(ElementType::float32, shape);
  io::BoxFile file(scratch / "out.h5", {{"values", spec}, {"group/labels", spec, true}});
  const std::map<std::string, BoxWriter> writers = file.writers();
  for (const Box& box :
       {Box{{0, 0, 2}, {3, 4, 3}}, Box{{0, 1, 0}, {3, 3, 2}}, Box{{0, 0, 0}, {3, 1, 2}}}) {
    for (const auto& writer : writers) writer.second(box, positions_in(shape, box).data());
  }
  CHECK_THROWS_WITH(writers.at("values")({{0, 0, 1}, shape}, nullptr), contains("holds no box"));
  CHECK_FALSE(std::filesystem::exists(scratch / "out.h5"));
  file.commit();
  CHECK(read_stored(scratch / "out.h5", "/values").values == counting(shape));
  const Stored labels = read_stored(scratch / "out.h5", "/group/labels");
  CHECK(labels.values == counting(shape));
  CHECK(labels.element_bytes == 8);
  CHECK_THROWS_WITH(writers.at("values")({}, nullptr), contains("was committed"));

  CHECK_THROWS_WITH(io::BoxFile(scratch / "clash.h5", {{"a/b", spec}, {"a-b", spec}, {"/a", spec}}),
                    contains(R"(cannot hold both "/a" and "a/b")"));
  const TensorSpec huge = row_major(ElementType::float32, {100'000, 100'000, 100'000});
  CHECK_THROWS_WITH(io::BoxFile(scratch / "huge.h5", {{"y", huge}}), contains("but the disk has"));
  CHECK(scratch.names() == Strings{"out.h5"});
}

TEST_CASE("a case is streamed from file to file", "[blocks]") {
  const Scratch scratch;
  const std::string file = scratch / "case.h5";
  std::filesystem::copy_file(fixture("cases/norm_max.h5"), file);
  const Graph graph = io::graph_of(
      io::read_case(file), row_major(ElementType::float32, io::dataset_shape(file, "/input")));
  const Kokkos::DefaultExecutionSpace exec;
  io::stream(exec, graph, {{"input", {file, "/input"}}}, scratch / "out.h5", {.memory = 64 << 20});
  check_close(read_stored(scratch / "out.h5", "/output"), read_stored(file, "/expected"));

  CHECK_THROWS_WITH(io::stream(exec, graph, {{"input", {file, "/input"}}}, file),
                    contains("would overwrite the input"));
  CHECK_THROWS_WITH(io::stream(exec, graph, {{"x", {file, "/input"}}}, scratch / "other.h5"),
                    contains("inputs: has \"x\"; the graph's inputs are input"));
  CHECK_THROWS_WITH(io::stream(exec, graph, {}, scratch / "other.h5"), contains("lacks \"input\""));
  CHECK(scratch.names() == Strings{"case.h5", "out.h5"});
}

}  // namespace
}  // namespace voxfuse::test
