#include "cases/case_file.hpp"

#include <cmath>
#include <nlohmann/json.hpp>

#include "numbers.hpp"

namespace voxfuse::io::detail {
namespace {

Json to_json(const AttributeValues& values) {
  Json list = Json::array();
  if (const auto* numbers = std::get_if<std::vector<double>>(&values)) {
    for (const double number : *numbers) {
      if (!std::isfinite(number)) {
        list.push_back(std::to_string(number));  // JSON has no such number to show in a message
      } else if (is_whole(number)) {
        list.push_back(static_cast<std::int64_t>(number));
      } else {
        list.push_back(number);
      }
    }
  } else {
    list = std::get<std::vector<std::string>>(values);
  }
  return list.size() == 1 ? list.front() : list;
}

/// Steps are JSON text. Blank text means no steps.
Json parse_steps(const Json& value, const std::string& key) {
  if (!value.is_string()) return value;
  const auto& text = value.get_ref<const std::string&>();
  return text.find_first_not_of(" \t\r\n") == std::string::npos ? Json() : parse_json(text, key);
}

void check_format_version(const InputFile& file) {
  for (const double version : file.attributes().numbers(format_attribute)) {
    if (version > format_version) {
      throw Error(file.name(), "has " + std::string(format_attribute) + " " +
                                   show(to_json(std::vector{version})) + "; this release reads " +
                                   std::to_string(format_version));
    }
  }
}

/// A file may hold things of its owner's, but to pass over "strides" or "/Bias" would give a wrong
/// result without a word.
void refuse_near_misses(const InputFile& file, const std::string& kind, const Names& found,
                        const Names& known) {
  for (const std::string& name : found) {
    const std::string meant = nearest(name, known);
    if (!meant.empty() && !contains(found, meant)) {
      throw Error(file.name(), "has the " + kind + " " + in_quotes(name) + "; did you mean " +
                                   in_quotes(meant) + "?");
    }
  }
}

std::string steps_text(const std::vector<Fields>& steps) {
  std::string text;
  for (const Fields& step : steps) text += (text.empty() ? "" : ", ") + step.dump();
  return '[' + text + ']';
}

}  // namespace

CaseSpec read_case_spec(const InputFile& file) {
  check_format_version(file);
  const Attributes attributes = file.attributes();
  const Names names = attributes.names();
  refuse_near_misses(file, "attribute", names, case_spec_keys());
  if (!contains(names, "op")) {
    throw Error(file.name(), "is not a case file: it has no root attribute \"op\"");
  }
  Json object = Json::object();
  for (const std::string& key : case_spec_keys()) {
    if (!contains(names, key)) {
      if (!file.has(key)) continue;
      throw Error(file.name(), "has a dataset /" + key + "; it must be a root attribute");
    }
    const Json value = to_json(attributes.read(key));
    object[key] = key == "head" || key == "tail" ? parse_steps(value, key) : value;
  }
  return parse_case_spec(Fields(std::move(object)));
}

void write_case_spec(OutputFile& file, const CaseSpec& spec) {
  file.set_text("op", spec.transposed ? "conv_transpose3d" : "conv3d");
  file.set_triple("stride", spec.stride);
  file.set_triple("padding", spec.padding);
  if (spec.padding_end) file.set_triple("padding_end", *spec.padding_end);
  file.set_triple("output_padding", spec.output_padding);
  file.set_triple("dilation", spec.dilation);
  file.set_integer("groups", spec.groups);
  if (spec.padding_mode != "zeros") file.set_text("padding_mode", spec.padding_mode);
  if (!spec.head.empty()) file.set_text("head", steps_text(spec.head));
  file.set_text("tail", steps_text(spec.tail));
}

std::map<std::string, Dataset> open_parameters(const InputFile& file, const CaseSpec& spec) {
  std::map<std::string, Dataset> datasets;
  datasets.emplace("weight", file.dataset("weight"));
  if (file.has("bias")) datasets.emplace("bias", file.dataset("bias"));

  Names others;
  for (const std::string& path : file.dataset_paths()) others.push_back(path.substr(1));
  for (const OperandUse& use : spec.operands) {
    if (use.name == "input" || datasets.contains(use.name)) continue;
    if (use.name == "expected") use.step.refuse_value(use.key, "another dataset than the result");
    if (!file.has(use.name)) {
      use.step.refuse(use.key, "is " + in_quotes(use.name) + ", but " + file.name() +
                                   " has no such dataset; " + suggest(use.name, others));
    }
    datasets.emplace(use.name, file.dataset(use.name));
  }
  for (const OperandUse& use : spec.operands) std::erase(others, use.name);
  refuse_near_misses(file, "dataset", others,
                     file.has("bias") ? Names{"expected"} : Names{"bias", "expected"});
  return datasets;
}

}  // namespace voxfuse::io::detail
