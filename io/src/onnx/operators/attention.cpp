// ONNX's Attention. Its spellings in products and a softmax are found by `Graph::matmul`.
#include <cmath>
#include <numeric>

#include "onnx/algebra.hpp"
#include "onnx/call.hpp"
#include "onnx/choices.hpp"
#include "onnx/matrices.hpp"
#include "onnx/model/operator.hpp"
#include "onnx/movement.hpp"
#include "onnx/statistics.hpp"

namespace voxfuse::io::detail::onnx {
namespace {

/// As (n, heads, tokens, features).
Value by_heads(const Call& call, std::size_t index, const char* head_count) {
  const Value& x = call.input(index);
  const Shape& shape = shape_of(x);
  if (shape.size() == 4) return x;
  const std::int64_t heads = call.integer(head_count, 0);
  if (shape.size() != 3 || heads < 1 || shape[2] % heads != 0) {
    refuse("input " + std::to_string(index + 1) + " has shape " + to_string(shape) +
           "; it must have 4 axes, or 3 of which " + head_count + " divides the last");
  }
  const Shape split{shape[0], shape[1], heads, shape[2] / heads};
  return transpose(call.builder, reshape(call.builder, x, split), {0, 2, 1, 3});
}

Value with_past(const Call& call, std::size_t index, std::size_t past) {
  Value own = by_heads(call, index, "kv_num_heads");
  if (!call.has_input(past)) return own;
  if (shape_of(call.input(past)).size() != 4) refuse("past keys and values must have 4 axes");
  return concat(call.builder, {call.input(past), own}, 2);
}

Constant counting(std::int64_t first, std::int64_t count) {
  Integers values(static_cast<std::size_t>(count));
  std::iota(values.begin(), values.end(), first);
  return Constant::list(values);
}

Value as_bias(Builder& builder, const Value& is_seen) {
  return choose(builder, is_seen, number(0), number(-HUGE_VAL));
}

Values biases_of(const Call& call, std::int64_t keys) {
  Builder& builder = call.builder;
  Values biases;
  if (call.has_input(3)) {
    const Value& mask = call.input(3);
    const Shape shape = with_rank(shape_of(mask), 4);
    if (shape.size() > 4 || shape[3] > keys) refuse("its mask has more than its scores");
    const Value bias =
        reshape(builder, kind_of(mask) == Kind::boolean ? as_bias(builder, mask) : mask, shape);
    const Pad rest{{0, 0, 0, 0}, {0, 0, 0, keys - shape[3]}, PaddingMode::zeros, -HUGE_VAL};
    // One key is broadcast, as in opset 23 and PyTorch. Any other short mask hides the rest.
    biases.push_back(shape[3] == keys || shape[3] == 1 ? bias : pad(builder, bias, rest));
  }
  if (call.has_input(6)) {
    const Value lengths = reshape(builder, call.input(6), {call.shape()[0], 1, 1, 1});
    biases.push_back(as_bias(builder, is_greater(builder, lengths, counting(0, keys))));
  }
  return biases;
}

/// With the scores stored. Returns the result, and the scores after each of the four stages.
Values spelt_out(const Call& call, const Values& qkv, Values biases, const AttentionOptions& how) {
  Builder& builder = call.builder;
  const Shape& q = shape_of(qkv[0]);
  const std::size_t last = q.size() - 1;
  AxisList swapped = axes_between(0, q.size());
  std::swap(swapped[last - 1], swapped[last]);
  const double scale = how.scale.value_or(1 / std::sqrt(static_cast<double>(q[last])));
  const Value product = matmul(builder, qkv[0], transpose(builder, qkv[1], swapped));
  const Value scores = multiply(builder, product, number(scale));
  const double cap = call.real("softcap", 0);
  const Value capped =
      cap > 0 ? builder.pointwise(scores, Tail{}.divide(cap).tanh().multiply(cap)) : scores;
  if (how.causal_offset) {
    const Constant last_seen = counting(*how.causal_offset, q[last - 1]).reshaped({q[last - 1], 1});
    biases.push_back(
        as_bias(builder, is_at_least(builder, last_seen, counting(0, shape_of(scores)[last]))));
  }
  Value biased = capped;
  for (const Value& bias : biases) biased = add(builder, biased, bias);
  const Value weights =
      along(builder, biased, {last}, [](const Axes& over) { return Tail{}.softmax(over); });
  return {matmul(builder, weights, qkv[2]), scores, capped, biased, weights};
}

void translate_attention(Call& call) {
  Builder& builder = call.builder;
  const Values given{by_heads(call, 0, "q_num_heads"), with_past(call, 1, 4),
                     with_past(call, 2, 5)};
  const Shape& q = shape_of(given[0]);
  const Shape& k = shape_of(given[1]);
  if (k[1] == 0 || q[1] % k[1] != 0) refuse("the keys' heads do not divide those of the queries");
  // Heads of queries that share their keys get an axis along which those broadcast.
  const auto grouped = [&](const Value& x) {
    const Shape& shape = shape_of(x);
    const std::int64_t groups = shape[1] == 1 ? 1 : k[1];
    return q[1] == k[1] ? x
                        : reshape(builder, x, spliced(shape, 1, 2, {groups, shape[1] / groups}));
  };
  const Values qkv{grouped(given[0]), grouped(given[1]), grouped(given[2])};
  Values biases = biases_of(call, k[2]);
  for (Value& bias : biases) bias = grouped(bias);
  AttentionOptions how;
  if (call.has("scale")) how.scale = call.real("scale", 1);
  if (call.integer("is_causal", 0) != 0) {
    how.causal_offset = call.has_input(4) ? shape_of(call.input(4))[2] : 0;
  }

  Values results;
  if (call.output_count() > 3 || call.real("softcap", 0) > 0) {
    results = spelt_out(call, qkv, biases, how);
  } else {
    std::vector<Graph::Value> nodes;
    for (const Value& x : qkv) nodes.push_back(builder.settled(x));
    for (const Value& x : biases) nodes.push_back(builder.settled(x));
    results.emplace_back(builder.adopt(builder.graph().attention(
        nodes[0], nodes[1], nodes[2], {nodes.begin() + 3, nodes.end()}, how)));
  }
  const std::int64_t features = shape_of(given[2])[3];
  const Value y = reshape(builder, results[0], with_extent(q, 3, features));
  call.give(call.shape().size() == 4 ? y
                                     : reshape(builder, transpose(builder, y, {0, 2, 1, 3}),
                                               {q[0], q[2], q[1] * features}));
  call.give(given[1]);
  call.give(given[2]);
  if (call.output_count() <= 3) return;
  const auto stage = static_cast<std::size_t>(call.integer("qk_matmul_output_mode", 0));
  call.give(reshape(builder, results[1 + stage], with_extent(q, 3, k[2])));
}

}  // namespace

Operators attention_operators() {
  return {{"Attention",
           "vvvvvvi",
           translate_attention,
           {"is_causal", "kv_num_heads", "q_num_heads", "scale", "softcap", "softmax_precision",
            one_of("qk_matmul_output_mode", {"0", "1", "2", "3"})},
           4}};
}

}  // namespace voxfuse::io::detail::onnx
