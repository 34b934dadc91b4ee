// Any layer as one of stride 1 from cells to cells. An output cell holds the phases of a
// transposed layer, and `fold` planes of them; the *places* of a cell are its voxels. Offsets count
// input voxels from `cell * input_step`.
#pragma once

#include <vector>

#include "graph/geometry.hpp"

namespace voxfuse::detail::cuda {

class CellAxis {
 public:
  static constexpr int no_tap = -1;

  CellAxis(const AxisGeometry& axis, bool transposed, int fold);

  /// The kernel index with which a place reads `offsets[offset_index]`.
  [[nodiscard]] int tap(int place, std::size_t offset_index) const {
    return taps_[place * offsets.size() + offset_index];
  }
  /// An offset is `residue + shift * input_step`.
  [[nodiscard]] int shift(std::size_t offset_index) const {
    return (offsets[offset_index] - offsets.front()) / input_step;
  }
  [[nodiscard]] int residue(std::size_t offset_index) const {
    return offsets[offset_index] - shift(offset_index) * input_step;
  }
  [[nodiscard]] int span() const { return shift(offsets.size() - 1); }
  /// The cells of zero padding that the end of one row and the start of the next can share.
  [[nodiscard]] int shared_zeros() const;

  int input;
  int step;
  int input_step;
  int cells;
  int places;
  std::vector<int> offsets{};   ///< that any place reads, rising; never empty
  std::vector<int> residues{};  ///< of these, rising

 private:
  std::vector<int> taps_;
};

struct Cells {
  Cells(const Geometry& geometry, int fold)
      : d(geometry.axes[0], geometry.transposed, fold),
        h(geometry.axes[1], geometry.transposed, 1),
        w(geometry.axes[2], geometry.transposed, 1) {}

  [[nodiscard]] Index3 along(int CellAxis::*field) const { return {d.*field, h.*field, w.*field}; }

  CellAxis d;
  CellAxis h;
  CellAxis w;
};

}  // namespace voxfuse::detail::cuda
