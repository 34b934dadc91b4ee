#include "onnx/builder.hpp"

#include <Kokkos_Core.hpp>
#include <voxfuse/network.hpp>

namespace voxfuse::io::detail::onnx {
namespace {

template <class T>
Constant evaluate_in(Builder& builder, const Variable& value) {
  Constant result = builder.allocate(value.kind, value.shape);
  if (result.size() == 0) return result;
  check_room_for_constant(value.shape, sizeof(T));
  using Buffer = Kokkos::View<T*, Kokkos::HostSpace>;
  const Buffer unused("voxfuse::io::unused", 1);  // a network needs an input
  const Buffer values("voxfuse::io::folded", result.size());
  const Graph::Value output = builder.settled(value);
  Graph graph = builder.graph();
  graph.input("unused", like(unused));
  graph.output("folded", output);

  const Kokkos::DefaultHostExecutionSpace exec;
  const Network network(exec, graph);
  network.execute({{"unused", unused}}, {{"folded", Tensor(values).reshaped(output.shape())}});
  exec.fence();
  for (std::int64_t i = 0; i < result.size(); ++i) result.set_real(i, values(i));
  return result;
}

}  // namespace

Constant evaluate(Builder& builder, const Variable& value) {
  return builder.type() == ElementType::float64 ? evaluate_in<double>(builder, value)
                                                : evaluate_in<float>(builder, value);
}

}  // namespace voxfuse::io::detail::onnx
