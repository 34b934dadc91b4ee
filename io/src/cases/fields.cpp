#include "cases/fields.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <voxfuse/error.hpp>

#include "common/numbers.hpp"
#include "common/spelling.hpp"

namespace voxfuse::io::detail {
namespace {

/// 2.0 counts, as MATLAB writes every number so.
bool holds_whole(const Json& value) { return value.is_number() && is_whole(value.get<double>()); }

Json as_list(const Json& value) { return value.is_array() ? value : Json::array({value}); }

}  // namespace

Fields::Fields(Json object) : Fields(std::move(object), {}, {}) {}

Fields::Fields(Json object, std::string argument, std::string place)
    : object_(std::make_shared<const Json>(std::move(object))),
      argument_(std::move(argument)),
      place_(std::move(place)) {}

const Json& Fields::at(const std::string& key) const {
  static const Json missing;
  const auto found = object_->find(key);
  return found == object_->end() ? missing : *found;
}

void Fields::refuse(const std::string& key, const std::string& problem) const {
  if (argument_.empty()) throw Error(key, problem);
  throw Error(argument_, place_ + key + " " + problem);
}

void Fields::refuse_value(const std::string& key, const std::string& wanted) const {
  refuse(key, "is " + (at(key).is_null() ? "missing" : show(at(key))) + "; it must be " + wanted);
}

Names Fields::keys() const {
  Names keys;
  for (const auto& item : object_->items()) keys.push_back(item.key());
  return keys;
}

bool Fields::has(const std::string& key) const {
  return !at(key).is_null() && at(key) != Json::array();
}

bool Fields::has_text(const std::string& key) const { return at(key).is_string(); }

void Fields::allow_only(const Names& keys) const {
  for (const std::string& key : this->keys()) {
    // In a MATLAB array of structs, each has the keys of all.
    if (has(key) && !contains(keys, key)) {
      refuse(show(key), "is not a known key; " + suggest(key, keys));
    }
  }
}

std::string Fields::text(const std::string& key) const {
  std::string name = has_text(key) ? at(key).get<std::string>() : "";
  if (name.empty()) refuse_value(key, "a name in quotes");
  // HDF5 would take a zero byte for the end of the name.
  if (name.find('\0') != std::string::npos) refuse_value(key, "a name without a zero byte");
  return name;
}

std::string Fields::choice(const std::string& key, const Names& choices) const {
  if (!has_text(key)) refuse_value(key, "one of " + join(choices));
  std::string word = at(key).get<std::string>();
  if (!contains(choices, word)) refuse(key, "is " + show(word) + "; " + suggest(word, choices));
  return word;
}

Names Fields::choices(const std::string& key, const Names& choices) const {
  Names words;
  for (const Json& item : as_list(at(key))) {
    if (!item.is_string() || !contains(choices, item.get<std::string>())) {
      refuse_value(key, "a list of names from " + join(choices));
    }
    words.push_back(item.get<std::string>());
  }
  return words;
}

bool Fields::flag(const std::string& key) const {
  const Json& value = at(key);
  if (value.is_boolean()) return value.get<bool>();
  if (value != 0 && value != 1) refuse_value(key, "true or false");
  return value == 1;
}

double Fields::number(const std::string& key) const {
  if (!at(key).is_number()) refuse_value(key, "a number");
  return at(key).get<double>();
}

std::int64_t Fields::integer(const std::string& key) const {
  if (!holds_whole(at(key))) refuse_value(key, "a whole number");
  return at(key).get<std::int64_t>();
}

Triple Fields::triple(const std::string& key) const {
  const Json list = as_list(at(key));
  if ((list.size() != 1 && list.size() != 3) ||
      !std::all_of(list.begin(), list.end(), holds_whole)) {
    refuse_value(key, "one whole number, or three for d, h and w");
  }
  const auto values = list.get<std::vector<std::int64_t>>();
  return values.size() == 1 ? Triple(values[0]) : Triple(values[0], values[1], values[2]);
}

Shape Fields::shape(const std::string& key) const {
  Shape shape;
  for (const Json& extent : as_list(at(key))) {
    if (!holds_whole(extent) || extent < 0 || shape.size() == Shape::max_rank) {
      refuse_value(key, "a list of at most 8 whole numbers, none negative");
    }
    shape.push_back(extent.get<std::int64_t>());
  }
  return shape;
}

Fields Fields::object(const std::string& key) const {
  if (!at(key).is_object()) refuse_value(key, "an object in braces");
  return {at(key), key, ""};
}

std::vector<Fields> Fields::steps(const std::string& key, std::size_t most) const {
  if (!has(key)) return {};
  if (!at(key).is_array() && !at(key).is_object()) refuse_value(key, "a list of steps");
  const Json list = as_list(at(key));  // MATLAB writes a list of one without its brackets
  if (list.size() > most) {
    refuse(key,
           "has " + std::to_string(list.size()) + " steps; the limit is " + std::to_string(most));
  }
  std::vector<Fields> steps;
  for (const Json& step : list) {
    const std::string place = "step " + std::to_string(steps.size() + 1);
    if (!step.is_object()) {
      refuse(key, place + " is " + show(step) + R"(; it must be an object like {"op": "relu"})");
    }
    steps.emplace_back(step, key, place + ": ");
  }
  return steps;
}

std::string Fields::dump() const { return object_->dump(); }

}  // namespace voxfuse::io::detail
