#include <voxfuse/channels.hpp>
#include <voxfuse/detail/boxes.hpp>
#include <voxfuse/error.hpp>

#include "common/text.hpp"
#include "tensor/layout.hpp"
#include "tensor/lifting.hpp"

namespace voxfuse {

Tensor with_axes(const Tensor& tensor, std::string_view axes) {
  if (!detail::TensorAccess::name_of(tensor).empty())
    throw Error("tensor", "comes from Graph::weight; give that the result of with_axes instead");
  TensorSpec spec{.type = tensor.type()};
  std::size_t found = 0;
  for (const char letter : std::string_view("ncdhw")) {
    const std::size_t position = axes.find(letter);
    const bool is_named = position < tensor.shape().size();
    spec.shape.push_back(is_named ? tensor.shape()[position] : 1);
    spec.strides.push_back(is_named ? tensor.spec().strides[position]
                                    : detail::span_of(tensor.spec()));
    found += is_named ? 1 : 0;
  }
  if (found != axes.size() || found != tensor.shape().size()) {
    throw Error("axes",
                detail::text("is \"", axes,
                             "\"; it must have another letter of \"ncdhw\" for each axis of ",
                             tensor.shape()));
  }
  return detail::TensorAccess::seen_as(tensor, spec);
}

Channels::Channels(std::vector<Tensor> parts) : parts_(std::move(parts)) {
  if (parts_.empty()) throw Error("channels", "has no View");
  Shape whole;
  for (Tensor& part : parts_) {
    if (!part) throw Error("channels", "has a missing tensor");
    const std::size_t rank = part.shape().size();
    if (rank <= 3) part = with_axes(part, std::string_view("dhw").substr(3 - rank));
    Shape joined = part.shape();
    joined[1] += whole.empty() ? 0 : whole[1];
    if (!whole.empty()) whole[1] = joined[1];
    if (!whole.empty() && whole != joined) {
      throw Error("channels", detail::text("has the shapes ", parts_.front().shape(), " and ",
                                           part.shape(), "; they must differ only along c"));
    }
    whole = joined;
  }
  // Separate Views lie apart, so c is slower than the voxels' axes.
  TensorSpec order = parts_.front().spec();
  order.strides[0] = INT64_MAX;
  order.strides[1] = INT64_MAX - 1;
  spec_ = detail::contiguous_like(order.strides, order.type, whole);
}

}  // namespace voxfuse
