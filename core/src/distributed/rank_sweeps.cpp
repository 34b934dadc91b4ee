// One `execute` of a rank. In each sweep it packs and sends its halos, computes the interior while
// they travel, unpacks, computes the shell, and joins the summaries.
#include <vector>

#include "distributed/agreement.hpp"
#include "distributed/rank_runner.hpp"
#include "network/move_tiling.hpp"
#include "sweeps/summaries.hpp"

namespace voxfuse::detail {
namespace {

std::vector<Peers::Message> messages_in(std::byte* memory,
                                        const std::vector<RankSweep::Message>& planned) {
  std::vector<Peers::Message> messages;
  messages.reserve(planned.size());
  for (const RankSweep::Message& message : planned)
    messages.push_back({message.rank, {memory + message.offset, message.bytes}});
  return messages;
}

}  // namespace

void RankRunner::execute(const Ports& ports) const {
  on_all_ranks(*peers_, [&] { bind(conversion_->bind(ports, converted_.get(), {})); });
  failure_ = nullptr;
  attempt(failure_, [&] { conversion_->copy_inputs(); });
  for (std::size_t sweep = 0; sweep < runners_.size(); ++sweep) run_sweep(sweep);
  attempt(failure_, [&] {
    conversion_->copy_outputs();
    device_->wait();
  });
  agree(*peers_, failure_);
}

void RankRunner::run_sweep(std::size_t index) const {
  const RankSweep& sweep = schedule_.plan.sweeps[index];
  const Memory& outgoing = memory(Home::outgoing);
  const Memory& incoming = memory(Home::incoming);
  const auto seen_by_mpi = [](const Memory& memory) {
    return (memory.on_host ? memory.on_host : memory.on_device).get();
  };
  attempt(failure_, [&] {
    copy(sweep.packs);
    if (outgoing.on_host && !sweep.sends.empty()) {
      device_->download({outgoing.on_host.get(), bytes_in(sweep.sends)},
                        {.data = outgoing.on_device.get(), .memory = device_->own_memory()});
    }
    // MPI knows nothing of the device's queue, where the last sweep may still be unpacking.
    if (!sweep.sends.empty() || !sweep.receives.empty()) device_->wait();
  });
  peers_->start_exchange(messages_in(seen_by_mpi(outgoing), sweep.sends),
                         messages_in(seen_by_mpi(incoming), sweep.receives));
  peers_->poll();
  attempt(failure_, [&] {
    copy(sweep.local_copies);
    if (sweep.first_is_local) compute(index, 0);
  });
  peers_->finish_exchange();
  attempt(failure_, [&] {
    if (incoming.on_host && !sweep.receives.empty())
      device_->upload(incoming.on_device.get(), {incoming.on_host.get(), bytes_in(sweep.receives)});
    copy(sweep.unpacks);
    for (std::size_t piece = sweep.first_is_local ? 1 : 0; piece < sweep.pieces.size(); ++piece)
      compute(index, piece);
    copy(sweep.conversions);
  });
  for (const RankSweep::Total& total : sweep.totals) join(total);
}

void RankRunner::join(const RankSweep::Total& total) const {
  SummaryTotal sum(schedule_.nodes[total.node], schedule_.arithmetic);
  std::vector<std::byte> bytes;
  attempt(failure_, [&] {
    if (total.parts < 0) return;
    bytes.resize(schedule_.plan.buffers[total.parts].bytes());
    device_->download(bytes, tensors_[total.parts]);
    for (std::size_t first = 0; first < bytes.size(); first += sum.bytes())
      sum.add(std::span(bytes).subspan(first, sum.bytes()));
  });
  if (total.joins_ranks) sum.join_ranks(*peers_);
  attempt(failure_, [&] {
    bytes.resize(sum.bytes());
    sum.write(bytes);
    device_->upload(static_cast<std::byte*>(const_cast<void*>(tensors_[total.total].data)), bytes);
  });
}

Borrowed RankRunner::locate(const RankSweep::Slot& slot) const {
  Borrowed tensor = tensors_[slot.buffer];
  const Shape& origin = schedule_.plan.buffers[slot.buffer].box.start;
  std::int64_t offset = 0;
  for (std::size_t axis = 0; axis < origin.size(); ++axis)
    offset += (slot.box.start[axis] - origin[axis]) * tensor.spec.strides[axis];
  tensor.data = static_cast<const std::byte*>(tensor.data) + offset * size_of(tensor.spec.type);
  tensor.spec.shape = slot.box.extents;
  return tensor;
}

void RankRunner::copy(const std::vector<RankSweep::Copy>& copies) const {
  for (const RankSweep::Copy& one : copies) {
    launch_copy(*device_, locate(one.source), locate(one.target),
                holds_integers_[one.target.buffer]);
  }
}

void RankRunner::compute(std::size_t sweep, std::size_t piece) const {
  const auto located = [&](const std::vector<RankSweep::Slot>& slots) {
    std::vector<Borrowed> tensors;
    tensors.reserve(slots.size());
    for (const RankSweep::Slot& slot : slots) tensors.push_back(locate(slot));
    return tensors;
  };
  const RankSweep::Piece& planned = schedule_.plan.sweeps[sweep].pieces[piece];
  runners_[sweep][piece]->run(located(planned.reads), located(planned.writes));
}

}  // namespace voxfuse::detail
