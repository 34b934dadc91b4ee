// From protobuf's messages to a Model. Protobuf skips the fields that it does not know, so an old
// ONNX library reads a new file.
#include <array>
#include <limits>
#include <voxfuse/error.hpp>

#include "onnx/model/check.hpp"
#include "onnx/model/messages.hpp"
#include "onnx/model/model.hpp"

namespace voxfuse::io::detail::onnx {
namespace {

bool is_standard(const std::string& domain) { return domain.empty() || domain == "ai.onnx"; }

std::string qualified(const std::string& domain, const std::string& op) {
  return is_standard(domain) ? op : domain + '.' + op;
}

template <class Numbers>
Constant constant_of(Kind kind, const Numbers& numbers, const Shape& shape) {
  Constant constant(kind, shape);
  std::int64_t position = 0;
  for (const auto number : numbers) {
    if constexpr (std::is_integral_v<decltype(number)>) {
      constant.set_whole(position++, number);
    } else {
      constant.set_real(position++, number);
    }
  }
  return constant;
}

class BodyReader {
 public:
  explicit BodyReader(const Path& file) : external_(file) {}

  Body read(const proto::GraphProto& graph) {
    Body body;
    for (const auto& tensor : graph.initializer()) {
      if (!body.initializers.emplace(tensor.name(), read(tensor, tensor.name())).second) {
        refuse("two weights are named " + in_quotes(tensor.name()));
      }
    }
    for (const auto& sparse : graph.sparse_initializer()) {
      body.initializers.emplace(sparse.values().name(), Unreadable{"a sparse tensor"});
    }
    for (const auto& node : graph.node()) body.nodes.push_back(read(node));
    for (const auto& output : graph.output()) body.outputs.push_back(output.name());
    prune(body);
    return body;
  }

  [[nodiscard]] Paths external_files() const { return external_.files(); }
  [[nodiscard]] std::int64_t elements() const { return elements_; }

 private:
  std::variant<Unreadable, Constant> read(const proto::TensorProto& tensor,
                                          const std::string& name) {
    try {
      auto result = read_tensor(tensor, external_);
      if (const auto* constant = std::get_if<Constant>(&result)) elements_ += constant->size();
      return result;
    } catch (const std::runtime_error& error) {
      refuse("tensor " + in_quotes(name) + ": " + error.what());
    }
  }

  Attribute read(const proto::AttributeProto& attribute, const std::string& node) {
    using Given = proto::AttributeProto;
    switch (attribute.type()) {
      case Given::INT:
        return constant_of(Kind::int64, std::array{attribute.i()}, {});
      case Given::FLOAT:
        return constant_of(Kind::float32, std::array{attribute.f()}, {});
      case Given::INTS:
        return constant_of(Kind::int64, attribute.ints(), {attribute.ints_size()});
      case Given::FLOATS:
        return constant_of(Kind::float32, attribute.floats(), {attribute.floats_size()});
      case Given::STRING:
        return attribute.s();
      case Given::TENSOR:
        return std::visit([](const auto& tensor) { return Attribute(tensor); },
                          read(attribute.t(), node));
      case Given::GRAPH:  // protobuf limits the depth
        return std::make_shared<const Body>(read(attribute.g()));
      default:
        return Unreadable{"of attribute type " + std::to_string(attribute.type())};
    }
  }

  Node read(const proto::NodeProto& given) {
    Node node{
        .name = given.name().empty() && given.output_size() > 0 ? given.output(0) : given.name(),
        .op = qualified(given.domain(), given.op_type()),
        .inputs = {given.input().begin(), given.input().end()},
        .outputs = {given.output().begin(), given.output().end()},
        .attributes = {}};
    for (const auto& attribute : given.attribute()) {
      if (!node.attributes.emplace(attribute.name(), read(attribute, node.name)).second) {
        refuse("node " + in_quotes(node.name) + " has two attributes named " +
               in_quotes(attribute.name()));
      }
    }
    return node;
  }

  ExternalData external_;
  std::int64_t elements_ = 0;
};

Port read_port(const proto::ValueInfoProto& info) {
  const auto& type = info.type().tensor_type();
  Port port{.name = info.name(), .kind = kind_of(type.elem_type()), .extents = {}};
  if (!type.has_shape()) return port;
  std::vector<Extent> extents;
  for (const auto& dim : type.shape().dim()) {
    const bool fixed = dim.has_dim_value() && dim.dim_value() >= 0;  // some tools write -1 for any
    extents.push_back({fixed ? std::optional(dim.dim_value()) : std::nullopt,
                       dim.dim_param() == "?" ? "" : dim.dim_param()});
  }
  port.extents = std::move(extents);
  return port;
}

void check_size(std::uintmax_t size) {
  if (size == 0) refuse("is empty");
  if (size > std::numeric_limits<int>::max()) {
    refuse("is larger than the 2 GB of an ONNX file; export its weights as external data");
  }
}

proto::ModelProto parse(std::string_view bytes) {
  check_size(bytes.size());
  if (bytes.starts_with("PK")) {
    refuse(
        "is a zip archive, such as torch.save writes; export the network with torch.onnx.export");
  }
  if (bytes.starts_with("version https://git-lfs")) refuse("is a Git LFS pointer; fetch the file");
  proto::ModelProto model;
  if (!model.ParseFromArray(bytes.data(), static_cast<int>(bytes.size())) || !model.has_graph()) {
    refuse("is not an ONNX model, or is truncated or damaged");
  }
  return model;
}

std::int64_t opset_of(const proto::ModelProto& model) {
  for (const auto& opset : model.opset_import()) {
    if (is_standard(opset.domain())) return opset.version();
  }
  refuse("names no ONNX opset; it may be truncated");
}

proto::ModelProto parse_file(const Path& file) {
  if (!std::filesystem::is_regular_file(file)) refuse("is not a regular file");
  const std::uintmax_t size = std::filesystem::file_size(file);
  check_size(size);
  return parse(read_range(file, 0, size));
}

/// `file` is empty for a model from memory.
Model model_of(proto::ModelProto given, const Path& file) {
  inline_functions(given);
  Model model;
  model.file = file.empty() ? "model" : file.string();
  model.producer = given.producer_name() + ' ' + given.producer_version();
  model.opset = opset_of(given);
  BodyReader reader(file);
  model.body = reader.read(given.graph());
  model.stored_elements = reader.elements();
  model.sources = reader.external_files();
  model.sources.push_back(file);
  for (const auto& input : given.graph().input()) {
    if (!model.body.initializers.contains(input.name())) model.inputs.push_back(read_port(input));
  }
  for (const auto& output : given.graph().output()) {
    const std::optional<Kind> kind = read_port(output).kind;
    if (kind && !is_real(*kind)) model.integer_outputs[output.name()] = *kind;
  }
  for (const auto& function : given.functions()) {
    model.functions.push_back(qualified(function.domain(), function.name()));
  }
  check(model);
  return model;
}

}  // namespace

Model read_model(const Path& file) {
  check_readable(file);
  try {
    return model_of(parse_file(file), file);
  } catch (const std::runtime_error& error) {
    throw Error(file.string(), error.what());
  }
}

Model parse_model(std::span<const std::byte> bytes) {
  try {
    return model_of(parse({reinterpret_cast<const char*>(bytes.data()), bytes.size()}), {});
  } catch (const std::runtime_error& error) {
    throw Error("model", error.what());
  }
}

}  // namespace voxfuse::io::detail::onnx
