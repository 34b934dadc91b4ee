#include "onnx/model/check.hpp"

#include <algorithm>
#include <set>

#include "onnx/model/operator.hpp"
#include "onnx/model/problems.hpp"

namespace voxfuse::io::detail::onnx {
namespace {

Names texts_of(const Attribute& attribute) {
  if (const auto* text = std::get_if<std::string>(&attribute)) return {*text};
  const auto* numbers = std::get_if<Constant>(&attribute);
  if (numbers == nullptr || is_real(numbers->kind())) return {"of another type"};
  Names texts;
  for (const std::int64_t number : numbers->wholes()) texts.push_back(std::to_string(number));
  return texts;
}

class Checker {
 public:
  explicit Checker(const Model& model) : model_(model) {}

  void check_model() {
    if (model_.opset < oldest_opset) {
      problems_.add("opset " + std::to_string(model_.opset) + " is too old: export with " +
                    std::to_string(oldest_opset) + " or later");
    }
    Names defined;
    for (const Port& input : model_.inputs) {
      if (!input.kind) problems_.add("input " + in_quotes(input.name) + " is no tensor of numbers");
      define(input.name, /*varies=*/true, defined);
    }
    const Names& outputs = model_.body.outputs;
    if (model_.inputs.empty()) problems_.add("the model has no input");
    if (outputs.empty()) problems_.add("the model has no output");
    if (std::set(outputs.begin(), outputs.end()).size() != outputs.size()) {
      problems_.add("two outputs have the same name");
    }
    check_body(model_.body);
    problems_.refuse_any();
  }

 private:
  void define(const std::string& name, bool varies, Names& defined) {
    if (varies_.emplace(name, varies).second) {
      defined.push_back(name);
    } else {
      problems_.add(in_quotes(name) + " is defined twice");
    }
  }

  /// Whether the value is sure to vary with the network's inputs.
  bool use(const std::string& name) {
    if (const auto unreadable = unreadable_.find(name); unreadable != unreadable_.end()) {
      problems_.add(in_quotes(name) + " is " + unreadable->second + ", which is not supported");
    }
    const auto found = varies_.find(name);
    if (found != varies_.end()) return found->second;
    problems_.add(in_quotes(name) + " is used, but nothing before defines it");
    return false;
  }

  void check_body(const Body& body) {
    Names defined;
    for (const auto& [name, tensor] : body.initializers) {
      define(name, /*varies=*/false, defined);
      if (const auto* odd = std::get_if<Unreadable>(&tensor)) unreadable_[name] = odd->type;
    }
    for (const Node& node : body.nodes) {
      const bool varies = check_node(node);
      for (const std::string& output : node.outputs) {
        if (!output.empty()) define(output, varies, defined);
      }
    }
    for (const std::string& output : body.outputs) use(output);
    for (const std::string& name : defined) varies_.erase(name);
  }

  bool check_node(const Node& node) {
    const Operator* entry = find_operator(node.op);
    if (entry == nullptr) {
      problems_.add(
          node,
          contains(model_.functions, node.op)
              ? "a function with overloads or defaults must first be inlined, as by onnx.inliner"
              : "the operator is not supported");
      return false;
    }
    for (const auto& [name, attribute] : node.attributes) {
      check_attribute(node, *entry, name, attribute);
    }
    for (std::size_t i = entry->outputs; i < node.outputs.size(); ++i) {
      if (node.outputs[i].empty()) continue;
      problems_.add(node, "output " + std::to_string(i + 1) + " is not supported");
    }
    bool varies = false;
    for (std::size_t i = 0; i < node.inputs.size(); ++i) {
      if (node.inputs[i].empty()) continue;
      const bool input_varies = use(node.inputs[i]);
      const char role = entry->role_of(i);
      const std::string input = "input " + std::to_string(i + 1);
      if (role == '\0') problems_.add(node, input + " is one too many");
      if (role == 'c' && input_varies) {
        problems_.add(node, input + " is supported only as a constant or a function of shapes");
      }
      varies = varies || ((role == 'v' || role == 'i') && input_varies);
    }
    return varies;
  }

  void check_attribute(const Node& node, const Operator& entry, const std::string& name,
                       const Attribute& attribute) {
    const auto rule = std::find_if(entry.attributes.begin(), entry.attributes.end(),
                                   [&](const AttributeRule& known) { return known.name == name; });
    const std::string what = "attribute " + shortened(name);
    if (rule == entry.attributes.end()) return problems_.add(node, what + " is not supported");
    if (const auto* odd = std::get_if<Unreadable>(&attribute)) {
      return problems_.add(node, what + " is " + odd->type + ", which is not supported");
    }
    if (const auto* branch = std::get_if<std::shared_ptr<const Body>>(&attribute)) {
      check_body(**branch);
    }
    if (rule->choices.empty()) return;
    const Names given = texts_of(attribute);
    if (std::all_of(given.begin(), given.end(),
                    [&](const std::string& text) { return contains(rule->choices, text); })) {
      return;
    }
    problems_.add(node, what + " is " + join(given) + " (supported: " + join(rule->choices) + ')');
  }

  const Model& model_;
  Problems problems_;
  std::map<std::string, bool> varies_;  ///< of the names in scope
  std::map<std::string, std::string> unreadable_;
};

}  // namespace

void check(const Model& model) { Checker(model).check_model(); }

}  // namespace voxfuse::io::detail::onnx
