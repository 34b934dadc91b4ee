// Operators that look along whole axes.
#include "onnx/algebra.hpp"
#include "onnx/call.hpp"
#include "onnx/model/operator.hpp"
#include "onnx/movement.hpp"
#include "onnx/statistics.hpp"

namespace voxfuse::io::detail::onnx {
namespace {

using Reducer = std::function<Value(Builder&, const Value&, const AxisList&)>;

Reducer by(Reduction how) {
  return [how](Builder& builder, const Value& x, const AxisList& axes) {
    return reduce(builder, x, axes, how);
  };
}

Value sum_of_sizes(Builder& builder, const Value& x, const AxisList& axes) {
  return reduce(builder, activation(builder, x, "abs"), axes, Reduction::sum);
}

Value sum_of_squares(Builder& builder, const Value& x, const AxisList& axes) {
  return reduce(builder, multiply(builder, x, x), axes, Reduction::sum);
}

Value euclidean_length(Builder& builder, const Value& x, const AxisList& axes) {
  return activation(builder, sum_of_squares(builder, x, axes), "sqrt");
}

Value log_of_sum(Builder& builder, const Value& x, const AxisList& axes) {
  return activation(builder, reduce(builder, x, axes, Reduction::sum), "log");
}

void give_reduced(Call& call, const Value& result, const AxisList& axes) {
  const bool keeps = call.integer("keepdims", 1) != 0;
  call.give(keeps ? result : reshape(call.builder, result, without_axes(call.shape(), axes)));
}

Operator reduction(const char* op, const Reducer& reducer, const char* inputs = "vc") {
  const auto translate = [reducer](Call& call) {
    AxisList axes = axes_from(call.list("axes", 1), call.shape().size());
    if (axes.empty() && call.integer("noop_with_empty_axes", 0) == 0) {
      axes = axes_between(0, call.shape().size());
    }
    give_reduced(call, reducer(call.builder, call.input(0), axes), axes);
  };
  return {op, inputs, translate, {"axes", "keepdims", "noop_with_empty_axes"}};
}

Operator global_pool(const char* op, Reduction how) {
  return {op, "v", [how](Call& call) {
            const AxisList axes = axes_between(2, call.shape().size());
            call.give(reduce(call.builder, call.input(0), axes, how));
          }};
}

/// Before opset 13 a softmax spans all axes from the one that it names.
AxisList softmax_axes(const Call& call) {
  return call.opset < 13 ? axes_between(call.axis(1), call.shape().size())
                         : AxisList{call.axis(-1)};
}

void translate_softmax(Call& call) {
  if (call.shape().elements() == 0) return call.give(call.input(0));
  call.give(along(call.builder, call.input(0), softmax_axes(call),
                  [](const Axes& over) { return Tail{}.softmax(over); }));
}

void translate_log_softmax(Call& call) {
  // Without the largest value first, the rounding of a large total would reach the result.
  Value x = call.input(0);
  for (const Reduction how : {Reduction::max, Reduction::logsumexp}) {
    x = subtract(call.builder, x, reduce(call.builder, x, softmax_axes(call), how));
  }
  call.give(x);
}

void give_argmax(Call& call, const Value& x) {
  Builder& builder = call.builder;
  const std::size_t axis = call.axis(0);
  const FewAxes few = few_axes_around(call.shape(), axis);
  const ArgmaxOptions options{.keepdim = true, .last = call.integer("select_last_index", 0) != 0};
  const Graph::Value found = builder.graph().argmax(builder.settled(reshape(builder, x, few.shape)),
                                                    static_cast<int>(few.axis), options);
  Shape kept = call.shape();
  kept[axis] = 1;
  give_reduced(call, reshape(builder, builder.adopt(found), kept), {axis});
}

void translate_argmin(Call& call) {
  give_argmax(call, multiply(call.builder, call.input(0), number(-1)));
}

}  // namespace

Operators reduction_operators() {
  const std::vector<AttributeRule> of_argmax{"axis", "keepdims", "select_last_index"};
  return {
      {"ArgMax", "v", [](Call& call) { give_argmax(call, call.input(0)); }, of_argmax},
      {"ArgMin", "v", translate_argmin, of_argmax},
      {"LogSoftmax", "v", translate_log_softmax, {"axis"}},
      {"Softmax", "v", translate_softmax, {"axis"}},
      global_pool("GlobalAveragePool", Reduction::mean),
      global_pool("GlobalMaxPool", Reduction::max),
      reduction("ReduceL1", sum_of_sizes),
      reduction("ReduceL2", euclidean_length),
      reduction("ReduceLogSum", log_of_sum),
      reduction("ReduceLogSumExp", by(Reduction::logsumexp)),
      reduction("ReduceMax", by(Reduction::max)),
      reduction("ReduceMean", by(Reduction::mean)),
      reduction("ReduceMin", by(Reduction::min)),
      reduction("ReduceProd", by(Reduction::product), "cc"),
      reduction("ReduceSum", by(Reduction::sum)),
      reduction("ReduceSumSquare", sum_of_squares),
  };
}

}  // namespace voxfuse::io::detail::onnx
