#include "streaming/given_values.hpp"

#include <algorithm>
#include <cstring>
#include <voxfuse/detail/element_types.hpp>

#include "common/text.hpp"
#include "streaming/callbacks.hpp"
#include "tensor/layout.hpp"

namespace voxfuse::detail {
namespace {

template <class From, class To>
void convert_box(const TensorSpec& spec, const From* tensor, const Box& box, To* values) {
  const bool is_in_order = is_row_major(spec);
  for_each_run(all_of(spec.shape), box, [&](const BoxRun& run) {
    for (std::int64_t i = 0; i < run.count; ++i) {
      const std::int64_t position = run.in_whole + i;
      const From value =
          tensor[is_in_order ? position : strided_offset(position, spec.shape, spec.strides)];
      values[run.in_part + i] =
          static_cast<To>(static_cast<std::conditional_t<sizeof(From) == 2, float, From>>(value));
    }
  });
}

}  // namespace

GivenValues::GivenValues(const Streamer& streamer, const std::map<std::string, BoxReader>& inputs,
                         const std::map<std::string, BoxWriter>& outputs)
    : streamer_(streamer), sweeps_(streamer.plan().sweeps()), inputs_(inputs), outputs_(outputs) {
  check_callbacks("inputs", inputs, streamer.inputs());
  check_callbacks("outputs", outputs, streamer.outputs());
  folder_ = checked_scratch_folder(streamer.options().scratch, streamer.scratch_bytes());
  const Device& device = *streamer.setting().device;
  device.wait();  // for whatever fills the constants
  for (int index = 0; index < std::ssize(sweeps_.nodes); ++index) {
    const auto* constant = sweeps_.nodes[index].as<Tensor>();
    if (!constant || borrow(*constant).is_on_host()) continue;
    std::vector<std::byte>& copy = copies_[index];
    copy.resize(span_bytes(constant->spec()));
    device.download(copy, borrow(*constant));
  }
}

void GivenValues::begin_sweep(std::size_t sweep) {
  const std::map<int, Holding>& holdings = streamer_.holdings();
  std::erase_if(stored_,
                [&](const auto& entry) { return holdings.at(entry.first).last_sweep < sweep; });
  for (const int target : sweeps_.list[sweep].targets) {
    const Node& node = sweeps_.nodes[target];
    const ElementType type = held_type(streamer_.setting(), sweeps_, target);
    if (node.is<Summary>()) totals_.try_emplace(target, node, type);
    const auto holding = holdings.find(target);
    if (holding == holdings.end() || is_empty(holding->second.box)) continue;
    const bool is_small = sweeps_.axes[target] == no_volume;
    stored_.try_emplace(target, node.shape, holding->second.box, size_of(type),
                        is_small ? std::nullopt : std::optional(folder_));
  }
}

void GivenValues::read(const Part& part, std::byte* values, std::byte* spare) const {
  if (const auto total = totals_.find(part.node); total != totals_.end())
    return total->second.write({values, total->second.bytes()});
  const std::vector<WrappedPiece> pieces = wrapped_pieces(sweeps_.nodes[part.node].shape, part.box);
  if (pieces.size() == 1) return read_within(part.node, pieces.front().in_tensor, values);
  const std::size_t width = size_of(held_type(streamer_.setting(), sweeps_, part.node));
  for (const WrappedPiece& piece : pieces) {
    read_within(part.node, piece.in_tensor, spare);
    for_each_run(all_of(part.box.extents), piece.in_box, [&](const BoxRun& run) {
      std::memcpy(values + run.in_whole * width, spare + run.in_part * width, run.count * width);
    });
  }
}

void GivenValues::read_within(int value, const Box& box, std::byte* values) const {
  const Node& node = sweeps_.nodes[value];
  if (const auto* input = node.as<InputPort>()) return inputs_.at(input->port.name)(box, values);
  if (node.is<Tensor>()) return read_constant(value, box, values);
  stored_.at(value).read(box, values);
}

void GivenValues::read_constant(int value, const Box& box, std::byte* values) const {
  const Borrowed& constant = borrow(sweeps_.nodes[value].get<Tensor>());
  const void* const data = constant.is_on_host() ? constant.data : copies_.at(value).data();
  with_element_type(constant.spec.type, [&](auto element) {
    const auto* const tensor = static_cast<const decltype(element)*>(data);
    if (streamer_.setting().type == ElementType::float64) {
      convert_box(constant.spec, tensor, box, reinterpret_cast<double*>(values));
    } else {
      convert_box(constant.spec, tensor, box, reinterpret_cast<float*>(values));
    }
  });
}

void GivenValues::write(const Part& part, const std::byte* values) {
  if (const auto total = totals_.find(part.node); total != totals_.end())
    return total->second.add({values, total->second.bytes()});
  const auto* output = sweeps_.nodes[part.node].as<OutputPort>();
  if (!output) return stored_.at(part.node).write(part.box, values);
  if (streamer_.ranks().own() == 0 || sweeps_.axes[part.node] != no_volume)
    outputs_.at(output->port.name)(part.box, values);
}

void GivenValues::share(std::size_t sweep, std::span<std::byte> spare) {
  const Ownership& ownership = streamer_.plan().ownership();
  for (const int target : sweeps_.list[sweep].targets) {
    if (streamer_.ranks().count() == 1 || ownership.is_replicated(sweeps_.boxed(target))) continue;
    if (const auto total = totals_.find(target); total != totals_.end())
      total->second.join_ranks(streamer_.ranks().peers());
    if (!streamer_.holdings().contains(target)) continue;
    const auto stored = stored_.find(target);
    fill_margins(streamer_, target, stored == stored_.end() ? nullptr : &stored->second, spare);
  }
}

}  // namespace voxfuse::detail
