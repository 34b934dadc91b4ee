// The table of ONNX operators. Each is one entry and one function in a file of operators/.
#pragma once

#include <cstddef>
#include <functional>
#include <initializer_list>
#include <limits>
#include <string>
#include <string_view>
#include <vector>

#include "common/text.hpp"

namespace voxfuse::io::detail::onnx {

class Call;

struct AttributeRule {
  AttributeRule(const char* attribute) : name(attribute) {}

  std::string name;
  Names choices;  ///< for its text, or for each of its integers; empty if any will do
};

[[nodiscard]] AttributeRule one_of(const char* attribute,
                                   std::initializer_list<const char*> choices);

inline constexpr std::size_t any_number = std::numeric_limits<std::size_t>::max();

/// What `y[mask] = number` becomes on loading. Its inputs are the mask, the number and `y`.
inline constexpr const char* masked_scatter = "ScatterND under a mask";

struct Operator {
  std::string name;
  /// A letter for each input: `v` may vary with the network's inputs, as may the indices `i`;
  /// `c` must be constant, and of `s` only the shape or the type is used. A last `+` repeats the
  /// letter before it.
  std::string inputs;
  std::function<void(Call&)> translate;
  std::vector<AttributeRule> attributes{};  ///< of all opsets; any other is refused
  std::size_t outputs = 1;

  /// Its letter. 0 if there is no such input.
  [[nodiscard]] char role_of(std::size_t input) const;
};

using Operators = std::vector<Operator>;

[[nodiscard]] Operators activation_operators();
[[nodiscard]] Operators arithmetic_operators();
[[nodiscard]] Operators attention_operators();
[[nodiscard]] Operators constant_operators();
[[nodiscard]] Operators formula_operators();
[[nodiscard]] Operators indexing_operators();
[[nodiscard]] Operators listing_operators();
[[nodiscard]] Operators logic_operators();
[[nodiscard]] Operators norm_operators();
[[nodiscard]] Operators product_operators();
[[nodiscard]] Operators reduction_operators();
[[nodiscard]] Operators sampling_operators();
[[nodiscard]] Operators shape_operators();
[[nodiscard]] Operators window_operators();

/// Null if there is none of that name.
[[nodiscard]] const Operator* find_operator(std::string_view name);

}  // namespace voxfuse::io::detail::onnx
