// The part of sliding windows that does not depend on the execution space.
#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <string>
#include <vector>
#include <voxfuse/detail/owned.hpp>
#include <voxfuse/detail/plan_base.hpp>
#include <voxfuse/graph.hpp>
#include <voxfuse/stream_options.hpp>
#include <voxfuse/window_options.hpp>

namespace voxfuse::detail {

class Peers;
class Slider;

/// A `volume` is the extents d, h and w. Its tensors and boxes have the axes (n, c, d, h, w).
class SlidingBase {
 public:
  /// On tensors of any layout that the device reaches, which may lack axes of one element. Labels
  /// may go to integers. It allocates, and returns when all is done.
  void execute(NamedList<NamedInput> inputs, NamedList<NamedOutput> outputs) const;
  /// As for a `StreamedNetwork`.
  StreamTimes execute(const Triple& volume, const std::map<std::string, BoxReader>& inputs,
                      const std::map<std::string, BoxWriter>& outputs) const;

  [[nodiscard]] std::vector<Graph::Port> inputs(const Triple& volume) const;
  [[nodiscard]] std::vector<Graph::Port> outputs(const Triple& volume) const;
  /// The most that it holds at once with readers and writers, the packed weights included.
  [[nodiscard]] std::size_t memory_bytes(const Triple& volume) const;
  [[nodiscard]] std::size_t constant_bytes() const;
  /// The windows and the first model's passes. For people, not parsers.
  [[nodiscard]] std::string describe(const Triple& volume) const;

 protected:
  /// With `peers`, each of them takes a part of the volume, and all make every call together.
  SlidingBase(std::shared_ptr<const Device> device, const std::vector<Graph>& models,
              const WindowOptions& options, std::shared_ptr<Peers> peers = {});

 private:
  Owned<Slider> slider_{"windows"};
};

}  // namespace voxfuse::detail
