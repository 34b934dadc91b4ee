// Copies the caller's weights and operands to the device, in the form that kernels read.
#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "graph/step.hpp"
#include "plan/allocation.hpp"
#include "plan/folding.hpp"
#include "plan/planner.hpp"

namespace voxfuse::detail {

/// In row-major order, from the host or the device.
std::vector<double> values_of(const Device& device, const Tensor& tensor);

/// An engine that `transforms_weights` packs about so many times their size.
inline constexpr std::size_t transform_growth = 5;

/// What `Constants` will keep. It takes as long as packing the weights.
std::size_t constant_bytes_of(const Device& device, const Schedule& schedule, const Recipe& recipe);

/// The device's copies of packed weights, by their bytes, for plans that never change them.
using WeightPool = std::map<std::string, std::shared_ptr<std::byte>>;

class Constants {
 public:
  /// Keeps references to the device and the schedule, and nothing of the recipe's tensors.
  Constants(const Device& device, const Schedule& schedule, const Recipe& recipe,
            WeightPool* pool = nullptr);

  void set_weights(const Tensor& weight, const Tensor& bias);
  /// Both, from a recipe of the same structure.
  void set(const Recipe& recipe, WeightPool& pool);
  void set_operands(const Tail& head, const Tail& tail);

  [[nodiscard]] std::size_t bytes() const;
  [[nodiscard]] const Folded& folded() const { return folded_; }
  [[nodiscard]] const std::byte* packed_weights() const { return packed_.get(); }
  [[nodiscard]] std::byte* at(const Buffer& buffer) const {
    return operands_.get() + buffer.offset;
  }

 private:
  void copy_weights(const Tensor& weight, const Tensor& bias);
  void share_weights(WeightPool& pool);
  void upload(const Buffer& buffer, std::vector<double> values);
  [[nodiscard]] bool copy_as_it_is(const Buffer& buffer, const Tensor& tensor) const;
  void fold();

  const Device& device_;
  const Schedule& schedule_;
  Shape weight_shape_;
  std::string bias_shape_;
  std::vector<std::string> head_signatures_;
  std::vector<std::string> tail_signatures_;
  std::shared_ptr<std::byte> packed_;
  std::size_t packed_bytes_ = 0;  ///< none if an earlier plan of the pool has them
  decltype(Packed::write_rest) write_rest_;
  std::shared_ptr<std::byte> operands_;
  ChannelValues channel_values_;
  Folded folded_;
};

}  // namespace voxfuse::detail
