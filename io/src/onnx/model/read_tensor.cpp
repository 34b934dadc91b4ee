#include "onnx/model/messages.hpp"

#include <bit>
#include <string_view>
#include <voxfuse/float16.hpp>

namespace voxfuse::io::detail::onnx {
namespace {

using Tensor = proto::TensorProto;

std::size_t width_of(int type) {
  switch (type) {
    case Tensor::BOOL:
    case Tensor::INT8:
    case Tensor::UINT8:
      return 1;
    case Tensor::INT16:
    case Tensor::UINT16:
    case Tensor::FLOAT16:
    case Tensor::BFLOAT16:
      return 2;
    case Tensor::INT32:
    case Tensor::UINT32:
    case Tensor::FLOAT:
      return 4;
    default:
      return 8;
  }
}

Constant zeros_for(int type, Kind kind, const Shape& shape) {
  Constant constant(kind, shape);
  if (type == Tensor::FLOAT16) constant.set_digits(11);
  if (type == Tensor::BFLOAT16) constant.set_digits(8);
  return constant;
}

/// `bits` has the element in its lowest bytes.
void set_bits(Constant& constant, std::int64_t position, int type, std::uint64_t bits) {
  switch (type) {
    case Tensor::FLOAT:
      return constant.set_real(position, std::bit_cast<float>(static_cast<std::uint32_t>(bits)));
    case Tensor::BFLOAT16:
      return set_bits(constant, position, Tensor::FLOAT, bits << 16);
    case Tensor::FLOAT16:
      return constant.set_real(
          position, static_cast<float>(std::bit_cast<Float16>(static_cast<std::uint16_t>(bits))));
    case Tensor::DOUBLE:
      return constant.set_real(position, std::bit_cast<double>(bits));
    default:
      return constant.set_whole(position, static_cast<std::int64_t>(bits));
  }
}

Constant from_bytes(std::string_view bytes, int type, Kind kind, const Shape& shape) {
  const std::size_t width = width_of(type);
  const std::size_t needed = static_cast<std::size_t>(shape.elements()) * width;
  if (bytes.size() != needed) {
    refuse("it has " + std::to_string(bytes.size()) + " bytes; its shape " + to_string(shape) +
           " needs " + std::to_string(needed));
  }
  Constant constant = zeros_for(type, kind, shape);
  for (std::int64_t i = 0; i < constant.size(); ++i) {
    std::uint64_t bits = 0;
    for (std::size_t byte = width; byte-- > 0;) {  // little-endian on any machine
      bits = bits << 8 | static_cast<unsigned char>(bytes[i * width + byte]);
    }
    set_bits(constant, i, type, bits);
  }
  return constant;
}

template <class Field>
Constant from_field(const Field& values, int type, Kind kind, const Shape& shape) {
  if (values.size() != shape.elements()) {
    refuse("it has " + std::to_string(values.size()) + " values; its shape " + to_string(shape) +
           " needs " + std::to_string(shape.elements()));
  }
  Constant constant = zeros_for(type, kind, shape);
  for (int i = 0; i < values.size(); ++i) {
    if constexpr (std::is_floating_point_v<typename Field::value_type>) {
      constant.set_real(i, values[i]);
    } else {
      set_bits(constant, i, type, static_cast<std::uint64_t>(values[i]));
    }
  }
  return constant;
}

}  // namespace

std::variant<Unreadable, Constant> read_tensor(const Tensor& tensor, ExternalData& external) {
  const int type = tensor.data_type();
  const std::optional<Kind> kind = kind_of(type);
  if (!kind) return Unreadable{"a tensor of element type " + std::to_string(type)};
  if (tensor.has_segment()) return Unreadable{"a segment of a tensor"};
  const Shape shape = shape_from({tensor.dims().begin(), tensor.dims().end()});

  if (tensor.data_location() == Tensor::EXTERNAL) {
    std::map<std::string, std::string> entries;
    for (const auto& entry : tensor.external_data()) entries[entry.key()] = entry.value();
    const std::uint64_t bytes = static_cast<std::uint64_t>(shape.elements()) * width_of(type);
    return from_bytes(external.read(entries, bytes), type, *kind, shape);
  }
  if (tensor.has_raw_data()) return from_bytes(tensor.raw_data(), type, *kind, shape);
  switch (type) {
    case Tensor::FLOAT:
      return from_field(tensor.float_data(), type, *kind, shape);
    case Tensor::DOUBLE:
      return from_field(tensor.double_data(), type, *kind, shape);
    case Tensor::INT64:
      return from_field(tensor.int64_data(), type, *kind, shape);
    case Tensor::UINT32:
    case Tensor::UINT64:
      return from_field(tensor.uint64_data(), type, *kind, shape);
    default:
      return from_field(tensor.int32_data(), type, *kind, shape);
  }
}

}  // namespace voxfuse::io::detail::onnx
