#include "sliding/blender.hpp"

#include <algorithm>

#include "network/move_tiling.hpp"
#include "plan/allocation.hpp"
#include "plan/schedule.hpp"
#include "tensor/layout.hpp"

namespace voxfuse::detail {
namespace {

constexpr int over_runs = 3;  ///< the buffer after the carries
constexpr std::array index_along{&Index3::d, &Index3::h, &Index3::w};

std::array<TensorSpec, 4> buffer_specs(const WindowPlaces& places, const TensorSpec& scores,
                                       int runs, const RegionSize& size) {
  // A carry is rounded a few times, which float16 can bear.
  const ElementType wide = arithmetic_for(scores.type);
  const ElementType carried = scores.type == ElementType::float16 ? scores.type : wide;
  std::array<TensorSpec, 4> specs;
  for (int number = 0; number < over_runs; ++number) {
    Shape shape = scores.shape;
    shape[d_axis + number] = places[number].overlap();
    for (int axis = number + 1; axis < over_runs; ++axis) shape[d_axis + axis] = size.kept[axis];
    specs[number] = row_major(carried, shape);
  }
  specs[over_runs] = row_major(wide, runs > 1 ? scores.shape : Shape{0});
  return specs;
}

}  // namespace

struct Blender::Pass {
  const WindowRegion& region;
  const WindowIndex& window;
  const VolumePart& scores;
  const VolumePart& target;
};

Blender::Blender(const Device& device, const WindowPlaces& places, const WindowOptions& options,
                 const TensorSpec& scores, int runs, const RegionSize& size)
    : device_(device),
      places_(places),
      takes_labels_(options.labels),
      least_weight_(least_weight(options)),
      runs_(runs),
      arithmetic_(arithmetic_for(scores.type)),
      specs_(buffer_specs(places, scores, runs, size)) {
  for (std::size_t number = 0; number < specs_.size(); ++number)
    buffers_[number] =
        allocate(device, "sums", dense_bytes(specs_[number].shape, specs_[number].type));
  for (std::size_t axis = 0; axis < places.size(); ++axis) {
    std::vector<std::byte> tables;
    tables.reserve(1);  // or GCC 16 warns of a fill of nothing
    append_values(tables, places[axis].weights_by_position(), arithmetic_);
    profile_offsets_[axis] = tables.size();
    append_values(tables, places[axis].profile(), arithmetic_);
    weights_[axis] = allocate(device, "operands", tables.size());
    device.upload(weights_[axis].get(), tables);
    covers_[axis] = places[axis].cover();
  }
}

std::size_t Blender::bytes_for(const WindowPlaces& places, const TensorSpec& scores, int runs,
                               const RegionSize& size) {
  std::size_t bytes = 0;
  for (const TensorSpec& spec : buffer_specs(places, scores, runs, size))
    bytes += dense_bytes(spec.shape, spec.type);
  for (const AxisWindows& axis : places) {
    const std::int64_t entries = axis.read_by(0, axis.count()).size() * axis.cover() + axis.size();
    bytes += static_cast<std::size_t>(entries + 8) * sizeof(double);
  }
  return bytes;
}

void Blender::add(const WindowRegion& region, const WindowIndex& window, int run,
                  const VolumePart& scores, const VolumePart& target) const {
  const Pass pass{region, window, scores, target};
  Ranges box;
  for (std::size_t axis = 0; axis < box.size(); ++axis)
    box[axis] = common(scores.ranges[axis], region[axis].kept);
  const unsigned addends = run > 0 ? 1U << over_runs : 0;
  run + 1 == runs_ ? hand_on(pass, 2, box, addends) : launch(pass, box, addends, over_runs);
}

/// What is only read comes before what is only written, as the two may share a carry's memory.
void Blender::hand_on(const Pass& pass, int axis, Ranges box, unsigned addends) const {
  const AxisWindows& windows = places_[axis];
  const int own = pass.window[axis];
  const Range whole = box[axis];
  const std::int64_t reached = own > 0 ? windows[own - 1].end : whole.begin;
  const std::int64_t next = own + 1 < windows.count() ? windows[own + 1].begin : whole.end;
  const std::array cuts{whole.begin, std::min(reached, next), std::max(reached, next), whole.end};
  for (std::size_t part = 0; part + 1 < cuts.size(); ++part) {
    box[axis] = common({cuts[part], cuts[part + 1]}, whole);
    if (box[axis].size() <= 0) continue;
    const unsigned all = addends | (box[axis].begin < reached ? 1U << axis : 0);
    if (box[axis].begin >= next) {
      launch(pass, box, all, axis);
    } else if (axis > 0) {
      hand_on(pass, axis - 1, box, all);
    } else {
      launch(pass, box, all, std::nullopt);
    }
  }
}

Ring Blender::buffer_at(const Pass& pass, int number, const Ranges& box) const {
  const TensorSpec& spec = specs_[number];
  Ring ring{reference_to({spec, buffers_[number].get()})};
  for (int axis = 0; axis < over_runs; ++axis) {
    const Range& from = axis < number ? pass.scores.ranges[axis] : pass.region[axis].kept;
    const auto length = static_cast<int>(spec.shape[d_axis + axis]);
    ring.start.*index_along[axis] = static_cast<int>((box[axis].begin - from.begin) % length);
    ring.lengths.*index_along[axis] = length;
  }
  return ring;
}

void Blender::launch(const Pass& pass, const Ranges& box, unsigned addends,
                     std::optional<int> target) const {
  const Borrowed scores = pass.scores.within(box);
  const auto extent = [&](int axis) { return static_cast<int>(scores.spec.shape[axis]); };
  const auto along = [&](int axis) -> BlendAxis {
    const auto bytes = static_cast<std::int64_t>(size_of(arithmetic_));
    const std::byte* const tables = weights_[axis].get();
    return {tables + profile_offsets_[axis] +
                (box[axis].begin - pass.scores.ranges[axis].begin) * bytes,
            tables + box[axis].begin * covers_[axis] * bytes, covers_[axis]};
  };
  const int runs =
      divide_up(extent(w_axis), device_.reaches(MemoryKind::host) ? BlendTiling::run_on_host
                                                                  : BlendTiling::run_on_gpu);
  const std::int64_t items = std::int64_t{extent(n_axis)} * extent(d_axis) * extent(h_axis) * runs;
  BlendArguments arguments{.tiling = {extent(c_axis), extent(w_axis), Divider(runs),
                                      Divider(extent(h_axis)), Divider(extent(d_axis)), items,
                                      league_size(divide_up(items, BlendTiling::team_items))},
                           .scores = reference_to(scores),
                           .d = along(0),
                           .h = along(1),
                           .w = along(2),
                           .least_weight = Number(least_weight_),
                           .share = Number(1.0 / runs_)};
  for (int number = over_runs; number >= 0; --number) {
    if ((addends >> number & 1U) != 0)
      arguments.addends[arguments.addend_count++] = buffer_at(pass, number, box);
  }
  if (target) {
    arguments.target = buffer_at(pass, *target, box);
  } else {
    const Borrowed output = pass.target.within(box);
    arguments.target = {reference_to(output)};
    arguments.takes_labels = takes_labels_;
    if (pass.target.holds_integers)
      arguments.integer_bytes = static_cast<int>(size_of(output.spec.type));
  }
  device_.launch(arithmetic_, arguments);
}

}  // namespace voxfuse::detail
