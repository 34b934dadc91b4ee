// Copies the caller's weights and operands to the device, in the form that kernels read.
#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <vector>

#include "graph/step.hpp"
#include "plan/allocation.hpp"
#include "plan/folding.hpp"
#include "plan/misfits.hpp"
#include "plan/planner.hpp"
#include "plan/weight_pool.hpp"

namespace voxfuse::detail {

/// In row-major order, from the host or the device.
std::vector<double> values_of(const Device& device, const Tensor& tensor);

/// An engine that `transforms_weights` packs about so many times their size.
inline constexpr std::size_t transform_growth = 5;

/// What `Constants` will keep. It takes as long as packing the weights.
std::size_t constant_bytes_of(const Device& device, const Schedule& schedule, const Recipe& recipe);

class Constants {
 public:
  /// Keeps references to the device and the schedule, and nothing of the recipe's tensors.
  Constants(const Device& device, const Schedule& schedule, const Recipe& recipe,
            WeightPool* pool = nullptr);

  void set_weights(const Tensor& weight, const Tensor& bias);
  /// Both, from a recipe of the same structure. Nothing waits before `finish`, so many plans can
  /// start together. The recipe's tensors are read until the device has been waited for.
  void start(const Recipe& recipe, std::uint32_t* misfit);
  /// Looking for equal weights in the pool takes time, so it does that only if the old ones were
  /// shared, or if it `has_siblings` that may get them too.
  void finish(const Recipe& recipe, bool is_misfit, WeightPool& pool, bool has_siblings);
  void set_operands(const Tail& head, const Tail& tail);

  [[nodiscard]] std::size_t bytes() const;
  [[nodiscard]] const Folded& folded() const { return folded_; }
  [[nodiscard]] PackedAt packed() const { return {tables_.get(), weights_.get()}; }
  [[nodiscard]] std::byte* at(const Buffer& buffer) const {
    return operands_.get() + buffer.offset;
  }

 private:
  void start_weights(const Tensor& weight, const Tensor& bias, std::uint32_t* misfit);
  void finish_weights(const Tensor& weight, bool is_misfit);
  void start_operands(const Tail& head, const Tail& tail);
  void make_room(std::shared_ptr<std::byte>& memory, std::size_t& has, std::size_t needs) const;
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
  std::shared_ptr<std::byte> tables_;
  std::size_t table_bytes_ = 0;
  std::shared_ptr<std::byte> weights_;
  std::size_t weight_bytes_ = 0;
  bool borrows_weights_ = false;  ///< of an earlier plan of the pool
  bool were_shared_ = false;
  double least_bias_ = 0;
  decltype(Packed::write) write_;
  Misfits misfits_;
  std::shared_ptr<std::byte> operands_;
  ChannelValues channel_values_;
  Folded folded_;
};

}  // namespace voxfuse::detail
