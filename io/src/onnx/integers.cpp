#include "onnx/integers.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <iomanip>
#include <map>
#include <sstream>

#include "onnx/algebra.hpp"
#include "onnx/call.hpp"
#include "onnx/model/operator.hpp"

namespace voxfuse::io::detail::onnx {
namespace {

using Ranges = std::vector<Range>;

double magnitude(const Range& x) { return std::max({-x.low, x.high, 0.0}); }
bool is_within(const Range& x, const Range& all) { return x.low >= all.low && x.high <= all.high; }

Range hull(const Ranges& ranges) {
  Range all{HUGE_VAL, -HUGE_VAL};
  for (const Range& x : ranges) all = {std::min(all.low, x.low), std::max(all.high, x.high)};
  return all;
}

Range times(const Range& x, const Range& y) {
  const auto [low, high] =
      std::minmax({x.low * y.low, x.low * y.high, x.high * y.low, x.high * y.high});
  return {low, high};
}

Range absolute(const Range& x) { return {std::max({x.low, -x.high, 0.0}), magnitude(x)}; }

/// Nothing unless it is known to hold whole numbers.
std::optional<Range> range_in(const Value& value) {
  if (!is_known(value)) return std::get<Variable>(value).range;
  const auto& constant = std::get<Constant>(value);
  Range all = hull({});
  for (std::int64_t i = 0; i < (constant.is_filled() ? 1 : constant.size()); ++i) {
    const double x = constant.real(i);
    if (!std::isfinite(x) || x != std::floor(x)) return std::nullopt;
    all = {std::min(all.low, x), std::max(all.high, x)};
  }
  return all;
}

// The range of an operator's result from those of its data. Nothing if it gives no whole numbers.

using Bound = std::optional<Range>;

Bound of_any(const Call& /*call*/, const Ranges& x) { return hull(x); }

Bound of_pad(const Call& call, const Ranges& x) {
  if (call.text("mode", "constant") != "constant") return x[0];
  const Bound fill = range_in(Constant::number(call.scalar("value", 2, 0)));
  return fill ? Bound(hull({x[0], *fill})) : std::nullopt;
}

Bound of_clip(const Call& call, const Ranges& x) {
  const double low = call.scalar("min", 1, -HUGE_VAL);
  const double high = call.scalar("max", 2, HUGE_VAL);
  if (low != std::floor(low) || high != std::floor(high)) return std::nullopt;
  return Range{std::min(std::max(x[0].low, low), high), std::min(std::max(x[0].high, low), high)};
}

template <bool Greatest>
Bound of_extreme(const Call& /*call*/, const Ranges& x) {
  const auto pick = [](double a, double b) { return Greatest ? std::max(a, b) : std::min(a, b); };
  Range all = x[0];
  for (const Range& one : x) all = {pick(all.low, one.low), pick(all.high, one.high)};
  return all;
}

Bound of_resize(const Call& call, const Ranges& x) {
  return call.text("mode", "nearest") == "nearest" ? Bound(x[0]) : std::nullopt;
}

Bound of_scatter(const Call& call, const Ranges& x) {
  const std::string how = call.text("reduction", "none");
  return how == "add" || how == "mul" ? std::nullopt : Bound(hull(x));
}

Bound of_power(const Call& call, const Ranges& x) {
  const double exponent = as_number(call.input(1)).value_or(0);
  if (exponent < 1 || exponent > 64 || exponent != std::floor(exponent)) return std::nullopt;
  const Range base = std::fmod(exponent, 2) == 0 ? absolute(x[0]) : x[0];
  Range result{1, 1};
  for (int i = 0; i < static_cast<int>(exponent); ++i) {  // std::pow need not be exact
    result = {result.low * base.low, result.high * base.high};
  }
  return result;
}

Bound of_modulo(const Call& call, const Ranges& x) {
  if (x[1].low <= 0 && x[1].high >= 0) return std::nullopt;
  return hull({x[call.integer("fmod", 0) != 0 ? 0 : 1], {}});
}

/// How many elements go into each of the result.
double terms_of(const Call& call) {
  const std::int64_t results = shape_of(call.outputs().front()).elements();
  const std::int64_t terms = call.shape().elements() / std::max<std::int64_t>(results, 1);
  return static_cast<double>(terms);
}

Range summed(const Call& call, const Range& x) {
  return times(x, {terms_of(call), terms_of(call)});
}

struct IntegerRule {
  OnIntegers action;
  Bound (*bound)(const Call&, const Ranges&);
};

std::map<std::string, IntegerRule> integer_rules() {
  std::map<std::string, IntegerRule> rules;
  const auto add = [&](OnIntegers action, const Names& ops, decltype(IntegerRule::bound) bound) {
    for (const std::string& op : ops) rules.emplace(op, IntegerRule{action, bound});
  };
  using enum OnIntegers;
  add(selects, {"Cast",        "CastLike",      "Compress",  "Concat",       "DepthToSpace",
                "Dropout",     "Expand",        "Flatten",   "Gather",       "GatherElements",
                "GatherND",    "GlobalMaxPool", "Identity",  "MaxPool",      "ReduceMax",
                "ReduceMin",   "Reshape",       "Slice",     "SpaceToDepth", "Split",
                "Squeeze",     "Tile",          "Transpose", "Unsqueeze",    "Where",
                masked_scatter},
      of_any);
  add(selects, {"Clip"}, of_clip);
  add(selects, {"Max"}, of_extreme<true>);
  add(selects, {"Min"}, of_extreme<false>);
  add(selects, {"Pad"}, of_pad);
  add(selects, {"Resize", "Upsample"}, of_resize);
  add(selects, {"Scatter", "ScatterElements", "ScatterND"}, of_scatter);
  add(selects, {"Relu"}, [](const Call& call, const Ranges& x) {
    return of_extreme<true>(call, {x[0], {}});
  });

  add(computes, {"Abs"}, [](const Call&, const Ranges& x) { return Bound(absolute(x[0])); });
  add(computes, {"Add"}, [](const Call&, const Ranges& x) {
    return Bound({x[0].low + x[1].low, x[0].high + x[1].high});
  });
  add(computes, {"Mod"}, of_modulo);
  add(computes, {"Mul"}, [](const Call&, const Ranges& x) { return Bound(times(x[0], x[1])); });
  add(computes, {"Neg"}, [](const Call&, const Ranges& x) { return Bound(times(x[0], {-1, -1})); });
  add(computes, {"Pow"}, of_power);
  add(computes, {"ReduceL1"},
      [](const Call& call, const Ranges& x) { return Bound(summed(call, absolute(x[0]))); });
  add(computes, {"ReduceSum"},
      [](const Call& call, const Ranges& x) { return Bound(summed(call, x[0])); });
  add(computes, {"ReduceSumSquare"}, [](const Call& call, const Ranges& x) {
    return Bound(summed(call, times(absolute(x[0]), absolute(x[0]))));
  });
  add(computes, {"Sign"}, [](const Call&, const Ranges& x) {
    return Bound({std::clamp(x[0].low, -1.0, 1.0), std::clamp(x[0].high, -1.0, 1.0)});
  });
  add(computes, {"Sub"}, [](const Call&, const Ranges& x) {
    return Bound({x[0].low - x[1].high, x[0].high - x[1].low});
  });

  add(judges,
      {"And", "ArgMax", "ArgMin", "Equal", "Greater", "GreaterOrEqual", "IsInf", "IsNaN", "Less",
       "LessOrEqual", "Not", "Or", "Xor"},
      nullptr);
  return rules;
}

IntegerRule rule_for(const std::string& op) {
  static const std::map<std::string, IntegerRule> rules = integer_rules();
  const auto found = rules.find(op);
  return found != rules.end() ? found->second : IntegerRule{OnIntegers::refuses, nullptr};
}

/// The inputs that may vary, but for a mask that chooses among the others.
Values data_of(const Call& call) {
  const Operator& entry = *find_operator(call.op());
  const bool has_mask = call.op() == "Where" || call.op() == masked_scatter;
  Values data;
  for (std::size_t i = has_mask ? 1 : 0; i < call.input_count(); ++i) {
    if (call.has_input(i) && entry.role_of(i) == 'v') data.push_back(call.input(i));
  }
  return data;
}

std::string whole_text(double number) {
  std::ostringstream text;
  text << std::setprecision(16) << number + 0;  // which makes -0 positive
  return text.str();
}

std::string range_text(const Range& x) {
  return "from " + whole_text(x.low) + " to " + whole_text(x.high);
}

/// Up to which a type holds every integer. Ranges are doubles, in which 2^53 may be a rounded one.
double exact_limit(ElementType type) {
  return std::array{0x1p24, 0x1p53 - 1, 0x1p11, 0x1p8}[static_cast<std::size_t>(type)];
}

void check_exact(Kind kind, double largest, const Builder& builder) {
  const ElementType type = builder.type();
  if (largest <= exact_limit(type)) return;
  const ElementType wider =
      largest <= exact_limit(ElementType::float32) ? ElementType::float32 : ElementType::float64;
  refuse(
      "its " + name_of(kind) + " values may reach " + whole_text(largest) + ", and " +
      std::string(to_string(type)) + " holds integers exactly only up to " +
      whole_text(exact_limit(type)) +
      (largest <= exact_limit(wider) ? "; run the model in " + std::string(to_string(wider)) : ""));
}

/// The largest integer that a comparison must tell from its neighbours. A constant beyond the
/// other side may be rounded, as it stays beyond.
double largest_compared(const Values& data) {
  std::array<double, 2> largest{};  // of variables and of constants
  for (const Value& x : data) {
    double& so_far = largest[is_known(x) ? 1 : 0];
    so_far = std::max(so_far, magnitude(range_in(x).value_or(Range{})));
  }
  if (std::ranges::all_of(data, is_known)) return largest[1];
  return largest[1] > largest[0] ? largest[0] + 1 : largest[0];
}

/// A math mode may store less than the element type holds, which only the network knows.
void keep_exact(const Variable& result, const Call& call, double largest) {
  const auto is_view_of = [&](const Value& x) {
    return !is_known(x) && std::get<Variable>(x).serial == result.serial;
  };
  if (std::ranges::any_of(data_of(call), is_view_of)) return;
  call.builder.graph().keep_exact(result.stored, largest);
}

void set_judged_type(Variable& result, const Call& call, const Values& data) {
  const bool gives_indices = call.op().starts_with("Arg");
  result.kind = gives_indices ? Kind::int64 : Kind::boolean;
  result.range = Range{0, gives_indices ? std::max(terms_of(call) - 1, 0.0) : 1};
  check_exact(result.kind, result.range->high, call.builder);
  if (!holds_wholes(data[0])) return;
  check_exact(kind_of(data[0]), largest_compared(data), call.builder);
  keep_exact(result, call, largest_compared(data));
}

}  // namespace

OnIntegers action_on_integers(const std::string& op) { return rule_for(op).action; }

void set_type(Variable& result, std::size_t output, const Call& call, Exactness exactness) {
  if (call.op() == "MaxPool" && output == 1) {
    result.kind = Kind::int64;
    result.range = Range{0, static_cast<double>(call.shape().elements() - 1)};
    check_exact(result.kind, result.range->high, call.builder);
    return keep_exact(result, call, result.range->high);
  }
  const IntegerRule rule = rule_for(call.op());
  const Values data = data_of(call);
  if (data.empty()) return;  // an If gives what its branch has typed
  if (rule.action == OnIntegers::judges) return set_judged_type(result, call, data);
  const bool is_cast = call.op().starts_with("Cast");
  const Kind kind = result.kind = is_cast ? result.kind : kind_of(data[0]);
  result.range = kind == Kind::boolean ? Bound(range_of(kind)) : std::nullopt;
  if (kind == Kind::boolean && is_cast) return;
  if (is_real(kind) && exactness != Exactness::always) return;

  Ranges ranges;
  for (const Value& x : data) {
    if (const Bound range = range_in(x)) ranges.push_back(*range);
  }
  const bool has_bound = rule.bound != nullptr && ranges.size() == data.size();
  Bound range = has_bound ? rule.bound(call, ranges) : std::nullopt;
  if (result.shape.elements() == 0) range = Range{};
  double largest = exactness != Exactness::none && range ? magnitude(*range) : 0;
  if (rule.action == OnIntegers::computes) largest = std::max(largest, magnitude(hull(ranges)));
  if (is_real(kind)) {
    const bool is_exact =
        largest <= std::min(exact_limit(call.builder.type()), range_of(kind).high);
    result.range = is_exact ? range : std::nullopt;
    if (result.range) keep_exact(result, call, largest);
    return;
  }
  if (!range) {
    refuse(is_cast
               ? "a cast to " + name_of(kind) +
                     " is supported only for constants, and for what comes from integers or masks"
               : "it is not supported on " + name_of(kind) + " values; cast them to float first");
  }
  if (!is_within(*range, range_of(kind))) {
    refuse("its result may range " + range_text(*range) + ", where " + name_of(kind) +
           " would wrap around; that is supported only for constants");
  }
  check_exact(kind, largest, call.builder);
  keep_exact(result, call, largest);
  result.range = range;
}

void set_type(Variable& input, const Port& port, Exactness exactness, const Builder& builder) {
  const Kind kind = input.kind = port.kind.value_or(Kind::float32);
  if (is_real(kind)) return;
  const Range all = range_of(kind);
  // What is given in floats can hold no more.
  const double limit = exactness == Exactness::none ? HUGE_VAL : exact_limit(builder.type());
  const Range range =
      port.range.value_or(Range{std::max(all.low, -limit), std::min(all.high, limit)});
  if (!(range.low <= range.high) || !is_within(range, all)) {
    refuse("its values range " + range_text(range) + ", but the model takes " + name_of(kind));
  }
  if (exactness != Exactness::none) check_exact(kind, magnitude(range), builder);
  input.range = range;
}

void check_exact(const Constant& constant, const Builder& builder) {
  if (is_real(constant.kind())) return;
  check_exact(constant.kind(), magnitude(range_in(constant).value_or(Range{})), builder);
}

}  // namespace voxfuse::io::detail::onnx
