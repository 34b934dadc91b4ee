#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>
#include <voxfuse/box.hpp>

#include "common/numbers.hpp"
#include "common/paths.hpp"
#include "common/pieces.hpp"
#include "hdf5/handle.hpp"
#include "hdf5/packing.hpp"

namespace voxfuse::io::detail {

/// Whether it stands for a netCDF dimension, which has a length but no values.
[[nodiscard]] bool is_netcdf_dimension(hid_t dataset, const std::string& name);

/// The selection of a box, in a copy of the dataset's space. Empty if HDF5 fails.
[[nodiscard]] Handle select_box(hid_t dataset, const Box& box);
/// The space of row-major memory. Empty if HDF5 fails.
[[nodiscard]] Handle memory_space(const Shape& shape);

/// A dataset of numbers. Anything else is refused when it is opened.
class Dataset {
 public:
  /// It was opened at `path` from `root`. `name` is "FILE:/path", for messages. `sources` are the
  /// files on the way to it.
  Dataset(Handle handle, Handle root, std::string path, std::string name, Paths sources);
  /// Fills a box with decoded values, and returns how many were missing.
  using Reader = std::function<std::int64_t(const Box& box, double* values)>;
  /// A *derived* one has no `id`: it is of another format, or rearranges other datasets.
  Dataset(std::string name, const Shape& shape, std::string type, Paths sources, Reader reader,
          const Shape& grain = {});

  [[nodiscard]] const std::string& name() const noexcept { return name_; }
  [[nodiscard]] const Shape& shape() const noexcept { return shape_; }
  /// Before `restore_rank`.
  [[nodiscard]] const Shape& stored_shape() const noexcept { return stored_shape_; }
  [[nodiscard]] hid_t id() const noexcept { return handle_->id(); }
  [[nodiscard]] bool is_derived() const noexcept { return reader_ != nullptr; }
  /// The shape of the pieces that are best read whole.
  [[nodiscard]] Shape grain() const;
  /// Of whole grains.
  [[nodiscard]] BoxChunks pieces_of(const Box& box) const;
  [[nodiscard]] std::size_t element_bytes() const noexcept { return element_bytes_; }
  /// As stored, such as "int16".
  [[nodiscard]] const std::string& type() const noexcept { return type_; }
  /// Whether it is stored as floats of more than 32 bits.
  [[nodiscard]] bool is_wide_float() const noexcept {
    return is_float_ && element_bytes_ > sizeof(float);
  }
  [[nodiscard]] const Packing& packing() const noexcept { return packing_; }
  /// Every file that reading it touches, through links, virtual sources and raw storage.
  [[nodiscard]] const Paths& sources() const noexcept { return sources_; }

  /// MATLAB has no vectors, and leaves out the leading extents of 1 of an array that it saves.
  /// Gives such a dataset `rank` axes, if it can, and leaves any other as it is.
  void restore_rank(std::size_t rank);

  /// HDF5 keeps each source of a virtual dataset open once it has read it, at half a megabyte a
  /// file.
  void close_sources() const;

  /// Fills row-major host memory with the decoded values, and returns how many were missing.
  /// Throws at a finite value that would be infinite in the type that it is meant for.
  std::int64_t read(float* values, const FloatRange& range = float32_range) const {
    return read(all_of(stored_shape_), values, range);
  }
  std::int64_t read(double* values) const { return read(all_of(stored_shape_), values); }
  /// Likewise for a box of the stored shape.
  std::int64_t read(const Box& box, float* values, const FloatRange& range) const;
  std::int64_t read(const Box& box, double* values) const;
  /// The values before decoding.
  [[nodiscard]] std::vector<double> read_stored() const;

 private:
  template <class T>
  std::int64_t read_derived(const Box& box, T* values, const FloatRange& range) const;
  void read_as(const Box& box, hid_t memory_type, void* values) const;
  void read_stored(const Box& box, double* values) const;
  [[nodiscard]] std::vector<double> read_stored(const Box& box) const;
  void check_range(long double value, const FloatRange& range) const;
  template <class Stored, class T>
  std::int64_t decode(const Stored* stored, std::int64_t count, T* values,
                      const FloatRange& range) const;

  std::shared_ptr<Handle> handle_;  ///< that copies share, so that it can really be closed
  Handle root_;
  std::string path_;
  std::string name_;
  Shape stored_shape_;
  Shape shape_;
  std::string type_;
  std::size_t element_bytes_ = 0;
  bool is_float_ = false;
  bool is_matlab_array_ = false;
  Packing packing_;
  Paths sources_;
  Reader reader_;
  Shape grain_;  ///< if it is derived
};

}  // namespace voxfuse::io::detail
