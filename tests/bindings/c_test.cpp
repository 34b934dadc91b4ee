// voxfuse.h, on a GPU with device pointers and a stream, in a program that has started Kokkos.
#include <voxfuse.h>

#include <Kokkos_Core.hpp>
#include <array>
#include <fstream>
#include <iterator>
#include <memory>
#include <string>
#include <thread>
#include <vector>

#include "support/catch.hpp"

namespace voxfuse::test {
namespace {

using Owner = std::unique_ptr<voxfuse_network, decltype(&voxfuse_network_free)>;

#if defined(KOKKOS_ENABLE_CUDA) || defined(KOKKOS_ENABLE_HIP)
constexpr int on_device = 1;
using Memory = Kokkos::DefaultExecutionSpace::memory_space;
#else
constexpr int on_device = 0;
using Memory = Kokkos::HostSpace;
#endif
using Placed = Kokkos::View<double****, Kokkos::LayoutRight, Memory>;

voxfuse_options options_with(const char* arithmetic) {
  voxfuse_options options{};
  options.arithmetic = arithmetic;
#ifdef KOKKOS_ENABLE_CUDA
  options.stream = Kokkos::Cuda().cuda_stream();
#endif
  return options;
}

/// As examples/c fills it.
Placed velocity() {
  const Placed field("velocity", 3, 4, 5, 6);
  const auto host = Kokkos::create_mirror_view(field);
  for (std::size_t i = 0; i < host.size(); ++i) host.data()[i] = static_cast<double>(i % 7) / 7;
  Kokkos::deep_copy(field, host);
  return field;
}

voxfuse_array array_of(const char* name, void* data, int type,
                       const std::vector<std::int64_t>& shape) {
  voxfuse_array array{};
  array.name = name;
  array.data = data;
  array.type = type;
  array.rank = static_cast<int>(shape.size());
  std::ranges::copy(shape, array.shape);
  return array;
}

voxfuse_array array_of(const char* name, const Placed& field) {
  voxfuse_array array =
      array_of(name, field.data(), VOXFUSE_FLOAT64, {field.extent_int(0), 4, 5, 6});
  array.on_device = on_device;
  return array;
}

void require_ok(voxfuse_status status) {
  INFO(voxfuse_error_message());
  REQUIRE(status == VOXFUSE_OK);
}

void check_invalid(voxfuse_status status, const std::string& words) {
  CHECK(status == VOXFUSE_INVALID);
  CHECK_THAT(voxfuse_error_message(), contains(words));
}

/// At one voxel of the last channel.
double probe(voxfuse_network* network, int channels) {
  const Placed x = velocity();
  const Placed y("y", channels, 4, 5, 6);
  Kokkos::fence();
  const voxfuse_array in = array_of(nullptr, x);
  const voxfuse_array out = array_of(nullptr, y);
  require_ok(voxfuse_network_run(network, &in, 1, &out, 1));
  require_ok(voxfuse_network_wait(network));
  return Kokkos::create_mirror_view_and_copy(Kokkos::HostSpace(), y)(channels - 1, 1, 3, 4);
}

struct Layer {
  std::array<float, 3> weight{1, 10, 100};
  float scale = 2;
  Placed x = velocity();
  std::vector<voxfuse_array> arrays{
      array_of("input", x), array_of("weight", weight.data(), VOXFUSE_FLOAT32, {1, 3, 1, 1, 1}),
      array_of("s", &scale, VOXFUSE_FLOAT32, {1})};
  const char* json = R"({"op": "conv3d", "tail": [{"op": "multiply", "by": "s"}]})";
  voxfuse_options options = options_with(nullptr);
  voxfuse_network* made = nullptr;

  voxfuse_status create() {
    return voxfuse_plan_create(json, arrays.data(), static_cast<int>(arrays.size()), &options,
                               &made);
  }
};

TEST_CASE_METHOD(Layer, "A plan gives the gradient of its input") {
  const char* const name = "input";
  options.gradient_count = 1;
  check_invalid(create(), "gradients_of: is null");
  options.gradients_of = &name;
  require_ok(create());
  const Owner plan(made, voxfuse_network_free);
  const Placed dy("dy", 1, 4, 5, 6);
  const Placed dx("dx", 3, 4, 5, 6);
  Kokkos::deep_copy(dy, 3);
  const std::array inputs{arrays[0], array_of("output.grad", dy)};
  const voxfuse_array output = array_of("input.grad", dx);
  require_ok(voxfuse_network_run(made, inputs.data(), 2, &output, 1));
  require_ok(voxfuse_network_wait(made));
  CHECK(Kokkos::create_mirror_view_and_copy(Kokkos::HostSpace(), dx)(2, 1, 3, 4) == 3 * 2 * 100);
}

TEST_CASE_METHOD(Layer, "A plan runs, also from other threads, and takes new weights") {
  require_ok(create());
  const Owner plan(made, voxfuse_network_free);
  // The voxel is element 52 of each channel's 120.
  CHECK_THAT(probe(made, 1), Catch::Matchers::WithinRel(2 * (3 + 40 + 500) / 7.0, 1e-14));
  scale = -1;
  require_ok(voxfuse_network_set_weights(made, &arrays[2], 1));

  const Placed y("y", 1, 4, 5, 6);
  Kokkos::fence();
  const voxfuse_array out = array_of("output", y);
  voxfuse_status status = VOXFUSE_FAILED;
  std::thread([&] { status = voxfuse_network_run(made, arrays.data(), 1, &out, 1); }).join();
  require_ok(status);
  require_ok(voxfuse_network_wait(made));
  const double found = Kokkos::create_mirror_view_and_copy(Kokkos::HostSpace(), y)(0, 1, 3, 4);
  CHECK_THAT(found, Catch::Matchers::WithinRel(-(3 + 40 + 500) / 7.0, 1e-14));

  int rank = 0;
  std::array<std::int64_t, VOXFUSE_MAX_RANK> shape{};
  require_ok(voxfuse_network_output_shape(made, nullptr, &rank, shape.data()));
  CHECK(rank == 5);
  CHECK(shape == std::array<std::int64_t, VOXFUSE_MAX_RANK>{1, 1, 4, 5, 6});
}

TEST_CASE_METHOD(Layer, "What is wrong gives a status and its cause") {
  const auto refuses = [](const auto& spoil, const std::string& words) {
    Layer layer;
    spoil(layer);
    check_invalid(layer.create(), words);
    CHECK(layer.made == nullptr);
  };
  refuses([](Layer& it) { it.json = nullptr; }, "layer: is null");
  refuses([](Layer& it) { it.json = "{"; }, "layer");
  refuses([](Layer& it) { it.json = R"({"op": "conv3d", "strides": 2})"; }, "stride");
  refuses([](Layer& it) { it.arrays.pop_back(); }, "\"s\" is missing");
  refuses([](Layer& it) { it.arrays[0].name = "x"; }, "\"input\" is missing");
  refuses([](Layer& it) { it.arrays[2].name = "t"; }, "\"t\" is given twice, or not needed");
  refuses([](Layer& it) { it.arrays[0].rank = 9; }, "\"input\": rank: is 9");
  refuses([](Layer& it) { it.arrays[0].type = 17; }, "type: is 17");
  refuses([](Layer& it) { it.arrays[0].type = VOXFUSE_INT64; }, "is an integer");
  refuses([](Layer& it) { it.arrays[0].data = nullptr; }, "is null");
  refuses([](Layer& it) { it.arrays[0].shape[1] = -4; }, "-4");
  refuses([](Layer& it) { it.arrays[0].strides[1] = -1; }, "none negative");
  refuses([](Layer& it) { it.arrays[0].axes = "cdh"; }, "axes: is \"cdh\"");
  refuses([](Layer& it) { it.options.math = "fp8"; }, "math: is \"fp8\"");
  refuses([](Layer& it) { it.options.arithmetic = "double"; }, "float32, float64");
  if (on_device == 0) refuses([](Layer& it) { it.arrays[0].on_device = 1; }, "without CUDA");

  arrays[0].shape[1] = arrays[0].shape[2] = arrays[0].shape[3] = 1 << 12;
  CHECK(create() == VOXFUSE_OUT_OF_MEMORY);
  check_invalid(voxfuse_network_run(nullptr, nullptr, 0, nullptr, 0), "network: is null");
  voxfuse_model* model = nullptr;
  check_invalid(voxfuse_model_load("absent.onnx", &model), "absent.onnx");
  voxfuse_network_free(nullptr);
  voxfuse_model_free(nullptr);
}

#ifdef VOXFUSE_HAS_ONNX
TEST_CASE("A model from memory agrees with PyTorch, and takes new weights") {
  std::ifstream file("closure.onnx", std::ios::binary);
  const std::string bytes(std::istreambuf_iterator<char>(file), {});
  voxfuse_model* model = nullptr;
  check_invalid(voxfuse_model_parse(bytes.data(), bytes.size() / 2, &model), "truncated");
  require_ok(voxfuse_model_parse(bytes.data(), bytes.size(), &model));
  const Placed x = velocity();
  const voxfuse_array in = array_of("velocity", x);
  const voxfuse_options options = options_with("float32");
  voxfuse_network* made = nullptr;
  require_ok(voxfuse_network_create(model, &in, 1, &options, &made));
  const Owner network(made, voxfuse_network_free);
  voxfuse_options sharing = options;
  sharing.shares_weights_with = made;
  voxfuse_network* second = nullptr;
  require_ok(voxfuse_network_create(model, &in, 1, &sharing, &second));
  const Owner sibling(second, voxfuse_network_free);
  voxfuse_model_free(model);
  const double first = probe(made, 3);
  CHECK_THAT(first, Catch::Matchers::WithinAbs(-0.83876, 2e-6));  // examples/c/pytorch.txt

  const char* text = nullptr;
  require_ok(voxfuse_network_describe(made, &text));
  CHECK_THAT(text, contains("weight \"2.weight\": (3, 16, 3, 3, 3)"));
  std::vector<float> zeros(3 * 16 * 27);
  std::array<double, 3> bias{1, 2, 3};
  const std::array weights{array_of("2.weight", zeros.data(), VOXFUSE_FLOAT32, {3, 16, 3, 3, 3}),
                           array_of("2.bias", bias.data(), VOXFUSE_FLOAT64, {3})};
  require_ok(voxfuse_network_set_weights(made, weights.data(), 2));
  CHECK(probe(made, 3) == 3);
  CHECK(probe(second, 3) == first);
}
#endif

}  // namespace
}  // namespace voxfuse::test
