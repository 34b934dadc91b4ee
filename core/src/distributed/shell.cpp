#include "distributed/shell.hpp"

#include <algorithm>
#include <array>
#include <optional>
#include <utility>

namespace voxfuse::detail {
namespace {

/// Along d, h and w. Thinner boxes would leave most of an engine's tile empty.
constexpr std::array<std::int64_t, 3> least_shell_thickness{4, 4, 16};
/// A smaller interior hides too little to pay for the shell's launches and weights.
constexpr double least_interior_share = 0.25;

/// Its boxes are (d, h, w) of the sweep's targets.
class ShellCutter {
 public:
  ShellCutter(const Sweeps& sweeps, const Sweep& sweep, const Ownership& ownership, int rank)
      : sweeps_(sweeps),
        sweep_(sweep),
        ownership_(ownership),
        rank_(rank),
        parts_(ownership.parts(sweep.targets, rank)) {}

  [[nodiscard]] SweepShare cut() const {
    if (parts_.empty()) return {};
    Box block = all_of({1, 1, 1});
    for (std::size_t along = 0; along < 3; ++along) {
      const int axis = axes_of(parts_.front())[along];
      if (axis != no_axis) set_range(block, along, range_of(parts_.front().box, axis));
    }
    const Crop whole = crop_of(block);
    if (!needs_others(whole)) return {{whole}, true};
    const std::optional<Box> interior = interior_of(block);
    if (!interior) return {{whole}, false};

    SweepShare share{{crop_of(*interior)}, true};
    for (std::size_t along = 0; along < 3; ++along) {
      const Range outer = range_of(block, along);
      const Range inner = range_of(*interior, along);
      for (const Range side : {Range{outer.begin, inner.begin}, Range{inner.end, outer.end}}) {
        set_range(block, along, side);
        if (!is_empty(block)) share.crops.push_back(crop_of(block));
      }
      set_range(block, along, inner);
    }
    return share;
  }

 private:
  [[nodiscard]] const VolumeAxes& axes_of(const Part& target) const {
    return sweeps_.axes[sweeps_.boxed(target.node)];
  }

  [[nodiscard]] Crop crop_of(const Box& box) const {
    std::vector<Part> wanted = parts_;
    for (Part& part : wanted) {
      for (std::size_t along = 0; along < 3; ++along) {
        const int axis = axes_of(part)[along];
        if (axis != no_axis) set_range(part.box, axis, range_of(box, along));
      }
    }
    return {sweeps_.nodes, sweep_.is_given, std::move(wanted)};
  }

  [[nodiscard]] bool needs_others(const Crop& crop) const {
    return std::ranges::any_of(crop.reads(), [&](const Part& read) {
      std::int64_t own = 0;
      for (const Transfer& transfer : ownership_.transfers_from(rank_, read))
        own += transfer.target.extents.elements();
      return own < read.box.extents.elements();
    });
  }

  [[nodiscard]] bool stays_inside(const Box& box, std::size_t along, bool at_end) const {
    const Crop crop = crop_of(box);
    return std::ranges::all_of(crop.reads(), [&](const Part& read) {
      const int axis = sweeps_.axes[read.node][along];
      if (axis == no_axis) return true;
      const Range own = range_of(ownership_.box(read.node, rank_), axis);
      const Range range = range_of(read.box, axis);
      return at_end ? range.end <= own.end : range.begin >= own.begin;
    });
  }

  /// Tiles are flat along d, so there the thickness counts the source's planes. After a stride or a
  /// pool, the shell of an input would otherwise be a thick copy.
  [[nodiscard]] std::int64_t shell_step(std::size_t along) const {
    if (along != 0) return least_shell_thickness[along];
    const std::int64_t planes = sweeps_.extents_of(parts_.front().node)[0];
    std::int64_t shrinkage = 1;
    const Crop whole(sweeps_.nodes, sweep_.is_given, parts_);
    for (const Part& read : whole.reads()) {
      const int axis = sweeps_.axes[read.node][0];
      if (axis != no_axis)
        shrinkage = std::max(shrinkage, sweeps_.nodes[read.node].shape[axis] / planes);
    }
    return divide_up(least_shell_thickness[0], shrinkage);
  }

  [[nodiscard]] std::optional<Box> interior_of(const Box& block) const {
    Box box = block;
    for (std::size_t along = 0; along < 3; ++along) {
      const std::int64_t step = shell_step(along);
      for (const bool at_end : {false, true}) {
        while (!stays_inside(box, along, at_end)) {
          box.start[along] += at_end ? 0 : step;
          box.extents[along] -= step;
          if (box.extents[along] <= 0 ||
              static_cast<double>(box.extents.elements()) <
                  least_interior_share * static_cast<double>(block.extents.elements())) {
            return std::nullopt;
          }
        }
      }
    }
    return needs_others(crop_of(box)) ? std::nullopt : std::optional(box);
  }

  const Sweeps& sweeps_;
  const Sweep& sweep_;
  const Ownership& ownership_;
  int rank_;
  std::vector<Part> parts_;
};

}  // namespace

SweepShare share_of(const Sweeps& sweeps, const Sweep& sweep, const Ownership& ownership,
                    int rank) {
  SweepShare share = ShellCutter(sweeps, sweep, ownership, rank).cut();
  for (const Crop& crop : share.crops) {
    for (const Part& read : crop.reads()) {
      const auto known = std::ranges::find(share.reads, read.node, &Part::node);
      if (known == share.reads.end()) {
        share.reads.push_back(read);
      } else {
        known->box = hull(known->box, read.box);
      }
    }
  }
  return share;
}

}  // namespace voxfuse::detail
