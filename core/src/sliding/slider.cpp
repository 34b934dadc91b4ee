#include "sliding/slider.hpp"

#include <algorithm>
#include <voxfuse/detail/element_types.hpp>

#include "common/text.hpp"
#include "sliding/blender.hpp"
#include "streaming/streamer.hpp"
#include "tensor/layout.hpp"
#include "tensor/lifetimes.hpp"

namespace voxfuse::detail {
namespace {

std::vector<Graph::Port> over(const Triple& volume, std::vector<Graph::Port> ports) {
  if (std::min({volume.d, volume.h, volume.w}) < 1 ||
      std::max({volume.d, volume.h, volume.w}) > max_extent)
    throw Error("volume", text("is ", volume, "; each extent must be from 1 to ", max_extent));
  for (Graph::Port& port : ports) {
    const Shape& shape = port.spec.shape;
    port.spec =
        row_major(port.spec.type, {shape[n_axis], shape[c_axis], volume.d, volume.h, volume.w});
  }
  return ports;
}

void check_labels(const Graph::Port& scores) {
  const std::int64_t channels = scores.spec.shape[c_axis];
  if (channels > 1 && channels - 1 <= largest_exact_in(scores.spec.type)) return;
  throw Error("labels", text("need from 2 to ", largest_exact_in(scores.spec.type) + 1,
                             " channels of ", to_string(scores.spec.type), "; the output \"",
                             scores.name, "\" has ", channels));
}

/// The windows of a region that start in one plane.
struct WindowLayer {
  const WindowRegion* region;
  int number;
  Ranges read;
};

}  // namespace

std::vector<std::size_t> offsets_of_boxes(const std::vector<Graph::Port>& ports,
                                          const Ranges& ranges) {
  std::vector<std::size_t> offsets{0};
  for (const Graph::Port& port : ports) {
    const std::size_t bytes = dense_bytes(box_of(port.spec.shape, ranges).extents, port.spec.type);
    offsets.push_back(offsets.back() + round_up(bytes, buffer_alignment));
  }
  return offsets;
}

Slider::Slider(std::shared_ptr<const Device> device, const std::vector<Graph>& models,
               WindowOptions options, std::shared_ptr<Peers> peers)
    : device_(std::move(device)), options_(std::move(options)), ranks_(std::move(peers)) {
  ranks_.together([&] {
    if (!(options_.overlap >= 0 && options_.overlap < 1))
      throw Error("overlap", text("is ", options_.overlap, "; it must be at least 0, and under 1"));
    predictor_ = std::make_unique<Predictor>(device_, models, options_);
    if (options_.labels) std::ranges::for_each(predictor_->outputs(), check_labels);
  });
  if (ranks_.count() > 1) check_same_graph(ranks_.peers(), models.front(), options_.math);
}

std::vector<Graph::Port> Slider::inputs(const Triple& volume) const {
  return over(volume, predictor_->inputs());
}

std::vector<Graph::Port> Slider::outputs(const Triple& volume) const {
  std::vector<Graph::Port> ports = predictor_->outputs();
  for (Graph::Port& port : ports) {
    port.holds_indices = options_.labels;
    if (options_.labels) port.spec.shape[c_axis] = 1;
  }
  return over(volume, std::move(ports));
}

void Slider::measure(WindowPlan& plan, const Triple& volume, const RegionSize& size,
                     bool streams) const {
  const auto within_window = [&](const std::array<std::int64_t, 3>& extents, int axis) {
    return Range{0, std::min(extents[axis], plan.places[axis].size())};
  };
  plan.slab = {within_window(size.read, 0), {0, size.read[1]}, {0, size.read[2]}};
  plan.strip = {within_window(size.kept, 0), within_window(size.kept, 1), {0, size.kept[2]}};
  plan.bytes = predictor_->constant_bytes() + predictor_->working_bytes();
  for (const Graph::Port& scores : predictor_->outputs())
    plan.bytes += Blender::bytes_for(plan.places, scores.spec, predictor_->runs(), size);
  if (!streams) return;
  // The host has two of each. A GPU has one more, and a budget of its own.
  const std::size_t buffers = offsets_of_boxes(inputs(volume), plan.slab).back() +
                              offsets_of_boxes(outputs(volume), plan.strip).back();
  plan.bytes = device_->reaches(MemoryKind::host) ? plan.bytes + 2 * buffers
                                                  : std::max(plan.bytes + buffers, 2 * buffers);
}

WindowPlan Slider::plan(const Triple& volume, bool streams) const {
  const Shape extents = inputs(volume).front().spec.shape;
  const auto along = [&](int axis) {
    return AxisWindows(extents[axis], predictor_->window()[axis], options_);
  };
  WindowPlan plan{{along(d_axis), along(h_axis), along(w_axis)}};
  const std::size_t budget = ranks_.least(own_budget(options_.memory, *device_, ranks_)) +
                             (options_.memory ? 0 : predictor_->constant_bytes());
  plan.division = divide(plan.places, ranks_.count(), [&](const RegionSize& size) {
    measure(plan, volume, size, streams);
    return plan.bytes <= budget;
  });
  measure(plan, volume, plan.division.size, streams);
  if (plan.bytes > budget) throw BudgetTooSmall(budget, plan.bytes);
  return plan;
}

void Slider::report(double share) const {
  if (!options_.progress) return;
  device_->wait();
  options_.progress(share);
}

void Slider::run(const WindowPlan& plan, WindowTraffic& traffic) {
  const auto& [along_d, along_h, along_w] = plan.places;
  std::vector<WindowLayer> layers;
  double windows = 0;
  for (std::size_t i = ranks_.own(); i < plan.division.regions.size(); i += ranks_.count()) {
    const WindowRegion& region = plan.division.regions[i];
    const auto& [d, h, w] = region;
    windows += 1.0 * (d.end - d.first) * (h.end - h.first) * (w.end - w.first);
    for (int number = d.first; number < d.end; ++number) {
      layers.push_back({&region,
                        number,
                        {along_d.read_by(number, number + 1), along_h.read_by(h.first, h.end),
                         along_w.read_by(w.first, w.end)}});
    }
  }
  if (layers.empty()) return;
  const std::shared_ptr<std::byte> memory =
      allocate(*device_, "workspace", predictor_->working_bytes());
  predictor_->lend(memory.get());
  std::vector<Blender> blenders;
  for (const Graph::Port& scores : predictor_->outputs())
    blenders.emplace_back(*device_, plan.places, options_, scores.spec, predictor_->runs(),
                          plan.division.size);
  // Also after an error, passes may still use that memory.
  const std::unique_ptr<const Device, void (*)(const Device*)> waits(
      device_.get(), [](const Device* it) { it->wait(); });

  double done = 0;
  for (const WindowLayer& layer : layers) {
    const WindowRegion& region = *layer.region;
    const std::vector<VolumePart> sources =
        traffic.read(layer.read, &layer == &layers.back() ? nullptr : &(&layer + 1)->read);
    for (int row = region[1].first; row < region[1].end; ++row) {
      const std::vector<VolumePart> targets =
          traffic.room_for({along_d.finished_by(layer.number, region[0]),
                            along_h.finished_by(row, region[1]), region[2].kept});
      for (int column = region[2].first; column < region[2].end; ++column) {
        const Ranges window{along_d[layer.number], along_h[row], along_w[column]};
        for (int run = 0; run < predictor_->runs(); ++run) {
          const std::vector<VolumePart> scores = predictor_->predict(run, sources, window);
          for (std::size_t port = 0; port < scores.size(); ++port)
            blenders[port].add(region, {layer.number, row, column}, run, scores[port],
                               targets[port]);
        }
        report(std::min(++done / windows, 0.9999));  // the last strip is not written yet
        if (ranks_.is_called_off()) return;
      }
      traffic.write();
    }
  }
}

}  // namespace voxfuse::detail
