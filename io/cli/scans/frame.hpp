// Where a scan's voxels lie in the world, as far as its file says.
#pragma once

#include <array>
#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "hdf5/dataset.hpp"
#include "storage.hpp"

namespace voxfuse::cli {

/// From (i, j, k, 1) to millimetres, row by row. The index i is a file's last axis.
using Affine = std::array<double, 16>;

/// The fields of a NIfTI header that place its voxels, which an output gets as they are.
struct NiftiFrame {
  int version = 1;
  std::array<double, 4> pixdim{1, 1, 1, 1};
  int units = 0;
  int qform_code = 0;
  std::array<double, 6> qform{};  ///< the quaternion's b, c and d, and the offset
  int sform_code = 0;
  std::array<double, 12> sform{};
};

/// A netCDF dimension, or another of HDF5's dimension scales.
struct Coordinate {
  std::string name;
  Handle scale;
};

/// Its lists follow the file's order of the voxel axes.
struct Frame {
  Shape voxels{};  ///< as the model has them
  /// For each of the file's voxel axes, which of the model's it is.
  std::vector<std::size_t> order{};
  std::string letters{};  ///< of "zyx", if the file has ilastik's tags
  std::optional<NiftiFrame> nifti{};
  std::optional<Affine> affine{};
  std::vector<double> element_size_um{};
  std::vector<Coordinate> coordinates{};

  [[nodiscard]] bool places_voxels() const {
    return nifti || affine || !element_size_um.empty() || !coordinates.empty();
  }
  /// Whether an output of this shape has the scan's voxels.
  [[nodiscard]] bool fits(const Shape& shape) const {
    return !voxels.empty() && shape.size() >= voxels.size() &&
           std::equal(voxels.begin(), voxels.end(), shape.end() - voxels.size());
  }
};

}  // namespace voxfuse::cli
