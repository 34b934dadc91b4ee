// The public interface of voxfuse::io.
#include <algorithm>
#include <cmath>
#include <voxfuse/io/case.hpp>
#include <voxfuse/io/hdf5.hpp>
#include <voxfuse/voxfuse.hpp>

#include "harness.hpp"
#include "support/catch.hpp"

namespace voxfuse::test {

Strings engines() { return engine_names(Kokkos::DefaultExecutionSpace()); }

namespace {

using Kokkos::HostSpace;
using Kokkos::LayoutLeft;
using Kokkos::LayoutRight;
using Kokkos::View;

template <class AnyView>
auto on_host(const AnyView& view) {
  return Kokkos::create_mirror_view_and_copy(HostSpace(), view);
}

/// How many of 2 x 3 x 4 x 5 x 6 elements do not hold their row-major position.
template <class Element>
int misplaced(const Element& element) {
  int wrong = 0;
  for (int i = 0; i < 720; ++i) {
    wrong += element(i / 360, i / 120 % 3, i / 30 % 4, i / 6 % 5, i % 6) == i ? 0 : 1;
  }
  return wrong;
}

/// Writes a View that holds /counting, and expects the file that h5py wrote.
void check_written_as_counting(const Tensor& view) {
  const Scratch scratch;
  io::write(scratch / "out.h5", {{"/group/x", view}});
  const Stored written = read_stored(scratch / "out.h5", "/group/x");
  CHECK(written.shape == Shape{2, 3, 4, 5, 6});
  CHECK(written.element_bytes == size_of(view.type()));
  CHECK(written.values == read_stored(fixture("datasets.h5"), "/counting").values);
}

template <class AnyView>
void check_round_trip() {
  const auto view = io::read<AnyView>(fixture("datasets.h5"), "/counting");
  REQUIRE(like(view).shape == Shape{2, 3, 4, 5, 6});
  CHECK(misplaced(on_host(view)) == 0);
  check_written_as_counting(view);
}

TEST_CASE("indices mean the same in a file and in a View of any layout and space") {
  check_round_trip<View<float*****, LayoutRight>>();
  check_round_trip<View<float*****, LayoutLeft>>();
  check_round_trip<View<double*****, LayoutLeft, HostSpace>>();
  check_round_trip<View<double*** [5][6], LayoutRight, HostSpace>>();
}

TEST_CASE("a subview is read and written without its ghost cells") {
  const View<float*****> whole("whole", 2, 3, 6, 7, 8);
  Kokkos::deep_copy(whole, -1);
  const auto inner = Kokkos::subview(whole, Kokkos::ALL, Kokkos::ALL, std::pair(1, 5),
                                     std::pair(1, 6), std::pair(1, 7));
  io::read_into(fixture("datasets.h5"), "counting", inner);

  const auto host = on_host(whole);
  CHECK(misplaced([&](int n, int c, int d, int h, int w) {
          return host(n, c, d + 1, h + 1, w + 1);
        }) == 0);
  CHECK(std::count(host.data(), host.data() + host.span(), -1) == 2 * 3 * 6 * 7 * 8 - 720);
  check_written_as_counting(inner);
}

TEST_CASE("a channels-last View over the caller's memory is read and written") {
  std::vector<float> memory(720);
  const View<float*****, Kokkos::LayoutStride, HostSpace> view(
      memory.data(), Kokkos::LayoutStride(2, 360, 3, 1, 4, 90, 5, 18, 6, 3));
  io::read_into(fixture("datasets.h5"), "/counting", view);
  CHECK(misplaced(view) == 0);
  check_written_as_counting(view);
}

TEST_CASE("a View larger than the staging buffer keeps its order") {
  constexpr int columns = 1'500'000;
  const View<float**, LayoutLeft> view("view", 3, columns);
  const auto host = Kokkos::create_mirror(view);
  for (int i = 0; i < 3 * columns; ++i) host(i / columns, i % columns) = static_cast<float>(i);
  Kokkos::deep_copy(view, host);

  const Scratch scratch;
  io::write(scratch / "out.h5", {{"x", view}});
  const Stored written = read_stored(scratch / "out.h5", "x");
  const auto again = on_host(io::read<View<float**, LayoutLeft>>(scratch / "out.h5", "x"));
  int wrong = 0;
  for (int i = 0; i < 3 * columns; ++i) {
    wrong += written.values[i] == i && again(i / columns, i % columns) == written.values[i] ? 0 : 1;
  }
  CHECK(wrong == 0);
}

TEST_CASE("a single number and an empty View make the round trip") {
  const View<double> number("number");
  Kokkos::deep_copy(number, 0.1);
  const Scratch scratch;
  io::write(scratch / "out.h5", {{"number", number}, {"empty", View<float**>("empty", 0, 3)}});
  CHECK(on_host(io::read<View<double>>(scratch / "out.h5", "number"))() == 0.1);
  CHECK(io::dataset_shape(scratch / "out.h5", "number") == Shape{});
  CHECK(like(io::read<View<const float**>>(scratch / "out.h5", "empty")).shape == Shape{0, 3});
}

TEST_CASE("integers and packed values are converted") {
  using Volume = View<float***, HostSpace>;
  CHECK(io::read<Volume>(fixture("datasets.h5"), "/scan/volume")(1, 0, 2) == 9);
  const auto packed = io::read<Volume>(fixture("datasets.h5"), "/packed");
  CHECK(packed(0, 0, 0) == 11);
  CHECK(std::isnan(packed(0, 0, 1)));
  CHECK(packed(0, 0, 2) == 12);
}

TEST_CASE("a float16 View is stored in two bytes, and a bfloat16 View as float32") {
  const auto halves = io::read<View<Float16*****, LayoutLeft>>(fixture("datasets.h5"), "/counting");
  CHECK(static_cast<float>(on_host(halves)(1, 0, 0, 0, 1)) == 361);
  check_written_as_counting(halves);

  const Scratch scratch;
  const auto rounded =
      io::read<View<BFloat16*****, LayoutLeft>>(fixture("datasets.h5"), "/counting");
  io::write(scratch / "out.h5", {{"x", rounded}});
  const Stored written = read_stored(scratch / "out.h5", "x");
  CHECK(written.element_bytes == 4);
  CHECK(written.values[255] == 255);
  CHECK(written.values[719] == 720);
}

TEST_CASE("every float16 number makes the round trip") {
  using Halves = View<Float16*, HostSpace>;
  const Halves all("all", 1 << 16);
  for (int i = 0; i < 1 << 16; ++i) all(i).bits = static_cast<std::uint16_t>(i);
  const Scratch scratch;
  io::write(scratch / "out.h5", {{"x", all}});
  const auto back = io::read<Halves>(scratch / "out.h5", "x");
  const auto is_nan = [](Float16 value) { return std::isnan(static_cast<float>(value)); };
  int changed = 0;
  for (int i = 0; i < 1 << 16; ++i) {
    changed += back(i).bits == all(i).bits || (is_nan(back(i)) && is_nan(all(i))) ? 0 : 1;
  }
  CHECK(changed == 0);
}

TEST_CASE("a value that float16 would make infinite is refused") {
  const Scratch scratch;
  const View<float, HostSpace> value("value");
  const auto as_float16 = [&](float number) {
    value() = number;
    io::write(scratch / "out.h5", {{"x", value}});
    return static_cast<float>(io::read<View<Float16, HostSpace>>(scratch / "out.h5", "x")());
  };
  CHECK(as_float16(-65519) == -65504);
  CHECK_THROWS_WITH(as_float16(-65520), contains("too large for float16; read it as float32"));
}

TEST_CASE("a View that cannot hold the dataset is refused") {
  const std::string file = fixture("datasets.h5");
  CHECK_THROWS_WITH(io::read_into(file, "/scan/volume", View<float***>("view", 4, 3, 2)),
                    contains("has shape (2, 3, 4); the View has (4, 3, 2)"));
  CHECK_THROWS_WITH(io::read<View<float**>>(file, "/scan/volume"), contains("rank 2"));
  CHECK_THROWS_WITH(io::read<View<float** [5]>>(file, "/scan/volume"), contains("extent 5"));
  CHECK_THROWS_WITH(io::read<View<float***>>(file, "/huge"), contains("needs 4.61 EB"));
  CHECK_THROWS_WITH(io::read<View<float*>>(file, "/large"), contains("1e+300"));
  const View<const float*> constant = View<float*>("view", 2);
  CHECK_THROWS_WITH(io::read_into(file, "/large", constant), contains("View of const"));
  CHECK_THROWS_AS(io::read_into(file, "/large", Tensor()), Error);
}

TEST_CASE("a write that fails leaves the earlier file as it was") {
  const Scratch scratch;
  write_bytes(scratch / "out.h5", "earlier");
  const View<float*> view("view", 4);
  CHECK_THROWS_WITH(io::write(scratch / "out.h5", {{"x", view}, {"/x", view}}),
                    contains(R"(out.h5: cannot hold both "/x" and "x")"));
  CHECK_THROWS_WITH(io::write(scratch / "out.h5", {{"x", view}, {"y", Tensor()}}),
                    contains("out.h5:/y"));
  CHECK(read_bytes(scratch / "out.h5") == "earlier");
  CHECK(scratch.names() == Strings{"out.h5"});
}

TEST_CASE("a case file gives a plan for Views of the caller's choice") {
  const std::string file = fixture("cases/norm_max.h5");
  const io::Case layer = io::read_case(file);
  const auto x = io::read<View<float*****, LayoutLeft>>(file, "/input");
  const Plan plan(Kokkos::DefaultExecutionSpace(), layer.head, layer.convolution, layer.tail,
                  like(x));
  const View<float****, LayoutLeft> y("y", 2, 5, 7, 9);
  plan.execute(x, y);

  const Scratch scratch;
  io::write(scratch / "out.h5", {{"/output", y}});
  check_close(read_stored(scratch / "out.h5", "/output"), read_stored(file, "/expected"));
}

}  // namespace
}  // namespace voxfuse::test
