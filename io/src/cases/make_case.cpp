// From the names and numbers of a case to the library's Convolution and Tail.
#include "cases/case_spec.hpp"

#include <algorithm>
#include <functional>
#include <optional>

#include "common/spelling.hpp"

namespace voxfuse::io::detail {
namespace {

using TensorSource = std::function<Tensor(const OperandUse&)>;

/// The parameters of one step, as the library's types.
struct StepReader {
  const Fields& step;
  const Names& saved;
  const TensorSource& source;
  const Variables& variables;
  const std::string& axes_before;

  [[nodiscard]] std::optional<double> optional_number(const std::string& key) const {
    return step.has(key) ? std::optional(step.number(key)) : std::nullopt;
  }

  [[nodiscard]] Tensor tensor(const std::string& key) const {
    const std::string name = step.text(key);
    if (contains(saved, name)) step.refuse_value(key, "a tensor's name, not a saved result's");
    return source({step, key, name});
  }

  [[nodiscard]] std::optional<Operand> variable(const std::string& key) const {
    if (!variables || !step.has(key)) return {};
    return variables({step, key, step.text(key)}, axes_before);
  }

  [[nodiscard]] Operand operand() const {
    if (!step.has("by")) step.refuse_value("by", "a number or a name");
    if (!step.has_text("by")) return step.number("by");
    const std::string name = step.text("by");
    if (contains(saved, name)) return Saved{name};
    const std::optional<Operand> varying = variable("by");
    return varying ? *varying : Operand(tensor("by"));
  }

  [[nodiscard]] Axes over() const {
    Axes axes;
    for (const std::string& name : step.choices("over", axis_names())) {
      axes.list.push_back(static_cast<Axis>(std::string_view("ncdhw").find(name)));
    }
    return axes;
  }

  [[nodiscard]] NormOptions norm(bool with_weight = true, bool with_bias = true) const {
    NormOptions options;
    if (with_weight && step.has("weight")) options.weight = tensor("weight");
    if (with_bias && step.has("bias")) options.bias = tensor("bias");
    options.eps = optional_number("eps").value_or(options.eps);
    return options;
  }
};

struct StepKind {
  std::string op;
  Names keys;
  std::function<void(Tail&, const StepReader&)> append;
};

StepKind arithmetic(const char* op, Tail& (Tail::*method)(Operand)) {
  return {op, {"by"}, [method](Tail& tail, const StepReader& in) { (tail.*method)(in.operand()); }};
}

StepKind pool(const char* op, Tail& (Tail::*method)(Triple, const PoolOptions&)) {
  return {op, {"kernel_size", "stride", "padding"}, [method](Tail& tail, const StepReader& in) {
            PoolOptions options;
            if (in.step.has("stride")) options.stride = in.step.triple("stride");
            if (in.step.has("padding")) options.padding = in.step.triple("padding");
            (tail.*method)(in.step.triple("kernel_size"), options);
          }};
}

StepKind reduction(const char* op, Tail& (Tail::*method)(Axes, bool)) {
  return {op, {"over", "keepdim"}, [method](Tail& tail, const StepReader& in) {
            (tail.*method)(in.over(), in.step.has("keepdim") && in.step.flag("keepdim"));
          }};
}

void append_leaky_relu(Tail& tail, const StepReader& in) {
  const std::optional<double> slope = in.optional_number("negative_slope");
  slope ? tail.leaky_relu(*slope) : tail.leaky_relu();
}

void append_batch_norm(Tail& tail, const StepReader& in) {
  if (in.step.flag("training")) {
    tail.batch_norm(in.norm());
  } else {
    tail.batch_norm(in.tensor("running_mean"), in.tensor("running_var"), in.norm());
  }
}

/// A norm's own weight and bias are constants, so others become steps after it.
void append_layer_norm(Tail& tail, const StepReader& in) {
  const std::optional<Operand> weight = in.variable("weight");
  const std::optional<Operand> bias = in.variable("bias");
  if (weight && !bias && in.step.has("bias")) {
    in.step.refuse_value("bias", "a tensor of the weight's shape");
  }
  tail.layer_norm(in.over(), in.norm(!weight, !bias));
  if (weight) tail.multiply(*weight);
  if (bias) tail.add(*bias);
}

std::vector<StepKind> make_step_kinds() {
  using In = const StepReader&;
  std::vector<StepKind> kinds{
      arithmetic("add", &Tail::add),
      arithmetic("subtract", &Tail::subtract),
      arithmetic("multiply", &Tail::multiply),
      arithmetic("divide", &Tail::divide),
      {"leaky_relu", {"negative_slope"}, append_leaky_relu},
      {"clamp",
       {"min", "max"},
       [](Tail& tail, In in) { tail.clamp(in.optional_number("min"), in.optional_number("max")); }},
      pool("max_pool3d", &Tail::max_pool3d),
      pool("avg_pool3d", &Tail::avg_pool3d),
      reduction("sum", &Tail::sum),
      reduction("mean", &Tail::mean),
      reduction("max", &Tail::max),
      reduction("min", &Tail::min),
      reduction("logsumexp", &Tail::logsumexp),
      {"softmax", {"over"}, [](Tail& tail, In in) { tail.softmax(in.over()); }},
      {"subtract_mean", {"over"}, [](Tail& tail, In in) { tail.subtract_mean(in.over()); }},
      {"instance_norm",
       {"eps", "weight", "bias"},
       [](Tail& tail, In in) { tail.instance_norm(in.norm()); }},
      {"group_norm",
       {"num_groups", "eps", "weight", "bias"},
       [](Tail& tail, In in) { tail.group_norm(in.step.integer("num_groups"), in.norm()); }},
      {"layer_norm", {"over", "eps", "weight", "bias"}, append_layer_norm},
      {"batch_norm",
       {"training", "running_mean", "running_var", "eps", "weight", "bias"},
       append_batch_norm},
  };
  for (const std::string_view name : activation_names()) {
    kinds.push_back({std::string(name), {}, [name](Tail& tail, In) { tail.activation(name); }});
  }
  return kinds;
}

const StepKind& kind_of(const Fields& step) {
  static const std::vector<StepKind> kinds = make_step_kinds();
  Names ops;
  for (const StepKind& kind : kinds) ops.push_back(kind.op);
  for (const std::string& key : step.has("op") ? Names() : step.keys()) {
    if (key != "op" &&
        (key.starts_with("op") || key == "type" || misspelt_name(key, {"op"}) == "op")) {
      step.refuse(in_quotes(key), "is not a known key; " + did_you_mean("op"));
    }
  }
  return kinds[std::find(ops.begin(), ops.end(), step.choice("op", ops)) - ops.begin()];
}

Tail make_tail(const std::vector<Fields>& steps, const TensorSource& source,
               const Variables& variables = {}) {
  Tail tail;
  std::string axes = "ncdhw";
  Names saved{"conv"};
  for (const Fields& step : steps) {
    const StepKind& kind = kind_of(step);
    Names keys = kind.keys;
    keys.insert(keys.end(), {"op", "save"});
    step.allow_only(keys);
    kind.append(tail, {step, saved, source, variables, axes});
    drop_axes(step, axes);
    if (step.has("save")) {
      saved.push_back(step.text("save"));
      tail.save(saved.back());
    }
  }
  return tail;
}

Convolution make_convolution(const CaseSpec& spec, const Tensor& weight, const Tensor& bias) {
  if (spec.transposed) {
    return ConvTranspose3d{.weight = weight,
                           .bias = bias,
                           .stride = spec.stride,
                           .padding = spec.padding,
                           .padding_end = spec.padding_end,
                           .output_padding = spec.output_padding,
                           .groups = spec.groups,
                           .dilation = spec.dilation};
  }
  const std::map<std::string, PaddingMode> modes{{"zeros", PaddingMode::zeros},
                                                 {"reflect", PaddingMode::reflect},
                                                 {"replicate", PaddingMode::replicate},
                                                 {"circular", PaddingMode::circular}};
  return Conv3d{.weight = weight,
                .bias = bias,
                .stride = spec.stride,
                .padding = spec.padding,
                .padding_end = spec.padding_end,
                .dilation = spec.dilation,
                .groups = spec.groups,
                .padding_mode = modes.at(spec.padding_mode)};
}

}  // namespace

std::vector<OperandUse> operands_of(const std::vector<Fields>& steps) {
  const float unused = 0;
  const Tensor stand_in(&unused, row_major(ElementType::float32, {1}), MemoryKind::host);
  std::vector<OperandUse> uses;
  make_tail(steps, [&](const OperandUse& use) {
    uses.push_back(use);
    return Tensor(stand_in);
  });
  return uses;
}

Case make_case(const CaseSpec& spec, const std::map<std::string, Tensor>& tensors,
               const Variables& variables) {
  const TensorSource source = [&](const OperandUse& use) {
    if (!tensors.contains(use.name)) use.step.refuse_value(use.key, "a constant tensor");
    return tensors.at(use.name);
  };
  const Tensor bias = tensors.contains("bias") ? tensors.at("bias") : Tensor();
  return {.head = make_tail(spec.head, source, variables),
          .convolution = make_convolution(spec, tensors.at("weight"), bias),
          .tail = make_tail(spec.tail, source, variables)};
}

}  // namespace voxfuse::io::detail
