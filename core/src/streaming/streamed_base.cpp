#include <utility>
#include <voxfuse/detail/streamed_base.hpp>

#include "streaming/streamer.hpp"

namespace voxfuse::detail {

StreamedBase::StreamedBase(std::shared_ptr<const Device> device, const Graph& graph,
                           const StreamOptions& options, std::shared_ptr<Peers> peers)
    : streamer_(std::make_unique<Streamer>(std::move(device), graph, options, std::move(peers))) {}

StreamedBase::StreamedBase(StreamedBase&& other) noexcept = default;
StreamedBase& StreamedBase::operator=(StreamedBase&& other) noexcept = default;
StreamedBase::~StreamedBase() = default;

const Streamer& StreamedBase::streamer() const {
  if (!streamer_) throw Error("network", "was moved from");
  return *streamer_;
}

StreamTimes StreamedBase::execute(const std::map<std::string, BoxReader>& inputs,
                                  const std::map<std::string, BoxWriter>& outputs) const {
  return run_stream(streamer(), inputs, outputs);
}

const std::vector<Graph::Port>& StreamedBase::inputs() const { return streamer().inputs(); }

const std::vector<Graph::Port>& StreamedBase::outputs() const { return streamer().outputs(); }

std::size_t StreamedBase::memory_bytes() const { return streamer().memory_bytes(); }

std::size_t StreamedBase::scratch_bytes() const { return streamer().scratch_bytes(); }

std::string StreamedBase::describe() const { return streamer().describe(); }

}  // namespace voxfuse::detail
