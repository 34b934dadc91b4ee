#include "run/task.hpp"

#include <algorithm>

#include "ranks.hpp"
#include "sizes.hpp"

namespace voxfuse::cli {

std::map<std::string, BoxReader> Task::readers() const {
  std::map<std::string, BoxReader> all;
  for (const auto& entry : inputs)
    all[entry.first] = [&entry](const Box& box, void* values) { entry.second->read(box, values); };
  return all;
}

double Task::reading_bytes() const {
  double bytes = expected ? expected->working_bytes() : 0;
  for (const auto& input : inputs) bytes += input.second->working_bytes();
  return bytes;
}

std::size_t Task::overhead() const {
  // Of the 150 MB that a run may hold beyond its budget. The rest is for the program itself.
  constexpr double allowance_bytes = 80e6;
  return static_cast<std::size_t>(std::max(weight_bytes + reading_bytes() - allowance_bytes, 0.0));
}

std::optional<std::size_t> Task::share_of(std::optional<std::size_t> budget) const {
  if (!budget) return std::nullopt;
  return std::max(*budget, overhead() + 1) - overhead();
}

void Task::refuse_budget(std::optional<std::size_t> budget, std::size_t least) const {
  const std::string needed = "this run needs at least " + format_size(least + overhead()) +
                             (ranks::is_alone() ? "" : " on each rank");
  if (!budget) throw OutOfMemory("memory", "too little is free, even for blocks; " + needed);
  throw Error("--memory", "is " + format_size(*budget) + ", which is too small; " + needed);
}

}  // namespace voxfuse::cli
