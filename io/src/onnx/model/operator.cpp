#include "onnx/model/operator.hpp"

#include <algorithm>
#include <map>

namespace voxfuse::io::detail::onnx {

AttributeRule one_of(const char* attribute, std::initializer_list<const char*> choices) {
  AttributeRule rule(attribute);
  rule.choices.assign(choices.begin(), choices.end());
  return rule;
}

char Operator::role_of(std::size_t input) const {
  if (inputs.ends_with('+')) return inputs[std::min(input, inputs.size() - 2)];
  return input < inputs.size() ? inputs[input] : '\0';
}

const Operator* find_operator(std::string_view name) {
  static const auto table = [] {
    std::map<std::string, Operator, std::less<>> all;
    for (const auto family :
         {activation_operators, arithmetic_operators, attention_operators, constant_operators,
          formula_operators, indexing_operators, listing_operators, logic_operators, norm_operators,
          product_operators, reduction_operators, sampling_operators, shape_operators,
          window_operators}) {
      for (const Operator& entry : family()) all.emplace(entry.name, entry);
    }
    return all;
  }();
  const auto found = table.find(name);
  return found == table.end() ? nullptr : &found->second;
}

}  // namespace voxfuse::io::detail::onnx
