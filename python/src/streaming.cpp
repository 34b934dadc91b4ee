// A streamed network between Python's readers and writers. Values pass in pieces that Python owns,
// as it may keep them.
#include <nanobind/stl/filesystem.h>

#include <cstring>
#include <voxfuse/detail/streamed_base.hpp>

#include "bindings.hpp"
#include "common/pieces.hpp"

namespace voxfuse::python {
namespace {

namespace boxes = io::detail;

/// An array that can be sliced: `voxfuse._streaming.Volume`.
class Volume {
 public:
  Volume(nb::handle volume, const Graph::Port& port)
      : volume_(volume),
        port_(port.spec),
        shape_(shape_of(nb::cast<Numbers>(volume.attr("shape")))),
        chunks_(shape_of(nb::cast<Numbers>(volume.attr("chunks")))) {
    if (!boxes::differ_in_unit_axes(shape_, port_.shape)) {
      throw Error(
          "output " + boxes::in_quotes(port.name),
          "has shape " + to_string(port_.shape) + ", but its array has " + to_string(shape_));
    }
  }

  /// With the port's axes.
  [[nodiscard]] Shape chunks() const {
    return boxes::with_axes_of(port_.shape, boxes::all_of(chunks_), shape_).extents;
  }

  void read(const Box& box, void* values) const {
    for_each_piece(box, [&](const Box& whole, const Box& piece) {
      const nb::object read = volume_.attr("read")(tuple_of(piece.start), tuple_of(piece.extents));
      const char* const given = memory_of(read);
      boxes::for_each_run(whole, piece, [&](const boxes::BoxRun& run) {
        std::memcpy(static_cast<char*>(values) + in_bytes(run.in_whole),
                    given + in_bytes(run.in_part), in_bytes(run.count));
      });
    });
  }

  void write(const Box& box, const void* values) const {
    for_each_piece(box, [&](const Box& whole, const Box& piece) {
      const nb::object fresh = volume_.attr("empty")(tuple_of(piece.extents));
      char* const taken = memory_of(fresh);
      boxes::for_each_run(whole, piece, [&](const boxes::BoxRun& run) {
        std::memcpy(taken + in_bytes(run.in_part),
                    static_cast<const char*>(values) + in_bytes(run.in_whole), in_bytes(run.count));
      });
      volume_.attr("write")(tuple_of(piece.start), fresh);
    });
  }

 private:
  /// It lasts as long as the object.
  static char* memory_of(nb::handle array) {
    using Dense = nb::ndarray<nb::ro, nb::c_contig, nb::device::cpu>;
    return static_cast<char*>(const_cast<void*>(nb::cast<Dense>(array, /*convert=*/false).data()));
  }

  [[nodiscard]] std::size_t in_bytes(std::int64_t elements) const {
    return static_cast<std::size_t>(elements) * size_of(port_.type);
  }

  /// With the array's axes, and the GIL.
  template <class Visit>
  void for_each_piece(const Box& box, const Visit& visit) const {
    const Box whole = boxes::with_axes_of(shape_, box, port_.shape);
    const boxes::BoxChunks pieces(
        whole, chunks_, std::max<std::int64_t>(boxes::piece_elements / chunks_.elements(), 1));
    for (std::int64_t i = 0; i < pieces.size(); ++i) {
      const nb::gil_scoped_acquire held;
      visit(whole, pieces[i]);
    }
  }

  nb::handle volume_;
  TensorSpec port_;
  Shape shape_;
  Shape chunks_;
};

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
  std::map<std::string, BoxReader> readers;
  for (const Graph::Port& port : graph.inputs()) {
    const Volume volume(sources[port.name.c_str()], port);
    if (volume.chunks().elements() > 1) options.chunks[port.name] = volume.chunks();
    readers[port.name] = [volume](const Box& box, void* values) { volume.read(box, values); };
  }
  std::map<std::string, BoxWriter> writers;
  for (const Graph::Port& port : graph.outputs()) {
    const Volume volume(targets[port.name.c_str()], port);
    writers[port.name] = [volume](const Box& box, const void* values) {
      volume.write(box, values);
    };
  }
  run(place, [&] { PlacedStream(place, graph, options).execute(readers, writers); });
}

}  // namespace

void bind_streaming(nb::module_& module) {
  using nb::arg;
  module.def("stream", stream, arg(), arg(), arg(), arg(), arg().none(), arg().none(), arg(),
             arg());
}

}  // namespace voxfuse::python
