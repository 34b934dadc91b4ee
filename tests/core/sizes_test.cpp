// Sizes past the limits are refused when the plan is made, with the bytes that they would take.
#include <Kokkos_Core.hpp>
#include <array>
#include <cstdint>
#include <initializer_list>
#include <random>
#include <string>
#include <vector>
#include <voxfuse/voxfuse.hpp>

#include "core/harness/check.hpp"
#include "core/harness/event_recorder.hpp"
#include "core/harness/samples.hpp"
#include "support/catch.hpp"

namespace voxfuse::test {
namespace {

using Space = Kokkos::DefaultExecutionSpace;
using RightVolume = Kokkos::View<float*****, Kokkos::LayoutRight>;
using Words = std::vector<std::string>;

constexpr std::int64_t two_to(int power) { return std::int64_t{1} << power; }

TensorSpec floats(const Shape& shape) { return row_major(ElementType::float32, shape); }

/// A tensor of any shape whose elements are all the one of `element`.
Tensor broadcast(const Kokkos::View<float>& element, const Shape& shape) {
  Kokkos::LayoutStride layout;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    layout.dimension[axis] = static_cast<std::size_t>(shape[axis]);
  }
  return Kokkos::View<float*****, Kokkos::LayoutStride, Kokkos::MemoryUnmanaged>(element.data(),
                                                                                 layout);
}

/// Also checks that no kernel ran and nothing was allocated.
void check_too_large(const Conv3d& layer, const Tail& tail, const TensorSpec& input,
                     const std::string& argument, const Words& words) {
  Events events;
  const EventRecorder recorder(events);
  check_refusal([&] { (void)Plan(Space(), layer, tail, input); }, argument, words);
  check_refusal([&] { (void)Plan(Kokkos::DefaultHostExecutionSpace(), layer, tail, input); },
                argument, words);
  CHECK(events.kernels == Words{});
  CHECK(events.allocations == Words{});
}

TEST_CASE("Sizes whose product overflows", "[sizes]") {
  const Conv3d layer{.weight = RightVolume("weight", 64, 1, 1, 1, 1)};
  const Shape vast{1, 1, two_to(30), two_to(30), two_to(30)};
  check_refusal([&] { (void)floats(vast); }, "shape", {"4.95176e+27 bytes"});
  check_refusal([&] { (void)vast.elements(); }, "shape", {"1.23794e+27 elements"});
  const TensorSpec flat{ElementType::float32, vast, {0, 0, 0, 0, 0}};
  check_too_large(layer, {}, flat, "input", {"4.95176e+27 bytes"});
  check_too_large(layer, {}, floats({1, 1, two_to(18), two_to(18), two_to(18)}), "output",
                  {"4.61169e+18 bytes"});

  const ConvTranspose3d spreading{.weight = RightVolume("weight", 1, 1, 1, 1, 1),
                                  .stride = two_to(29)};
  check_refusal(
      [&] {
        (void)output_shape(spreading, {1, 1, 2, 2, 2});
      },
      "output", {"6.1897e+26 bytes"});
  const Input wide{"wide", {ElementType::float32, {two_to(30), two_to(30), two_to(30)}, {0, 0, 0}}};
  check_too_large(layer, Tail{}.add(wide), floats({1, 1, 1, 1, 1}), "tail", {"4.95176e+27 bytes"});
}

TEST_CASE("Strides whose span overflows", "[sizes]") {
  const Conv3d layer{.weight = RightVolume("weight", 1, 1, 1, 1, 1)};
  const TensorSpec sparse{ElementType::float32, {1, 1, 5, 2, 2}, {0, 0, two_to(62), 2, 1}};
  const Words words{"strides", "7.3787e+19 bytes"};
  check_too_large(layer, {}, sparse, "input", words);
  check_too_large(layer, Tail{}.add(Input{"skip", sparse}), floats(sparse.shape), "tail", words);
  check_refusal([&] { (void)Plan(Space(), layer, floats(sparse.shape), {.output = sparse}); },
                "output", words);
}

TEST_CASE("Extents, weights and phases past their limits", "[sizes]") {
  const Conv3d layer{.weight = RightVolume("weight", 1, 1, 1, 1, 1)};
  check_too_large(layer, {}, floats({1, 1, 1, 1, two_to(30) + 1}), "input", {"1073741824"});
  const Kokkos::View<float> element("element");
  check_too_large({.weight = broadcast(element, {1, 1, 2048, 1024, 1024})}, {},
                  floats({1, 1, 2048, 1024, 1024}), "weight", {"8589934592 bytes", "1073741824"});
  const ConvTranspose3d spreading{.weight = layer.weight, .stride = 1000};
  check_refusal(
      [&] {
        (void)Plan(Space(), spreading, floats({1, 1, 2, 2, 2}));
      },
      "stride", {"1000000000", "16777216"});
}

TEST_CASE("A pass has at most 2^30 teams", "[sizes]") {
  const Conv3d layer{.weight = RightVolume("weight", 2, 1, 1, 1, 1), .groups = 2};
  CHECK(Plan(Space(), layer, floats({two_to(29), 2, 1, 1, 1})).output_shape()[0] == two_to(29));
  check_too_large(layer, {}, floats({two_to(29) + 1, 2, 1, 1, 1}), "input",
                  {"4294967304 bytes", "1073741826 teams"});
}

TEST_CASE("A plan that cannot fit in memory", "[sizes]") {
  // A stored convolution of 2^40 floats, of which only the maximum is kept.
  const Problem problem = norm_max(Operator::conv3d, {1, 3, 4098, 4098, 4098});
  Problem no_samples = problem;
  no_samples.input[0] = 0;
  const Tensors tensors = draw_tensors(no_samples);
  const Setup storing{.input = Layout::channels_last, .intermediate = Reuse::store};
  for (const Target& target : all_targets()) {
    if (!is_meant_for(target.engine, problem)) continue;
    INFO(to_text(target));
    try {
      (void)make_plan(problem, tensors, target, storing);
      FAIL_CHECK("accepted");
    } catch (const Error& error) {
      const std::string start = "workspace: needs ";
      REQUIRE_THAT(error.what(), Catch::Matchers::StartsWith(start));
      CHECK_THAT(std::stod(error.what() + start.size()), Catch::Matchers::WithinRel(0x1p42, 0.1));
    }
    // The failure leaves the device usable.
    const Problem small = norm_max(Operator::conv3d);
    check_execution(*make_plan(small, draw_tensors(small), target), small, draw_tensors(small));
  }
  const Kokkos::View<float> element("element");
  const Shape shape{1, 16, 4096, 4096, 4096};
  check_refusal([&] { (void)Plan(Space(), Tail{}.add(broadcast(element, shape)), floats(shape)); },
                "operands", {"needs 43980465", "bytes"});
}

/// Draws layers whose numbers lie where 32-bit arithmetic would overflow.
class ExtremeLayers {
 public:
  Shape input() { return {extent(), channels, extent(), extent(), extent()}; }

  Convolution convolution() {
    const RightVolume weight("weight", channels, channels, pick({1, 3}), 3, pick({1, 3, 3}));
    const Triple padding{number(0), number(1), number(1)};
    const Triple stride{number(1), number(1), number(1)};
    const Triple dilation{number(1), number(1), number(1)};
    if (pick({0, 1}) == 0) {
      return Conv3d{.weight = weight, .stride = stride, .padding = padding, .dilation = dilation};
    }
    return ConvTranspose3d{
        .weight = weight, .stride = stride, .padding = padding, .dilation = dilation};
  }

  /// It ends in a mean over channels and voxels.
  Tail tail() {
    const Triple window{number(1), number(1), number(1)};
    const Triple padding{window.d / 2, window.h / 2, window.w / 2};
    const std::array tails{Tail{},
                           Tail{}.instance_norm(),
                           Tail{}.max_pool3d(window),
                           Tail{}.avg_pool3d(window, {.stride = number(1), .padding = padding}),
                           Tail{}.softmax(Axis::w),
                           Tail{}.max(Axis::h, true)};
    return Tail(tails.at(bits_() % tails.size())).mean({Axis::c, Axis::d, Axis::h, Axis::w});
  }

 private:
  static constexpr std::int64_t channels = 8;

  std::int64_t pick(std::initializer_list<std::int64_t> values) {
    return values.begin()[bits_() % values.size()];
  }
  std::int64_t large() {
    return pick({46341, two_to(25) + 1, two_to(29), two_to(30) - 3, two_to(30)});
  }
  std::int64_t extent() { return bits_() % 4 == 0 ? large() : pick({1, 2, 7}); }
  std::int64_t number(std::int64_t usual) {
    return bits_() % 10 == 0 ? large() : pick({usual, usual, usual, 2});
  }

  std::mt19937 bits_{5};  // NOLINT(bugprone-random-generator-seed): failures must repeat
};

// The sanitizers see the overflows, if any.
TEST_CASE("Extreme sizes are planned or refused", "[sizes]") {
  ExtremeLayers layers;
  int planned = 0;
  constexpr int trials = 2000;
  for (int trial = 0; trial < trials; ++trial) {
    const Shape input = layers.input();
    const Convolution layer = layers.convolution();
    const Tail tail = layers.tail();
    INFO("trial " << trial << ", input " << input);
    try {
      const Plan plan(Space(), layer, tail, floats(input), {.workspace_limit = two_to(30)});
      CHECK(plan.output_shape() == Shape{input[0]});
      ++planned;
    } catch (const Error& error) {
      CHECK_THAT(error.what(), Catch::Matchers::Matches(".*[0-9].*"));
    }
  }
  CHECK(planned > trials / 10);
}

TEST_CASE("The longest tail runs, and one more step is refused", "[sizes]") {
  const Steps longest(max_tail_steps, {.op = "leaky_relu", .negative_slope = -1, .save = "last"});
  Problem problem = small_layer(Operator::conv3d, longest);
  problem.head = longest;
  check(problem);
  const Conv3d layer{.weight = RightVolume("weight", 1, 1, 1, 1, 1)};
  const TensorSpec input = floats({1, 1, 2, 2, 2});
  Tail steps;
  Tail names;
  for (std::size_t i = 0; i <= max_tail_steps; ++i) {
    steps.relu();
    names.save("again");
  }
  check_too_large(layer, steps, input, "tail", {"1025 steps", "1024"});
  check_too_large(layer, names, input, "tail", {"1025 saved names", "1024"});
  check_refusal([&] { (void)Plan(Space(), steps, layer, Tail{}, input); }, "head", {"1025 steps"});
}

}  // namespace
}  // namespace voxfuse::test
