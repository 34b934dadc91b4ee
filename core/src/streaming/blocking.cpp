#include "streaming/blocking.hpp"

#include <algorithm>
#include <set>
#include <utility>

namespace voxfuse::detail {

Blocking::Blocking(const SweepPart& part, const BlockSize& size) : part_(part), size_(size) {
  // The axes are cropped independently, so whole slabs tell the classes apart. Where a transpose
  // makes two axes meet, each slab reads all of that value, and is then a group of its own.
  const Edges counts = part.counts(size.edges);
  for (std::size_t axis = 0; axis < groups_.size(); ++axis) {
    std::map<std::vector<std::int64_t>, std::size_t> known;
    Region slab = part.region;
    for (std::int64_t index = 0; index < counts[axis]; ++index) {
      slab[axis] = part.slab(axis, size.edges[axis], index);
      const Crop crop = part.crop(slab);
      for (const Part& read : crop.reads()) {
        Box& reached = reach_.emplace(read.node, read.box).first->second;
        reached = hull(reached, read.box);
      }
      const auto [group, is_new] = known.emplace(crop.signature(), known.size());
      if (is_new) groups_[axis].emplace_back();
      groups_[axis][group->second].push_back(slab[axis]);
    }
    // The inner blocks come first, as they are the likeliest to pass the budget.
    std::ranges::sort(groups_[axis], [](const Slabs& a, const Slabs& b) {
      return a.size() != b.size() ? a.size() > b.size() : a.front().begin < b.front().begin;
    });
  }
}

std::optional<Blocking> Blocking::within(const SweepPart& part, const BlockSize& size,
                                         std::size_t budget, std::size_t kept) {
  const auto fits = [&](const Footprint& footprint) {
    return budget_for(*part.setting, allocations_for(*part.setting, footprint), kept) <= budget;
  };
  if (!fits(size.guess)) return std::nullopt;
  Blocking blocking(part, size);
  Footprint& most = blocking.footprint_;
  std::size_t partitions = 0;
  for (const std::size_t block_class : blocking.sample_classes()) {
    const Crop crop = part.crop(blocking.block(block_class, 0));
    const Footprint buffers = part.footprint(crop, size.edges);
    for (const auto field : {&Footprint::reads, &Footprint::writes, &Footprint::wrapping,
                             &Footprint::widened, &Footprint::slots}) {
      most.*field = std::max(most.*field, buffers.*field);
    }
    if (!fits(most)) return std::nullopt;
    NetworkSchedule schedule = part.schedule(crop, size.transforms);
    most.workspace = std::max(most.workspace, schedule.partitioning.workspace_bytes);
    // Counting the constants packs the weights, which the guess may already spare.
    Footprint likely = most;
    likely.constants = std::max(most.constants, size.guess.constants);
    if (!fits(likely)) return std::nullopt;
    most.constants = std::max(most.constants, constant_bytes_of(*part.setting->device, schedule));
    if (!fits(most)) return std::nullopt;
    // The budget does not count schedules, so few are kept.
    constexpr std::size_t most_kept_partitions = 256;
    partitions += schedule.partitioning.partitions.size();
    if (partitions <= most_kept_partitions)
      blocking.schedules_.emplace(block_class, std::move(schedule));
  }
  return blocking;
}

std::vector<std::size_t> Blocking::sample_classes() const {
  std::vector<std::size_t> samples{0};
  for (std::size_t axis = 0; axis < groups_.size(); ++axis) {
    const std::vector<std::size_t> before = std::exchange(samples, {});
    std::set<std::vector<std::int64_t>> shapes;
    Region slab = part_.region;
    for (std::size_t group = 0; group < groups_[axis].size(); ++group) {
      slab[axis] = groups_[axis][group].front();
      if (!shapes.insert(part_.crop(slab).signature(false)).second) continue;
      for (const std::size_t sample : before)
        samples.push_back(sample * groups_[axis].size() + group);
    }
  }
  std::ranges::sort(samples);
  return samples;
}

std::size_t Blocking::classes() const {
  return groups_[0].size() * groups_[1].size() * groups_[2].size();
}

std::array<const Blocking::Slabs*, 3> Blocking::slabs_of(std::size_t block_class) const {
  std::array<const Slabs*, 3> slabs{};
  for (std::size_t axis = slabs.size(); axis-- > 0;) {
    slabs[axis] = &groups_[axis][block_class % groups_[axis].size()];
    block_class /= groups_[axis].size();
  }
  return slabs;
}

std::size_t Blocking::blocks_in(std::size_t block_class) const {
  const auto slabs = slabs_of(block_class);
  return slabs[0]->size() * slabs[1]->size() * slabs[2]->size();
}

Region Blocking::block(std::size_t block_class, std::size_t index) const {
  const auto slabs = slabs_of(block_class);
  Region block;
  for (std::size_t axis = block.size(); axis-- > 0;) {
    block[axis] = (*slabs[axis])[index % slabs[axis]->size()];
    index /= slabs[axis]->size();
  }
  return block;
}

NetworkSchedule Blocking::schedule(std::size_t block_class) const {
  if (const auto kept = schedules_.find(block_class); kept != schedules_.end()) return kept->second;
  return part_.schedule(part_.crop(block(block_class, 0)), size_.transforms);
}

}  // namespace voxfuse::detail
