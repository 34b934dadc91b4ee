// An output that is written box by box. HDF5 lays out the file and closes it first, so the values
// go to their places without it, from any thread or process.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>
#include <voxfuse/graph.hpp>

#include "boxes/encoding.hpp"
#include "common/pieces.hpp"
#include "hdf5/output_file.hpp"

namespace voxfuse::io::detail {

struct OutputDataset {
  std::string name;
  Shape shape;         ///< that boxes refer to
  Shape stored_shape;  ///< which may lack axes of one element
  StoredType type;
  bool has_channels = true;  ///< unlike labels
  std::int64_t offset = 0;   ///< in the file, once it is laid out
};

using OutputDatasets = std::vector<OutputDataset>;

/// The datasets that hold a graph's outputs.
[[nodiscard]] OutputDatasets datasets_for(const std::vector<Graph::Port>& outputs);

[[nodiscard]] double stored_bytes(const OutputDatasets& datasets);

/// A new file with room for its datasets. Before `commit` it lacks its name and HDF5's signature.
class ReservedFile {
 public:
  /// Sets the datasets' offsets. `describe` may add attributes.
  ReservedFile(const Path& file, OutputDatasets& datasets,
               const std::function<void(OutputFile&)>& describe = {});

  [[nodiscard]] const PendingFile& pending() const noexcept { return file_.pending(); }
  /// HDF5 can open it only while it is signed.
  void set_signed(bool is_signed) const;
  void commit();

 private:
  std::string name_;
  OutputFile file_;
};

/// The values as a file of this type holds them: they themselves, or a copy in `buffer`.
[[nodiscard]] const void* as_stored(const void* values, std::int64_t count,
                                    const Encoding& encoding, StoredType type,
                                    std::vector<std::byte>& buffer);

/// Writes into a reserved file.
class BoxOutput {
 public:
  /// `name` is the file's final one, for messages.
  BoxOutput(const Path& reserved, std::string name, const Encoding& encoding);
  BoxOutput(const BoxOutput&) = delete;
  BoxOutput& operator=(const BoxOutput&) = delete;
  ~BoxOutput();

  /// From row-major memory that holds just that box.
  void write(const OutputDataset& dataset, const Box& box, const void* values) const;
  /// Waits until all is on the disk.
  void flush() const;

 private:
  std::string name_;
  Encoding encoding_;
  int descriptor_;
};

}  // namespace voxfuse::io::detail
