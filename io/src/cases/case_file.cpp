#include "cases/case_file.hpp"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "common/numbers.hpp"
#include "common/spelling.hpp"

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
    if (version > format_version || std::isnan(version)) {
      throw Error(file.name(), "has " + std::string(format_attribute) + " " +
                                   show(to_json(std::vector{version})) + "; this release reads " +
                                   std::to_string(format_version));
    }
  }
}

/// A file may hold things of its owner's, but to pass over "strides" or "/Bias" would give a wrong
/// result.
void refuse_near_misses(const InputFile& file, const std::string& kind, const Names& found,
                        const Names& known) {
  for (const std::string& name : found) {
    const std::string meant = misspelt_name(name, known);
    if (!meant.empty() && !contains(found, meant)) {
      throw Error(file.name(),
                  "has the " + kind + " " + in_quotes(name) + "; " + did_you_mean(meant));
    }
  }
}

/// "bias" may say whether there is one, as in a case list, but it cannot stand for the dataset.
void refuse_bias_attribute(const InputFile& file) {
  const Attributes attributes = file.attributes();
  if (!attributes.has("bias") || file.has("bias")) return;
  const AttributeValues values = attributes.read("bias");
  const auto* numbers = std::get_if<std::vector<double>>(&values);
  if (numbers != nullptr && std::ranges::any_of(*numbers, [](double x) { return x != 0; })) {
    throw Error(file.name(), "has the attribute \"bias\" but no dataset /bias");
  }
}

Names dataset_names(const InputFile& file) {
  Names names;
  for (const std::string& path : file.dataset_paths()) names.push_back(path.substr(1));
  return names;
}

Dataset open_required(const InputFile& file, const std::string& name) {
  if (!file.has(name)) refuse_near_misses(file, "dataset", dataset_names(file), {name});
  return file.dataset(name);
}

/// The axes that a norm's weight, bias or statistics must have.
std::size_t norm_operand_rank(const Fields& step) {
  return step.has("over") ? step.choices("over", axis_names()).size() : 1;
}

Dataset open_operand(const InputFile& file, const OperandUse& use) {
  const std::string path = with_leading_slash(use.name);
  if (path == "/expected") use.step.refuse_value(use.key, "another dataset than the result");
  // As a dataset, it would stay the file's input when the case is given another.
  if (path == "/input") use.step.refuse(use.key, "is \"/input\"; " + did_you_mean("input"));
  if (!file.has(path)) {
    use.step.refuse(use.key, "is " + in_quotes(use.name) + ", but " + file.name() +
                                 " has no such dataset; " + suggest(use.name, dataset_names(file)));
  }
  return file.dataset(path);
}

void restore_ranks(const CaseSpec& spec, Datasets& datasets) {
  std::map<std::string, std::size_t> ranks{{"weight", 5}, {"bias", 1}};
  for (const OperandUse& use : spec.operands) ranks.emplace(use.name, norm_operand_rank(use.step));
  for (const OperandUse& use : spec.operands) {
    if (use.key == "by") ranks.erase(use.name);  // a row and a column broadcast differently
  }
  for (auto& [name, dataset] : datasets) {
    if (ranks.contains(name)) dataset.restore_rank(ranks.at(name));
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
  Json object = Json::object();
  for (const std::string& key : case_spec_keys()) {
    if (contains(names, key)) {
      const Json value = to_json(attributes.read(key));
      object[key] = key == "head" || key == "tail" ? parse_steps(value, key) : value;
    } else if (file.has(key)) {
      throw Error(file.name(), "has a dataset /" + key + "; it must be a root attribute");
    } else if (key == "op") {
      throw Error(file.name(), "is not a case file: it has no root attribute \"op\"" +
                                   (names.empty() ? "" : ", only " + join(names)));
    }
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

Dataset open_case_input(const InputFile& file) { return open_required(file, "input"); }

Datasets open_parameters(const InputFile& file, const CaseSpec& spec) {
  Datasets datasets;
  datasets.emplace("weight", open_required(file, "weight"));
  refuse_bias_attribute(file);
  if (file.has("bias")) datasets.emplace("bias", file.dataset("bias"));
  for (const OperandUse& use : spec.operands) {
    if (use.name == "input" || datasets.contains(use.name)) continue;
    datasets.emplace(use.name, open_operand(file, use));
  }
  restore_ranks(spec, datasets);

  Names others = dataset_names(file);
  for (const OperandUse& use : spec.operands) std::erase(others, use.name);
  refuse_near_misses(file, "dataset", others,
                     file.has("bias") ? Names{"expected"} : Names{"bias", "expected"});
  return datasets;
}

Names unused_names(const InputFile& file, const Datasets& parameters) {
  Names known = case_spec_keys();
  known.insert(known.end(), {format_attribute, producer_attribute, "/input", "/expected"});
  for (const auto& parameter : parameters) known.push_back(with_leading_slash(parameter.first));
  Names names = file.attributes().names();
  for (std::string& path : file.dataset_paths()) names.push_back(std::move(path));
  std::erase_if(names, [&](const std::string& name) { return contains(known, name); });
  return names;
}

}  // namespace voxfuse::io::detail
