// The part of a streamed network that does not depend on the execution space.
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

namespace voxfuse::detail {

class Peers;
class Streamer;

[[nodiscard]] std::size_t free_memory_of(const Device& device);

class StreamedBase {
 public:
  /// Takes one reader for each input and one writer for each output, and returns when all is
  /// written. Each output element is written once. What a reader or a writer throws is rethrown.
  StreamTimes execute(const std::map<std::string, BoxReader>& inputs,
                      const std::map<std::string, BoxWriter>& outputs) const;

  /// Those of the graph.
  [[nodiscard]] const std::vector<Graph::Port>& inputs() const;
  [[nodiscard]] const std::vector<Graph::Port>& outputs() const;
  /// The most that `execute` allocates at once, and the most that it keeps in the scratch folder.
  [[nodiscard]] std::size_t memory_bytes() const;
  [[nodiscard]] std::size_t scratch_bytes() const;
  /// The sweeps and their blocks. For people, not parsers.
  [[nodiscard]] std::string describe() const;

 protected:
  /// With `peers`, each of them takes a part of the volume.
  StreamedBase(std::shared_ptr<const Device> device, const Graph& graph,
               const StreamOptions& options, std::shared_ptr<Peers> peers = {});

 private:
  Owned<const Streamer> streamer_{"network"};
};

}  // namespace voxfuse::detail
