// An ONNX file as plain data. Only the files that read it know protobuf.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "common/paths.hpp"
#include "common/text.hpp"
#include "onnx/model/constant.hpp"

namespace voxfuse::io::detail::onnx {

inline constexpr std::int64_t oldest_opset = 7;

struct Body;

/// A tensor or an attribute of a type that nothing here takes. It is refused where it is used.
struct Unreadable {
  std::string type;
};

/// Numbers, lists of numbers and tensors are all constants.
using Attribute = std::variant<Unreadable, Constant, std::string, std::shared_ptr<const Body>>;

struct Node {
  std::string name;  ///< that of its first output, if it has none
  std::string op;    ///< with its domain before it, unless that is ONNX's own
  Names inputs;      ///< an empty name stands for an optional one that is left out
  Names outputs;
  std::map<std::string, Attribute> attributes;
};

/// The model's graph, or a branch of an If.
struct Body {
  std::map<std::string, std::variant<Unreadable, Constant>> initializers;
  std::vector<Node> nodes;
  Names outputs;
};

struct Extent {
  std::optional<std::int64_t> fixed;
  std::string symbol;  ///< equal symbols stand for equal extents; empty for any
};

struct Port {
  std::string name;
  std::optional<Kind> kind;                    ///< nothing unless it is a tensor of numbers
  std::optional<std::vector<Extent>> extents;  ///< nothing if even the rank is open
  std::optional<Range> range{};  ///< of an integer input's values, if the caller knows it
};

/// What its graph does around a model.
struct Wrapping {
  bool channels_last = false;  ///< in the file, so that its ports are transposed
  Shape padded{};              ///< the voxels that inputs are padded to, and outputs cropped from
  bool labels = false;         ///< of scores
};

struct Model {
  std::string file;
  std::string producer;
  std::int64_t opset = 0;
  std::vector<Port> inputs;                     ///< without those that have an initializer
  std::map<std::string, Kind> integer_outputs;  ///< as declared, with the booleans
  Wrapping wrapping;
  Body body;
  Names functions;  ///< the operators that the file defines itself
  Paths sources;    ///< the file and those of its external weights
  std::int64_t stored_elements = 0;
};

/// Throws if the file is damaged, and with all that is not supported in it.
[[nodiscard]] Model read_model(const Path& file);
[[nodiscard]] Model parse_model(std::span<const std::byte> bytes);

}  // namespace voxfuse::io::detail::onnx
