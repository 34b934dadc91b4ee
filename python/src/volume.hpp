// Python's arrays as readers and writers. Values pass in pieces that Python owns, as it may keep
// them.
#pragma once

#include <cstring>
#include <voxfuse/graph.hpp>
#include <voxfuse/stream_options.hpp>

#include "bindings.hpp"
#include "common/pieces.hpp"

namespace voxfuse::python {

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

inline std::map<std::string, BoxReader> readers_of(const nb::dict& sources,
                                                   const std::vector<Graph::Port>& ports) {
  std::map<std::string, BoxReader> readers;
  for (const Graph::Port& port : ports)
    readers[port.name] = std::bind_front(&Volume::read, Volume(sources[port.name.c_str()], port));
  return readers;
}

inline std::map<std::string, BoxWriter> writers_of(const nb::dict& targets,
                                                   const std::vector<Graph::Port>& ports) {
  std::map<std::string, BoxWriter> writers;
  for (const Graph::Port& port : ports)
    writers[port.name] = std::bind_front(&Volume::write, Volume(targets[port.name.c_str()], port));
  return writers;
}

}  // namespace voxfuse::python
