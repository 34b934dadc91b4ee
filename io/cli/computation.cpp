#include "computation.hpp"

#include <algorithm>
#include <voxfuse/plan.hpp>

#include "cases/make_case.hpp"
#include "common/memory.hpp"
#include "tensors.hpp"

namespace voxfuse::cli {
namespace {

using Space = Kokkos::DefaultExecutionSpace;

constexpr std::size_t most_axes = 5;

template <class T, std::size_t Rank>
struct Stars : Stars<T*, Rank - 1> {};
template <class T>
struct Stars<T, 0> {
  using Type = T;
};

template <class T, std::size_t Rank = most_axes>
Tensor as_tensor_of(const DeviceArray& array) {
  auto* const data = static_cast<T*>(array.data());
  if constexpr (Rank == 0) {
    return Tensor(Kokkos::View<T*, Space::memory_space>(data, array.shape().elements()))
        .reshaped(array.shape());
  } else {
    if (array.shape().size() != Rank || array.is_row_major())
      return as_tensor_of<T, Rank - 1>(array);
    Kokkos::LayoutStride layout;
    for (std::size_t axis = 0; axis < Rank; ++axis) {
      layout.dimension[axis] = static_cast<std::size_t>(array.shape()[axis]);
      layout.stride[axis] = static_cast<std::size_t>(array.placement().strides[axis]);
    }
    using View =
        Kokkos::View<typename Stars<T, Rank>::Type, Kokkos::LayoutStride, Space::memory_space>;
    return View(data, layout);
  }
}

/// Calls `function` with a zero of the C++ type that `precision` stands for.
template <class Function>
auto with_type(Precision precision, const Function& function) {
  if (precision == Precision::float16) return function(Float16{});
  if (precision == Precision::bfloat16) return function(BFloat16{});
  return precision == Precision::float32 ? function(0.0F) : function(0.0);
}

io::Case make_layer(const io::detail::CaseSpec& spec, const Arrays& arrays) {
  std::map<std::string, Tensor> tensors;
  for (const auto& [name, array] : arrays) tensors.emplace(name, as_tensor(array));
  return io::detail::make_case(spec, tensors);
}

PlanOptions options_of(const PlanSettings& settings) {
  PlanOptions options;
  options.math = settings.math;
  options.engine = settings.engine;
  options.without_engines = settings.without_engines;
  if (settings.intermediate == Reuse::store) options.intermediate = Intermediate::store;
  if (settings.intermediate == Reuse::recompute) options.intermediate = Intermediate::recompute;
  return options;
}

/// On the host, keeps the workspace within the memory that is left once `promised` bytes are
/// filled, so that the planner recomputes or refuses where the system would kill the process.
std::unique_ptr<Plan<Space>> make_plan(const io::Case& layer, const Tensor& x, PlanOptions options,
                                       double promised) {
  if (device_is_cpu()) {
    options.workspace_limit = static_cast<std::size_t>(
        std::clamp(io::detail::free_host_memory() - promised, 0.0, 0x1p62));
  }
  try {
    return std::make_unique<Plan<Space>>(Space(), layer.head, layer.convolution, layer.tail,
                                         like(x), options);
  } catch (const Error& error) {
    if (error.argument() != "workspace") throw;
    throw OutOfMemory("memory",
                      std::string("too little is left beside the tensors; ") + error.what());
  }
}

}  // namespace

ElementType element_type(Precision precision) {
  return with_type(precision, []<class T>(T) { return element_type_of<T>(); });
}

Tensor as_tensor(const DeviceArray& array) {
  return with_type(array.precision(), [&]<class T>(T) { return as_tensor_of<T>(array); });
}

struct Computation::State {
  DeviceArray input;
  DeviceArray output;
  Tensor x = as_tensor(input);
  Tensor y = as_tensor(output);
  std::unique_ptr<Plan<Space>> plan{};
  double planning_milliseconds = 0;
};

Computation::Computation(const io::detail::CaseSpec& spec, const Arrays& arrays,
                         const PlanSettings& settings) {
  const io::Case layer = make_layer(spec, arrays);
  const DeviceArray& input = arrays.at("input");
  PlanOptions options = options_of(settings);
  // The plan is to know the output's layout, and only a plan can tell the output's shape.
  const Shape shape = make_plan(layer, as_tensor(input), options, 0)->output_shape();
  const Precision precision = input.precision();
  state_ = std::make_shared<State>(State{
      convert(input, precision, place(input.shape(), input_axes(input.shape()), settings.layout)),
      {"output", precision, place(shape, output_axes(spec, input.shape()), settings.layout)}});

  options.output = like(state_->y);
  if (settings.tune) options.tuning = Tuning::measure;
  const auto output_bytes = static_cast<double>(state_->output.flat().bytes());
  state_->planning_milliseconds =
      milliseconds_of([&] { state_->plan = make_plan(layer, state_->x, options, output_bytes); });
  fill_with_nan(state_->output);
}

void Computation::start() { state_->plan->execute(state_->x, state_->y); }

double Computation::run() {
  return milliseconds_of([&] { start(); });
}

const DeviceArray& Computation::output() const { return state_->output; }

std::string Computation::engine() const { return state_->plan->engine(); }

std::string Computation::describe() const { return state_->plan->describe(); }

std::size_t Computation::workspace_bytes() const { return state_->plan->workspace_bytes(); }

std::size_t Computation::own_bytes() const {
  return state_->output.bytes() + state_->plan->workspace_bytes() + state_->plan->constant_bytes();
}

double Computation::flops() const { return state_->plan->flops(); }

double Computation::planning_milliseconds() const { return state_->planning_milliseconds; }

double Computation::teraflops(double milliseconds) const {
  return milliseconds > 0 ? flops() / milliseconds * 1e-9 : 0;
}

double rms_bound(Precision precision, Math math) {
  return error_bound(math, element_type(precision));
}

DeviceArray compute_reference(const io::detail::CaseSpec& spec, Arrays arrays) {
  arrays.at("input") = convert(arrays.at("input"), Precision::float64);
  Computation computation(spec, arrays, {.engine = "portable"});
  computation.run();
  return computation.output();
}

}  // namespace voxfuse::cli
