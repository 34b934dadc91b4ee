// Models through the C++ interface.
#include <Kokkos_Core.hpp>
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

}  // namespace
}  // namespace voxfuse::test
