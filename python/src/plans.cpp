// Tails, the two operators, and their plans and graphs.
#include <voxfuse/convolution.hpp>
#include <voxfuse/graph.hpp>
#include <voxfuse/tail.hpp>

#include "bindings.hpp"

namespace voxfuse::python {
namespace {

using Three = std::array<std::int64_t, 3>;

Triple triple_of(const Three& values) { return {values[0], values[1], values[2]}; }

Tensor tensor_or_none(const Array* array) { return array != nullptr ? array->tensor : Tensor(); }

Axes axes_named(std::string_view letters) {
  Axes axes;
  for (std::size_t i = 0; i < letters.size(); ++i) {
    axes.list.push_back(named<Axis>("axis", letters.substr(i, 1), {"n", "c", "d", "h", "w"}));
  }
  return axes;
}

/// A number, a constant, a saved value's name, the name and the spec of an input, or a graph's
/// value.
using GivenOperand = std::variant<double, const Array*, std::string,
                                  std::pair<std::string, TensorSpec>, Graph::Value>;

Operand operand_of(const GivenOperand& given) {
  if (const auto* number = std::get_if<0>(&given)) return *number;
  if (const auto* constant = std::get_if<1>(&given)) return (*constant)->tensor;
  if (const auto* name = std::get_if<2>(&given)) return Saved{*name};
  if (const auto* value = std::get_if<4>(&given)) return *value;
  return Input{std::get<3>(given).first, std::get<3>(given).second};
}

using OptionalArray = std::optional<const Array*>;
/// The weight, the bias and eps.
using GivenNorm = std::tuple<OptionalArray, OptionalArray, double>;

NormOptions norm_of(const GivenNorm& given) {
  const auto& [weight, bias, eps] = given;
  return {tensor_or_none(weight.value_or(nullptr)), tensor_or_none(bias.value_or(nullptr)), eps};
}

void bind_tail(nb::module_& module) {
  nb::class_<Tail> tail(module, "Tail");
  tail.def(nb::init<>());
  for (const auto& [name, step] :
       {std::pair("add", &Tail::add), std::pair("subtract", &Tail::subtract),
        std::pair("multiply", &Tail::multiply), std::pair("divide", &Tail::divide),
        std::pair("prelu", &Tail::prelu)}) {
    tail.def(name,
             [step = step](Tail& self, const GivenOperand& by) { (self.*step)(operand_of(by)); });
  }
  for (const auto& [name, step] :
       {std::pair("sum", &Tail::sum), std::pair("mean", &Tail::mean), std::pair("max", &Tail::max),
        std::pair("min", &Tail::min), std::pair("logsumexp", &Tail::logsumexp)}) {
    tail.def(name, [step = step](Tail& self, std::string_view over, bool keepdim) {
      (self.*step)(axes_named(over), keepdim);
    });
  }
  for (const auto& [name, step] :
       {std::pair("max_pool3d", &Tail::max_pool3d), std::pair("avg_pool3d", &Tail::avg_pool3d)}) {
    tail.def(name, [step = step](Tail& self, const Three& kernel, const Three& stride,
                                 const Three& padding, bool ceil_mode, bool counts_padding) {
      (self.*step)(triple_of(kernel),
                   {triple_of(stride), triple_of(padding), {}, ceil_mode, counts_padding});
    });
  }
  using Bounds = std::pair<std::optional<double>, std::optional<double>>;
  tail.def("activation", [](Tail& self, std::string_view name) { self.activation(name); })
      .def("leaky_relu", [](Tail& self, double slope) { self.leaky_relu(slope); })
      .def("elu", [](Tail& self, double alpha) { self.elu(alpha); })
      .def("clamp", [](Tail& self, const Bounds& to) { self.clamp(to.first, to.second); })
      .def("softmax", [](Tail& self, std::string_view over) { self.softmax(axes_named(over)); })
      .def("subtract_mean",
           [](Tail& self, std::string_view over) { self.subtract_mean(axes_named(over)); })
      .def("instance_norm",
           [](Tail& self, const GivenNorm& norm) { self.instance_norm(norm_of(norm)); })
      .def("group_norm", [](Tail& self, std::int64_t groups,
                            const GivenNorm& norm) { self.group_norm(groups, norm_of(norm)); })
      .def("layer_norm",
           [](Tail& self, std::string_view over, const GivenNorm& norm) {
             self.layer_norm(axes_named(over), norm_of(norm));
           })
      .def("batch_norm", [](Tail& self, const GivenNorm& norm) { self.batch_norm(norm_of(norm)); })
      .def("stored_batch_norm",
           [](Tail& self, const Array& mean, const Array& variance, const GivenNorm& norm) {
             self.batch_norm(mean.tensor, variance.tensor, norm_of(norm));
           })
      .def("save", [](Tail& self, const std::string& name) { self.save(name); });
}

/// As the fields of `voxfuse._convolutions.Layer`.
using GivenLayer = std::tuple<bool, Three, Three, Three, Three, Three, std::int64_t, std::string>;

Convolution convolution_of(const GivenLayer& layer, const Tensor& weight, const Tensor& bias) {
  const auto& [is_transposed, stride, padding, padding_end, output_padding, dilation, groups,
               mode] = layer;
  std::optional<Triple> end;
  if (padding_end != padding) end = triple_of(padding_end);
  if (is_transposed) {
    return ConvTranspose3d{weight,
                           bias,
                           triple_of(stride),
                           triple_of(padding),
                           end,
                           triple_of(output_padding),
                           groups,
                           triple_of(dilation)};
  }
  return Conv3d{
      weight,
      bias,
      triple_of(stride),
      triple_of(padding),
      end,
      triple_of(dilation),
      groups,
      named<PaddingMode>("padding_mode", mode, {"zeros", "reflect", "replicate", "circular"})};
}

/// As much as it takes to put a layer into a graph.
void bind_graphs(nb::module_& module) {
  using nb::arg;
  nb::class_<Graph::Port>(module, "Port")
      .def_ro("name", &Graph::Port::name)
      .def_prop_ro("shape", [](const Graph::Port& port) { return tuple_of(port.spec.shape); })
      .def_prop_ro("strides", [](const Graph::Port& port) { return tuple_of(port.spec.strides); })
      .def_prop_ro("dtype", [](const Graph::Port& port) { return to_string(port.spec.type); })
      .def_ro("holds_indices", &Graph::Port::holds_indices);
  nb::class_<Graph::Value>(module, "Value").def_prop_ro("shape", [](const Graph::Value& value) {
    return tuple_of(value.shape());
  });
  nb::class_<Graph>(module, "Graph")
      .def(nb::init<>())
      .def_prop_ro("outputs", &Graph::outputs, nb::rv_policy::move)
      .def_prop_ro("inputs", &Graph::inputs, nb::rv_policy::move)
      .def("input", &Graph::input)
      .def("output", &Graph::output)
      .def("weight", [](Graph& graph, const std::string& name,
                        const Array& values) { return Array{graph.weight(name, values.tensor)}; })
      .def(
          "convolve",
          [](Graph& graph, const Graph::Value& x, const GivenLayer& layer, const Array& weight,
             const Array* bias, const Tail& tail) {
            return graph.convolve(x, convolution_of(layer, weight.tensor, tensor_or_none(bias)),
                                  tail);
          },
          arg(), arg(), arg(), arg().none(), arg());
}

class PlacedPlan : public detail::PlanBase {
 public:
  PlacedPlan(const Place& where, const Convolution& convolution, const Tail& tail,
             const TensorSpec& input, Math math)
      : PlanBase(where.device(), {}, &convolution, tail, input,
                 {.math = math, .defers_workspace = true}),
        place(where) {}

  using Operands = std::vector<std::pair<std::string, const Array*>>;

  void execute(const Array& x, const Array& y, const Operands& operands, const Array* workspace) {
    std::vector<NamedInput> inputs;
    inputs.reserve(operands.size());
    for (const auto& [name, array] : operands) inputs.emplace_back(name, array->on(place));
    if (workspace != nullptr) set_workspace(workspace_in(*workspace, place));
    run(place, [&] { enqueue(borrow(x.on(place)), borrow(y.fresh_on(place)), inputs); });
  }

  Place place;
};

}  // namespace

void bind_plans(nb::module_& module) {
  bind_graphs(module);
  bind_tail(module);
  using nb::arg;
  nb::class_<PlacedPlan>(module, "Plan")
      .def(
          "__init__",
          [](PlacedPlan* self, const Place& place, const GivenLayer& layer, const Array& weight,
             const Array* bias, const Tail& tail, const TensorSpec& input, std::string_view math) {
            const Convolution convolution =
                convolution_of(layer, weight.tensor, tensor_or_none(bias));
            run(place,
                [&] { new (self) PlacedPlan(place, convolution, tail, input, math_named(math)); });
          },
          arg(), arg(), arg(), arg().none(), arg(), arg(), arg(), nb::keep_alive<1, 2>())
      .def("execute", &PlacedPlan::execute, arg(), arg(), arg(), arg().none())
      .def(
          "set_weights",
          [](PlacedPlan& plan, const Array& weight, const Array* bias) {
            run(plan.place, [&] { plan.set_weights(weight.tensor, tensor_or_none(bias)); });
          },
          arg(), arg().none())
      .def("set_operands",
           [](PlacedPlan& plan, const Tail& tail) {
             run(plan.place, [&] { plan.set_operands(tail); });
           })
      .def_prop_ro("output_shape",
                   [](const PlacedPlan& plan) { return tuple_of(plan.output_shape()); })
      .def_prop_ro("workspace_bytes", [](const PlacedPlan& plan) { return plan.workspace_bytes(); })
      .def_prop_ro("constant_bytes", [](const PlacedPlan& plan) { return plan.constant_bytes(); });
}

}  // namespace voxfuse::python
