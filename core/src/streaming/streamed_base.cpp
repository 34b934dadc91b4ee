#include <utility>
#include <voxfuse/detail/streamed_base.hpp>

#include "streaming/streamer.hpp"

namespace voxfuse::detail {

StreamedBase::StreamedBase(std::shared_ptr<const Device> device, const Graph& graph,
                           const StreamOptions& options, std::shared_ptr<Peers> peers) {
  streamer_.emplace(std::move(device), graph, options, std::move(peers));
}

StreamTimes StreamedBase::execute(const std::map<std::string, BoxReader>& inputs,
                                  const std::map<std::string, BoxWriter>& outputs) const {
  return run_stream(*streamer_, inputs, outputs);
}

const std::vector<Graph::Port>& StreamedBase::inputs() const { return streamer_->inputs(); }

const std::vector<Graph::Port>& StreamedBase::outputs() const { return streamer_->outputs(); }

std::size_t StreamedBase::memory_bytes() const { return streamer_->memory_bytes(); }

std::size_t StreamedBase::scratch_bytes() const { return streamer_->scratch_bytes(); }

std::string StreamedBase::describe() const { return streamer_->describe(); }

}  // namespace voxfuse::detail
