// Models through the C++ interface.
#include <Kokkos_Core.hpp>
#include <fstream>
#include <iterator>
#include <voxfuse/io/onnx.hpp>
#include <voxfuse/network.hpp>

#include "onnx_writer.hpp"
#include "support/catch.hpp"

namespace voxfuse::test {
namespace {

TEST_CASE("arithmetic on an integer input needs the range of its values", "[onnx]") {
  const Scratch scratch;
  OnnxWriter writer(17, proto::TensorProto::UINT8);
  writer.integer("step", proto::TensorProto::UINT8, 100);
  writer.node("Add", {"x", "step"}, "y");
  const io::OnnxModel model(writer.write(scratch / "model.onnx"));
  const Kokkos::View<float*****> x("x", 1, 1, 1, 2, 2);
  const Kokkos::View<float*****> y("y", 1, 1, 1, 2, 2);
  const auto graph_up_to = [&](std::int64_t most) {
    return model.graph({{"x", like(x)}}, {{"x", {0, most}}});
  };
  CHECK_THROWS_WITH(model.graph({{"x", like(x)}}), contains("from 100 to 355, where uint8"));
  CHECK_THROWS_WITH(graph_up_to(156), contains("from 100 to 256, where uint8"));
  CHECK_THROWS_WITH(graph_up_to(256), contains("from 0 to 256, but the model takes uint8"));

  Kokkos::deep_copy(x, 155);
  const Network network(Kokkos::DefaultExecutionSpace(), graph_up_to(155));
  network.execute({{"x", x}}, {{"y", y}});
  Kokkos::fence();
  CHECK(Kokkos::create_mirror_view_and_copy(Kokkos::HostSpace(), y)(0, 0, 0, 1, 1) == 255);
}

TEST_CASE("weights that are folded, or left out as ones, can be replaced", "[onnx]") {
  const Scratch scratch;
  OnnxWriter writer;
  writer.floats("root", {1, 1, 1, 1, 1}, {3});
  writer.node("Mul", {"root", "root"}, "weight");
  writer.node("Conv", {"x", "weight"}, "convolved");
  for (const char* name : {"gain", "variance"}) writer.floats(name, {1}, {1});
  for (const char* name : {"shift", "mean"}) writer.floats(name, {1}, {0});
  writer.node("BatchNormalization", {"convolved", "gain", "shift", "mean", "variance"}, "y");
  const io::OnnxModel model(writer.write(scratch / "model.onnx"));

  const Kokkos::View<float***> x("x", 1, 2, 2);
  const Kokkos::View<double**> y("y", 2, 2);
  Kokkos::deep_copy(x, 2);
  Graph graph = model.graph({{"x", like(x)}});
  Network network(Kokkos::DefaultExecutionSpace(), graph, {.converts = true});
  const auto result_with = [&](const char* name, float value) {
    const Kokkos::View<float> values("values");
    Kokkos::deep_copy(values, value);
    network.set_weights({{name, values}});
    network.execute({{"x", x}}, {{"y", y}});
    Kokkos::fence();
    return Kokkos::create_mirror_view_and_copy(Kokkos::HostSpace(), y)(1, 1);
  };
  using Catch::Matchers::WithinRel;
  CHECK_THAT(result_with("root", 4), WithinRel(32, 1e-5));
  CHECK_THAT(result_with("shift", 5), WithinRel(37, 1e-5));
  CHECK_THAT(result_with("variance", 4), WithinRel(21, 1e-5));
  CHECK_THAT(result_with("root", 1), WithinRel(6, 1e-5));

  // The model cannot make again what has been added since.
  CHECK(graph.weights().size() == 5);
  graph.input("more", like(x));
  CHECK(graph.weights().empty());
}

TEST_CASE("weights that reach the passes are replaced beside folded and shared ones", "[onnx]") {
  const Scratch scratch;
  OnnxWriter writer;
  for (const char* name : {"own", "twice", "root"}) writer.floats(name, {1, 1, 1, 1, 1}, {2});
  writer.node("Conv", {"x", "own"}, "a");
  writer.node("Conv", {"a", "twice"}, "b");
  writer.node("Mul", {"root", "twice"}, "product");
  writer.node("Conv", {"b", "product"}, "y");
  const io::OnnxModel model(writer.write(scratch / "model.onnx"));

  const Kokkos::View<float***> x("x", 1, 2, 2);
  const Kokkos::View<float***> y("y", 1, 2, 2);
  Kokkos::deep_copy(x, 1);
  Network network(Kokkos::DefaultExecutionSpace(), model.graph({{"x", like(x)}}));
  const auto result_with = [&](const char* name, float value) {
    const Kokkos::View<float> values("values");
    Kokkos::deep_copy(values, value);
    network.set_weights({{name, values}});
    Kokkos::deep_copy(values, -1);
    network.execute({{"x", x}}, {{"y", y}});
    Kokkos::fence();
    return Kokkos::create_mirror_view_and_copy(Kokkos::HostSpace(), y)(0, 1, 1);
  };
  CHECK(result_with("own", 3) == 3 * 2 * 2 * 2);
  CHECK(result_with("twice", 5) == 3 * 5 * 2 * 5);
  CHECK(result_with("own", 7) == 7 * 5 * 2 * 5);
  CHECK(result_with("own", 4) == 4 * 5 * 2 * 5);
  CHECK(result_with("root", 3) == 4 * 5 * 3 * 5);
}

TEST_CASE("a weight that moves a slice can be replaced", "[onnx]") {
  const Scratch scratch;
  OnnxWriter writer;
  writer.floats("where", {1}, {0});
  auto& to = *writer.node("Cast", {"where"}, "start").add_attribute();
  to.set_name("to");
  to.set_type(proto::AttributeProto::INT);
  to.set_i(proto::TensorProto::INT64);
  writer.integers("one", {1});
  writer.integers("axis", {4});
  writer.node("Add", {"start", "one"}, "end");
  writer.node("Slice", {"x", "start", "end", "axis"}, "y");
  const io::OnnxModel model(writer.write(scratch / "model.onnx"));

  const Kokkos::View<float***> x("x", 1, 2, 2);
  const Kokkos::View<float*> y("y", 2);
  const Kokkos::View<float> where("where");
  Kokkos::deep_copy(Kokkos::subview(x, 0, 0, 1), 7);
  Kokkos::deep_copy(where, 1);
  Network network(Kokkos::DefaultExecutionSpace(), model.graph({{"x", like(x)}}));
  network.set_weights({{"where", where}});
  network.execute({{"x", x}}, {{"y", y}});
  Kokkos::fence();
  CHECK(Kokkos::create_mirror_view_and_copy(Kokkos::HostSpace(), y)(0) == 7);
}

TEST_CASE("a 2D model takes five axes of which d has one element", "[onnx]") {
  const Scratch scratch;
  OnnxWriter writer;
  auto& type = *writer.graph().mutable_input(0)->mutable_type()->mutable_tensor_type();
  type.mutable_shape()->mutable_dim()->DeleteSubrange(2, 1);
  writer.node("Relu", {"x"}, "y");
  const io::OnnxModel model(writer.write(scratch / "model.onnx"));
  const Graph graph = model.graph({{"x", row_major(ElementType::float32, {3, 1, 1, 2, 2})}});
  CHECK(graph.inputs().front().spec.shape == Shape{3, 1, 2, 2});
}

TEST_CASE("a model in memory has no external weights", "[onnx]") {
  std::ifstream file(fixture("onnx/unet.dynamo_20_fixed.onnx"), std::ios::binary);
  const std::string bytes(std::istreambuf_iterator<char>(file), {});
  CHECK_THROWS_WITH(io::OnnxModel(std::as_bytes(std::span(bytes))),
                    contains("load it from its file"));
}

}  // namespace
}  // namespace voxfuse::test
