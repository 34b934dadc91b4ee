#include "onnx/call.hpp"

namespace voxfuse::io::detail::onnx {
namespace {

std::string input_name(std::size_t index) { return "input " + std::to_string(index + 1); }

}  // namespace

Call::Call(Builder& graph_builder, std::int64_t model_opset, const Node& node,
           std::vector<std::optional<Value>> inputs, RunBody run)
    : builder(graph_builder),
      opset(model_opset),
      node_(node),
      inputs_(std::move(inputs)),
      run_(std::move(run)) {}

bool Call::has_input(std::size_t index) const {
  return index < inputs_.size() && inputs_[index].has_value();
}

const Value& Call::input(std::size_t index) const {
  if (index < inputs_.size()) {
    if (const auto& given = inputs_[index]) return *given;
  }
  refuse(input_name(index) + " is missing");
}

Values Call::inputs() const {
  Values all{input(0)};
  for (std::size_t index = 1; index < inputs_.size(); ++index) all.push_back(input(index));
  return all;
}

const Constant& Call::constant(std::size_t index) const {
  const auto* known = std::get_if<Constant>(&input(index));
  if (known == nullptr) refuse(input_name(index) + " is not known on loading");
  return *known;
}

double Call::scalar(std::size_t index, double otherwise) const {
  if (!has_input(index)) return otherwise;
  if (constant(index).size() != 1) refuse(input_name(index) + " must be one number");
  return constant(index).real(0);
}

void Call::check_indices(std::int64_t extent) const {
  const auto names_one = [&](double index) {
    return index >= -static_cast<double>(extent) && index < static_cast<double>(extent);
  };
  const auto* const known = std::get_if<Constant>(&input(1));
  bool all = true;
  if (known == nullptr) {
    const std::optional<Range>& range = std::get<Variable>(input(1)).range;
    all = range && names_one(range->low) && names_one(range->high);
  }
  for (std::int64_t i = 0; known != nullptr && i < known->size(); ++i)
    all = all && names_one(known->real(i));
  if (!all)
    refuse("its indices are not sure to name one of " + std::to_string(extent) +
           " elements; clip them first");
}

bool Call::has(const std::string& attribute) const { return node_.attributes.contains(attribute); }

template <class T>
const T& Call::attribute_as(const std::string& attribute, const char* type) const {
  if (!has(attribute)) refuse("attribute " + attribute + " is missing");
  const auto* value = std::get_if<T>(&node_.attributes.at(attribute));
  if (value == nullptr) refuse("attribute " + attribute + " must be " + type);
  return *value;
}

const Constant& Call::numbers(const std::string& attribute) const {
  return attribute_as<Constant>(attribute, "numeric");
}

std::int64_t Call::integer(const std::string& attribute,
                           std::optional<std::int64_t> otherwise) const {
  if (otherwise && !has(attribute)) return *otherwise;
  const Constant& given = numbers(attribute);
  if (given.size() != 1 || is_real(given.kind())) {
    refuse("attribute " + attribute + " must be one integer");
  }
  return given.whole(0);
}

double Call::real(const std::string& attribute, double otherwise) const {
  if (!has(attribute)) return otherwise;
  if (numbers(attribute).size() != 1) refuse("attribute " + attribute + " must be one number");
  return numbers(attribute).real(0);
}

std::string Call::text(const std::string& attribute, const std::string& otherwise) const {
  return has(attribute) ? attribute_as<std::string>(attribute, "text") : otherwise;
}

std::size_t Call::axis(std::optional<std::int64_t> otherwise) const {
  return axis_from(integer("axis", otherwise), shape().size());
}

Integers Call::list(const std::string& attribute, std::size_t index) const {
  if (has_input(index)) return constant(index).wholes();
  return has(attribute) ? numbers(attribute).wholes() : Integers{};
}

const Constant& Call::moved(const std::string& attribute, std::size_t index) const {
  return has(attribute) && !has_input(index) ? numbers(attribute) : constant(index);
}

double Call::scalar(const std::string& attribute, std::size_t index, double otherwise) const {
  return scalar(index, real(attribute, otherwise));
}

Values Call::run(const std::string& attribute) const {
  return run_(*attribute_as<std::shared_ptr<const Body>>(attribute, "a graph"));
}

}  // namespace voxfuse::io::detail::onnx
