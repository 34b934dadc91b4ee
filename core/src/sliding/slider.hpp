// Takes the windows through a volume, region by region.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>
#include <voxfuse/stream_options.hpp>

#include "sliding/placement.hpp"
#include "sliding/predictor.hpp"
#include "streaming/ranks.hpp"

namespace voxfuse::detail {

/// Where the inputs come from, and where the results go.
class WindowTraffic {
 public:
  virtual ~WindowTraffic() = default;

  /// The device's copy of each input. `next` will be asked for after it, unless it is null.
  virtual std::vector<VolumePart> read(const Ranges& ranges, const Ranges* next) = 0;
  /// Room for each output, until `write`.
  virtual std::vector<VolumePart> room_for(const Ranges& ranges) = 0;
  virtual void write() {}
};

struct WindowPlan {
  WindowPlaces places;
  WindowDivision division{};
  /// The most that is read, and written, at once.
  Ranges slab{};
  Ranges strip{};
  std::size_t bytes = 0;
};

class Slider {
 public:
  Slider(std::shared_ptr<const Device> device, const std::vector<Graph>& models,
         WindowOptions options, std::shared_ptr<Peers> peers);

  [[nodiscard]] const Device& device() const { return *device_; }
  [[nodiscard]] const Ranks& ranks() const { return ranks_; }
  [[nodiscard]] const Predictor& predictor() const { return *predictor_; }
  [[nodiscard]] std::vector<Graph::Port> inputs(const Triple& volume) const;
  [[nodiscard]] std::vector<Graph::Port> outputs(const Triple& volume) const;

  /// Throws if the budget is too small. With `streams`, it allows for `stream_windows`' buffers.
  [[nodiscard]] WindowPlan plan(const Triple& volume, bool streams) const;
  /// This rank's regions. It returns when the device is done.
  void run(const WindowPlan& plan, WindowTraffic& traffic);
  void report(double share) const;

 private:
  void measure(WindowPlan& plan, const Triple& volume, const RegionSize& size, bool streams) const;

  std::shared_ptr<const Device> device_;
  WindowOptions options_;
  Ranks ranks_;
  std::unique_ptr<Predictor> predictor_;
};

/// Of row-major boxes of all these ports, one after another. The last is their end.
std::vector<std::size_t> offsets_of_boxes(const std::vector<Graph::Port>& ports,
                                          const Ranges& ranges);

/// Is the `execute` with readers and writers.
StreamTimes stream_windows(Slider& slider, const Triple& volume,
                           const std::map<std::string, BoxReader>& inputs,
                           const std::map<std::string, BoxWriter>& outputs);

}  // namespace voxfuse::detail
