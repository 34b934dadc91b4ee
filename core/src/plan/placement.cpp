#include "plan/planner.hpp"
#include "tensor/lifetimes.hpp"

namespace voxfuse::detail {
void place_buffers(Schedule& schedule) {
  for (Buffer& buffer : schedule.buffers) {
    if (buffer.home != Buffer::Home::constant) continue;
    buffer.offset = schedule.constant_bytes;
    schedule.constant_bytes += round_up(buffer.bytes(), buffer_alignment);
  }

  std::vector<Lifetime> lives(schedule.buffers.size());
  for (std::size_t pass = 0; pass < schedule.passes.size(); ++pass) {
    for (const int index : schedule.passes[pass].reads()) lives[index].last = pass;
    for (const int index : schedule.passes[pass].writes()) {
      Buffer& buffer = schedule.buffers[index];
      Lifetime& life = lives[index];
      if (!life.offset && buffer.home == Buffer::Home::workspace && buffer.bytes() > 0)
        life = {buffer.bytes() + buffer.padding, pass, pass, &buffer.offset};
      life.last = pass;
    }
  }
  schedule.workspace_bytes = place_by_lifetime(lives);
  for (std::optional<Transposed>* copy :
       {&schedule.transposed_input, &schedule.transposed_output}) {
    if (!*copy) continue;
    (*copy)->offset = round_up(schedule.workspace_bytes, buffer_alignment);
    schedule.workspace_bytes = (*copy)->offset + (*copy)->bytes();
  }
}

}  // namespace voxfuse::detail
