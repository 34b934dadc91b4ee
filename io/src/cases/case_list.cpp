#include "cases/case_list.hpp"

#include <nlohmann/json.hpp>
#include <set>
#include <voxfuse/error.hpp>

#include "common/spelling.hpp"

namespace voxfuse::io::detail {
namespace {

Names listed_case_keys() {
  Names keys{"name", "input", "out_channels", "kernel", "bias", "operands"};
  for (const std::string& key : case_spec_keys()) keys.push_back(key);
  for (const char* remark : {"origin", "note", "degenerate"}) keys.emplace_back(remark);
  return keys;
}

void add_layer_shapes(const Fields& fields, ListedCase& listed) {
  const Shape input = fields.shape("input");
  if (input.size() != 4 && input.size() != 5) {
    fields.refuse_value("input", "[n, c, d, h, w] or [c, d, h, w]");
  }
  const std::int64_t in = input[input.size() - 4];
  const std::int64_t out = fields.integer("out_channels");
  const std::int64_t groups = listed.spec.groups;
  const Triple kernel = fields.triple("kernel");
  if (out < 1) fields.refuse_value("out_channels", "at least 1");
  if (kernel.d < 1 || kernel.h < 1 || kernel.w < 1) fields.refuse_value("kernel", "at least 1");
  if (groups < 1 || in % groups != 0 || out % groups != 0) {
    fields.refuse_value("groups", "at least 1 and divide the " + std::to_string(in) +
                                      " input and " + std::to_string(out) + " output channels");
  }
  listed.shapes["input"] = input;
  listed.shapes["weight"] = listed.spec.transposed
                                ? Shape{in, out / groups, kernel.d, kernel.h, kernel.w}
                                : Shape{out, in / groups, kernel.d, kernel.h, kernel.w};
  if (!fields.has("bias") || fields.flag("bias")) listed.shapes["bias"] = Shape{out};
}

void add_operand_shapes(const Fields& fields, ListedCase& listed) {
  const Fields operands =
      fields.has("operands") ? fields.object("operands") : Fields(Json::object());
  const Names declared = operands.keys();
  for (const char* reserved : {"input", "weight", "bias", "expected", "conv"}) {
    if (contains(declared, reserved)) operands.refuse(in_quotes(reserved), "is a reserved name");
  }
  for (const OperandUse& use : listed.spec.operands) {
    if (listed.shapes.contains(use.name)) continue;
    if (!contains(declared, use.name)) {
      use.step.refuse(use.key, "is " + in_quotes(use.name) + ", which is not in \"operands\"; " +
                                   suggest(use.name, declared));
    }
    listed.shapes[use.name] = operands.shape(use.name);
  }
}

ListedCase parse_case(const Fields& fields) {
  fields.allow_only(listed_case_keys());
  ListedCase listed{.name = fields.text("name"), .spec = parse_case_spec(fields), .shapes = {}};
  add_layer_shapes(fields, listed);
  add_operand_shapes(fields, listed);
  return listed;
}

std::vector<ListedCase> parse_cases(const Json& value, const std::string& source) {
  const Json list = value.is_object() ? Json::array({value}) : value;
  if (!list.is_array() || list.empty()) {
    throw Error(source, "is " + show(value) + "; it must be a list of one case or more");
  }
  std::vector<ListedCase> cases;
  std::set<std::string> names;
  for (const Json& item : list) {
    std::string place = source + ", case " + std::to_string(cases.size() + 1);
    if (!item.is_object()) throw Error(place, "is " + show(item) + "; it must be an object");
    const Fields fields(item);
    if (fields.has_text("name")) place += " " + show(item["name"]);
    try {
      cases.push_back(parse_case(fields));
    } catch (const Error& error) {
      throw Error(place, error.what());
    }
    if (!names.insert(cases.back().name).second) throw Error(place, "has an earlier case's name");
  }
  return cases;
}

}  // namespace

std::vector<ListedCase> read_case_list(const Path& file) {
  return parse_cases(read_json(file), file.string());
}

std::vector<ListedCase> parse_case_list(const std::string& text, const std::string& source) {
  return parse_cases(parse_json(text, source), source);
}

}  // namespace voxfuse::io::detail
