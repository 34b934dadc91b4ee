#include <algorithm>

#include "plan/planner.hpp"

namespace voxfuse::detail {
namespace {

constexpr std::size_t placed_alignment = 256;

struct Placed {
  std::size_t begin;
  std::size_t end;
  std::size_t last_pass;
};

/// The lowest offset at which `bytes` touch nothing in `alive`, which is sorted.
std::size_t first_gap(const std::vector<Placed>& alive, std::size_t bytes) {
  std::size_t offset = 0;
  for (const Placed& other : alive) {
    if (offset + bytes <= other.begin) break;
    offset = round_up(other.end, placed_alignment);
  }
  return offset;
}

std::set<int> buffers_of(const Pass& pass) {
  std::set<int> buffers = pass.reads();
  buffers.merge(pass.writes());
  return buffers;
}

}  // namespace

void place_buffers(Schedule& schedule) {
  for (Buffer& buffer : schedule.buffers) {
    if (buffer.home != Buffer::Home::constant) continue;
    buffer.offset = schedule.constant_bytes;
    schedule.constant_bytes += round_up(buffer.bytes(), placed_alignment);
  }

  std::vector<std::size_t> last_pass(schedule.buffers.size());
  for (std::size_t pass = 0; pass < schedule.passes.size(); ++pass) {
    for (const int buffer : buffers_of(schedule.passes[pass])) last_pass[buffer] = pass;
  }
  std::vector<bool> is_placed(schedule.buffers.size());
  std::vector<Placed> alive;
  for (std::size_t pass = 0; pass < schedule.passes.size(); ++pass) {
    std::erase_if(alive, [&](const Placed& placed) { return placed.last_pass < pass; });
    for (const int index : schedule.passes[pass].writes()) {
      Buffer& buffer = schedule.buffers[index];
      if (buffer.home != Buffer::Home::workspace || is_placed[index] || buffer.bytes() == 0) {
        continue;
      }
      is_placed[index] = true;
      const std::size_t bytes = buffer.bytes() + buffer.padding;
      buffer.offset = first_gap(alive, bytes);
      const Placed placed{buffer.offset, buffer.offset + bytes, last_pass[index]};
      alive.insert(std::find_if(alive.begin(), alive.end(),
                                [&](const Placed& other) { return other.begin > placed.begin; }),
                   placed);
      schedule.workspace_bytes = std::max(schedule.workspace_bytes, placed.end);
    }
  }
  for (std::optional<Transposed>* copy :
       {&schedule.transposed_input, &schedule.transposed_output}) {
    if (!*copy) continue;
    (*copy)->offset = round_up(schedule.workspace_bytes, placed_alignment);
    schedule.workspace_bytes = (*copy)->offset + (*copy)->bytes();
  }
}

}  // namespace voxfuse::detail
