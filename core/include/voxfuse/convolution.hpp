// The two operators. Names, order, defaults and weight layouts are PyTorch's.
#pragma once

#include <cstdint>
#include <optional>
#include <variant>
#include <voxfuse/shape.hpp>
#include <voxfuse/tensor.hpp>

namespace voxfuse {

enum class PaddingMode { zeros, reflect, replicate, circular };

struct Conv3d {
  Tensor weight{};  ///< (out channels, in channels / groups, kd, kh, kw)
  Tensor bias{};    ///< (out channels), or none
  Triple stride = 1;
  Triple padding = 0;
  std::optional<Triple> padding_end{};  ///< after the data; `padding` if not given
  Triple dilation = 1;
  std::int64_t groups = 1;
  PaddingMode padding_mode = PaddingMode::zeros;
};

struct ConvTranspose3d {
  Tensor weight{};  ///< (in channels, out channels / groups, kd, kh, kw)
  Tensor bias{};    ///< (out channels), or none
  Triple stride = 1;
  Triple padding = 0;
  std::optional<Triple> padding_end{};  ///< cropped from the end; `padding` if not given
  Triple output_padding = 0;
  std::int64_t groups = 1;
  Triple dilation = 1;
};

using Convolution = std::variant<Conv3d, ConvTranspose3d>;

/// The shape of the convolution's result, before any tail. Checks every argument.
[[nodiscard]] Shape output_shape(const Convolution& convolution, const Shape& input);

}  // namespace voxfuse
