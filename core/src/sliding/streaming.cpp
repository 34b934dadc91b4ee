// While the device works on one layer of windows, one worker reads the next layer's slab, and
// another writes the strip that the last row finished.
#include <algorithm>

#include "common/text.hpp"
#include "sliding/slider.hpp"
#include "streaming/callbacks.hpp"
#include "streaming/worker.hpp"

namespace voxfuse::detail {
namespace {

/// Two buffers on the host, which take turns, and one on a GPU.
class BoxBuffers {
 public:
  BoxBuffers(const Device& device, std::vector<Graph::Port> ports, const Ranges& largest)
      : device_(device), ports_(std::move(ports)) {
    const std::size_t bytes = offsets_of_boxes(ports_, largest).back();
    const bool is_shared = device.reaches(MemoryKind::host);
    for (std::shared_ptr<std::byte>& memory : on_host_)
      memory = is_shared ? allocate(device, "buffers", bytes)
                         : device.allocate_pinned("voxfuse::buffers", bytes);
    if (!is_shared) on_gpu_ = allocate(device, "buffers", bytes);
  }

  [[nodiscard]] std::vector<VolumePart> on_device(std::size_t turn, const Ranges& ranges) const {
    std::vector<VolumePart> parts;
    visit(on_gpu_ ? on_gpu_.get() : on_host(turn), ranges,
          [&](const Graph::Port& port, const Box& box, void* values) {
            parts.push_back(
                {{row_major(port.spec.type, box.extents), values, device_.own_memory(), true},
                 ranges});
          });
    return parts;
  }

  /// Calls each port's reader or writer on the host's buffer.
  template <class Functions>
  void serve(std::size_t turn, const Ranges& ranges, const Functions& functions) const {
    visit(on_host(turn), ranges, [&](const Graph::Port& port, const Box& box, void* values) {
      if (!is_empty(box)) functions.at(port.name)(box, values);
    });
  }

  void upload(std::size_t turn, const Ranges& ranges) const {
    if (on_gpu_) device_.upload(on_gpu_.get(), used_on_host(turn, ranges));
  }
  void download(std::size_t turn, const Ranges& ranges) const {
    if (on_gpu_)
      device_.download(used_on_host(turn, ranges),
                       {.data = on_gpu_.get(), .memory = MemoryKind::device});
    device_.wait();
  }

 private:
  [[nodiscard]] std::byte* on_host(std::size_t turn) const { return on_host_[turn % 2].get(); }
  [[nodiscard]] std::span<std::byte> used_on_host(std::size_t turn, const Ranges& ranges) const {
    return {on_host(turn), offsets_of_boxes(ports_, ranges).back()};
  }

  template <class Visit>
  void visit(std::byte* start, const Ranges& ranges, const Visit& body) const {
    const std::vector<std::size_t> offsets = offsets_of_boxes(ports_, ranges);
    for (std::size_t i = 0; i < ports_.size(); ++i)
      body(ports_[i], box_of(ports_[i].spec.shape, ranges), start + offsets[i]);
  }

  const Device& device_;
  std::vector<Graph::Port> ports_;
  std::array<std::shared_ptr<std::byte>, 2> on_host_;
  std::shared_ptr<std::byte> on_gpu_;
};

class StreamedTraffic final : public WindowTraffic {
 public:
  StreamedTraffic(const Slider& slider, const Triple& volume, const WindowPlan& plan,
                  const std::map<std::string, BoxReader>& readers,
                  const std::map<std::string, BoxWriter>& writers)
      : device_(slider.device()),
        readers_(readers),
        writers_(writers),
        slabs_(device_, slider.inputs(volume), plan.slab),
        strips_(device_, slider.outputs(volume), plan.strip) {}

  std::vector<VolumePart> read(const Ranges& ranges, const Ranges* next) override {
    if (slab_ == 0) start_reading(0, ranges);
    if (next) start_reading(slab_ + 1, *next);  // the last strip has waited for the device
    wait_on(reader_, next ? 1 : 0);
    slabs_.upload(slab_, ranges);
    return slabs_.on_device(slab_++, ranges);
  }

  std::vector<VolumePart> room_for(const Ranges& ranges) override {
    wait_on(writer_, 1);
    open_ = ranges;
    return strips_.on_device(strip_, ranges);
  }

  void write() override {
    strips_.download(strip_, open_);
    writer_.submit(
        [this, turn = strip_++, ranges = open_] { strips_.serve(turn, ranges, writers_); });
  }

  /// Given the seconds since its start.
  StreamTimes finish(double seconds) {
    const double computing = seconds - waiting_;
    writer_.wait();
    return {reader_.busy_seconds(), computing, writer_.busy_seconds()};
  }

 private:
  void start_reading(std::size_t turn, const Ranges& ranges) {
    reader_.submit([this, turn, ranges] { slabs_.serve(turn, ranges, readers_); });
  }

  void wait_on(Worker& worker, std::size_t unfinished) {
    const Stopwatch watch;
    worker.wait(unfinished);
    waiting_ += watch.seconds();
  }

  const Device& device_;
  const std::map<std::string, BoxReader>& readers_;
  const std::map<std::string, BoxWriter>& writers_;
  BoxBuffers slabs_;
  BoxBuffers strips_;
  std::size_t slab_ = 0;
  std::size_t strip_ = 0;
  Ranges open_{};
  double waiting_ = 0;
  // Last, so that they have ended before their buffers go.
  Worker reader_;
  Worker writer_;
};

}  // namespace

StreamTimes stream_windows(Slider& slider, const Triple& volume,
                           const std::map<std::string, BoxReader>& inputs,
                           const std::map<std::string, BoxWriter>& outputs) {
  const Stopwatch watch;
  slider.ranks().together([&] {
    check_callbacks("inputs", inputs, slider.inputs(volume));
    check_callbacks("outputs", outputs, slider.outputs(volume));
  });
  const WindowPlan plan = slider.plan(volume, true);
  StreamTimes times;
  slider.ranks().until_one_fails([&] {
    StreamedTraffic traffic(slider, volume, plan, inputs, outputs);
    slider.run(plan, traffic);
    times = traffic.finish(watch.seconds());
  });
  slider.ranks().together([&] { slider.report(1); });
  times.total = watch.seconds();
  return times;
}

}  // namespace voxfuse::detail
