#pragma once

#include <atomic>
#include <cstdint>
#include <functional>

#include "boxes/encoding.hpp"
#include "common/pieces.hpp"
#include "hdf5/dataset.hpp"
#include "hdf5/layout.hpp"

namespace voxfuse::io::detail {

/// Reads boxes of a dataset, with memory that does not grow with them. Any threads may call it.
class BoxInput {
 public:
  /// Boxes have the axes of `shape`, which may add or leave out axes of one element.
  BoxInput(Dataset dataset, const Shape& shape, const Encoding& encoding);

  /// Fills row-major memory that holds just that box.
  void read(const Box& box, void* values) const;
  /// Hands over the box in stretches, each with its place in the box.
  using Visitor = std::function<void(std::int64_t first, std::int64_t count, const double* values)>;
  void visit(const Box& box, const Visitor& visitor) const;

  [[nodiscard]] const Dataset& dataset() const noexcept { return dataset_; }
  [[nodiscard]] const Shape& shape() const noexcept { return shape_; }
  /// With the axes of boxes. Empty unless the dataset is compressed.
  [[nodiscard]] Shape packed_chunk() const;
  /// The most that a read takes beside its target.
  [[nodiscard]] double working_bytes() const;

  [[nodiscard]] bool has_met_missing() const noexcept { return has_met_missing_; }
  /// Reads one of `parts` of the dataset again, as the boxes so far may have overlapped.
  [[nodiscard]] std::int64_t count_missing(int part, int parts) const;

 private:
  [[nodiscard]] bool is_plain() const;
  [[nodiscard]] bool has_many_sources() const;
  [[nodiscard]] Box stored_box(const Box& box) const;
  [[nodiscard]] BoxChunks pieces(const Box& stored) const;
  template <class T>
  std::int64_t read_piece(const Box& piece, std::vector<T>& values) const;
  template <class T, class Take>
  void read_runs(const Box& stored, const Take& take) const;
  void read_plain(const PlainValues& plain, const Box& stored, void* values) const;

  Dataset dataset_;
  Shape shape_;
  Encoding encoding_;
  DatasetLayout layout_;
  mutable std::atomic<bool> has_met_missing_ = false;
};

}  // namespace voxfuse::io::detail
