#include "sliding/placement.hpp"

#include <algorithm>
#include <cmath>
#include <voxfuse/error.hpp>

#include "common/text.hpp"
#include "tensor/extents.hpp"

namespace voxfuse::detail {
namespace {

std::vector<std::int64_t> starts_of(std::int64_t extent, std::int64_t size,
                                    const WindowOptions& options) {
  if (extent <= size) return {-((size - extent) / 2)};
  const std::int64_t last = extent - size;
  const double wanted = size == 1 ? 1 : static_cast<double>(size) * (1 - options.overlap);
  const bool spreads = options.rule == WindowRule::nnunet;
  const double longest = spreads ? wanted : std::max(std::floor(wanted), 1.0);
  const double steps = std::ceil(static_cast<double>(last) / longest);
  constexpr double most_steps = 1 << 20;
  if (steps >= most_steps) {
    throw Error("overlap", text("is ", options.overlap, ", which takes over ", int{1 << 20},
                                " windows of ", size, " along an axis of ", extent));
  }
  std::vector<std::int64_t> starts;
  const double step = spreads ? static_cast<double>(last) / steps : longest;
  for (int i = 0; i <= static_cast<int>(steps); ++i)  // ties go to the even one, as in NumPy
    starts.push_back(std::min(static_cast<std::int64_t>(std::nearbyint(step * i)), last));
  return starts;
}

std::vector<double> profile_of(std::int64_t size, const WindowOptions& options) {
  std::vector<double> profile(size, 1);
  if (options.blending == Blending::constant) return profile;
  const auto length = static_cast<double>(size);
  const double middle =
      options.rule == WindowRule::nnunet ? std::floor(length / 2) : (length - 1) / 2;
  const double deviation = length / 8;
  for (std::int64_t at = 0; at < size; ++at)
    profile[at] = std::exp(-std::pow((static_cast<double>(at) - middle) / deviation, 2) / 2);
  return profile;
}

/// One way to cut an axis.
struct AxisCut {
  int parts;
  int windows = 0;  ///< the most of any part, as are the next two
  std::int64_t kept = 0;
  std::int64_t read = 0;
};

std::vector<AxisCut> cuts_of(const AxisWindows& axis) {
  std::vector<AxisCut> cuts;
  for (int parts = 1;; parts = std::min(parts + 1 + parts / 16, axis.count())) {
    AxisCut& cut = cuts.emplace_back(AxisCut{parts});
    for (const Stretch& part : axis.cut_into(parts)) {
      cut.windows = std::max(cut.windows, part.end - part.first);
      cut.kept = std::max(cut.kept, part.kept.size());
      cut.read = std::max(cut.read, axis.read_by(part.first, part.end).size());
    }
    if (parts == axis.count()) return cuts;
  }
}

RegionSize size_of_cuts(const std::array<AxisCut, 3>& cuts) {
  const auto& [d, h, w] = cuts;
  return {{d.kept, h.kept, w.kept}, {d.read, h.read, w.read}};
}

}  // namespace

AxisWindows::AxisWindows(std::int64_t extent, std::int64_t size, const WindowOptions& options)
    : extent_(extent),
      size_(size),
      starts_(starts_of(extent, size, options)),
      profile_(profile_of(size, options)) {}

std::int64_t AxisWindows::overlap() const {
  std::int64_t most = 0;
  for (int window = 1; window < count(); ++window)
    most = std::max(most, starts_[window - 1] + size_ - starts_[window]);
  return most;
}

Range AxisWindows::finished_by(int window, const Stretch& stretch) const {
  return common({starts_[window], window + 1 < count() ? starts_[window + 1] : extent_},
                stretch.kept);
}

Range AxisWindows::read_by(int first, int end) const {
  return common({starts_[first], starts_[end - 1] + size_}, {0, extent_});
}

std::vector<Stretch> AxisWindows::cut_into(int parts) const {
  const auto cut = [&](std::int64_t part) {
    return part == parts ? extent_
                         : std::max<std::int64_t>(starts_[divide_up(part * count(), parts)], 0);
  };
  const auto first_from = [&](std::int64_t start) {
    return static_cast<int>(std::ranges::lower_bound(starts_, start) - starts_.begin());
  };
  std::vector<Stretch> stretches;
  for (int part = 0; part < parts; ++part) {
    const Range kept{cut(part), cut(part + 1)};
    if (kept.size() > 0)
      stretches.push_back({kept, first_from(kept.begin - size_ + 1), first_from(kept.end)});
  }
  return stretches;
}

int AxisWindows::cover() const {
  std::ptrdiff_t most = 1;
  for (auto start = starts_.begin(); start != starts_.end(); ++start)
    most = std::max(most, std::lower_bound(start, starts_.end(), *start + size_) - start);
  return static_cast<int>(most);
}

std::vector<double> AxisWindows::weights_by_position() const {
  const int entries = cover();
  std::vector<double> weights(extent_ * entries);
  for (int window = 0; window < count(); ++window) {
    const Range covered = read_by(window, window + 1);
    for (std::int64_t at = covered.begin; at < covered.end; ++at)
      weights[at * entries + window % entries] = profile_[at - starts_[window]];
  }
  return weights;
}

double least_weight(const WindowOptions& options) {
  return options.rule == WindowRule::monai ? 1e-3 : 0;
}

WindowDivision divide(const WindowPlaces& places, int ranks,
                      const std::function<bool(const RegionSize&)>& fit) {
  const std::array all{cuts_of(places[0]), cuts_of(places[1]), cuts_of(places[2])};
  std::array<AxisCut, 3> best{all[0].back(), all[1].back(), all[2].back()};
  double fewest = HUGE_VAL;
  for (const AxisCut& w : all[2]) {
    for (const AxisCut& h : all[1]) {
      for (const AxisCut& d : all[0]) {
        const double windows = std::ceil(1.0 * d.parts * h.parts * w.parts / ranks) * d.windows *
                               h.windows * w.windows;
        if (windows >= fewest || !fit(size_of_cuts({d, h, w}))) continue;
        fewest = windows;
        best = {d, h, w};
      }
    }
  }
  WindowDivision division{{}, size_of_cuts(best)};
  for (const Stretch& d : places[0].cut_into(best[0].parts)) {
    for (const Stretch& h : places[1].cut_into(best[1].parts)) {
      for (const Stretch& w : places[2].cut_into(best[2].parts))
        division.regions.push_back({d, h, w});
    }
  }
  return division;
}

}  // namespace voxfuse::detail
