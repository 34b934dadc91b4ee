// A solver's fields as a network's tensors, with no copy.
#pragma once

#include <string_view>
#include <utility>
#include <vector>
#include <voxfuse/tensor.hpp>

namespace voxfuse {

/// `axes` has a letter of "ncdhw" for each index, so an (i, j, k, variable) array is "whdc" if i is
/// the network's last axis. The result has all five in that order, with 1 for those not named.
[[nodiscard]] Tensor with_axes(const Tensor& tensor, std::string_view axes);

/// Several Views as the channels of one input or output, for a network that `converts`. One of up
/// to three axes is one channel. Any other has the axes n and c first, as from `with_axes`.
class Channels {
 public:
  explicit Channels(std::vector<Tensor> parts);
  template <class Second, class... Others>
  Channels(const Tensor& first, const Second& second, const Others&... others)
      : Channels(std::vector<Tensor>{first, second, others...}) {}

  /// Each has the axes n and c.
  [[nodiscard]] const std::vector<Tensor>& parts() const noexcept { return parts_; }

  /// Of all channels in one contiguous tensor, with the first part's type and order of axes.
  friend const TensorSpec& like(const Channels& channels) noexcept { return channels.spec_; }

 private:
  std::vector<Tensor> parts_;
  TensorSpec spec_;
};

const TensorSpec& like(const Channels& channels) noexcept;

}  // namespace voxfuse
