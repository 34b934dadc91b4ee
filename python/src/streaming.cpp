// A streamed network between Python's arrays.
#include <nanobind/stl/filesystem.h>

#include <voxfuse/detail/streamed_base.hpp>

#include "volume.hpp"

namespace voxfuse::python {
namespace {

struct PlacedStream : detail::StreamedBase {
  PlacedStream(const Place& place, const Graph& graph, const StreamOptions& options)
      : StreamedBase(place.device(), graph, options) {}
};

void stream(const Place& place, const Graph& graph, const nb::dict& sources,
            const nb::dict& targets, std::optional<std::size_t> memory,
            const std::optional<std::filesystem::path>& scratch, std::string_view math,
            nb::handle progress) {
  StreamOptions options{
      .memory = memory, .scratch = scratch.value_or(""), .math = math_named(math)};
  options.progress = [progress](double share) {
    const nb::gil_scoped_acquire held;
    progress(share);
  };
  for (const Graph::Port& port : graph.inputs()) {
    const Shape chunks = Volume(sources[port.name.c_str()], port).chunks();
    if (chunks.elements() > 1) options.chunks[port.name] = chunks;
  }
  const auto readers = readers_of(sources, graph.inputs());
  const auto writers = writers_of(targets, graph.outputs());
  run(place, [&] { PlacedStream(place, graph, options).execute(readers, writers); });
}

}  // namespace

void bind_streaming(nb::module_& module) {
  using nb::arg;
  module.def("stream", stream, arg(), arg(), arg(), arg(), arg().none(), arg().none(), arg(),
             arg());
}

}  // namespace voxfuse::python
