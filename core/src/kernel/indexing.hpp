// Index arithmetic that kernels and the planner share.
#pragma once

#include <cstdint>

#include "kernel/compat.hpp"
#include "tensor/extents.hpp"

namespace voxfuse::detail {

struct Division {
  int quotient;
  int remainder;
};

/// Divides any non-negative int by a fixed one with a multiplication, as GPUs have no divider.
class Divider {
 public:
  Divider() = default;
  explicit Divider(int divisor) : divisor_(divisor) {
    while ((std::int64_t{1} << (shift_ - 31)) < divisor) ++shift_;
    magic_ = static_cast<std::uint32_t>(divide_up(std::uint64_t{1} << shift_, divisor));
  }

  [[nodiscard]] KOKKOS_FORCEINLINE_FUNCTION int divisor() const { return divisor_; }

  [[nodiscard]] KOKKOS_FORCEINLINE_FUNCTION Division operator()(int value) const {
    const auto product = std::uint64_t{static_cast<std::uint32_t>(value)} * magic_;
    const auto quotient = static_cast<int>(product >> shift_);
    return {quotient, value - quotient * divisor_};
  }

  /// Takes the fastest digit off a mixed-radix number.
  KOKKOS_FORCEINLINE_FUNCTION int peel(int& value) const {
    const Division division = (*this)(value);
    value = division.quotient;
    return division.remainder;
  }

 private:
  int divisor_ = 1;
  int shift_ = 31;
  std::uint32_t magic_ = 1U << 31U;
};

/// Numbers the cells of a box row by row.
struct RowMajor {
  Divider pitch{};  ///< cells in a row
  Divider rows{};   ///< rows in a plane

  RowMajor() = default;
  explicit RowMajor(Index3 box) : pitch(box.w), rows(box.h) {}

  [[nodiscard]] KOKKOS_FORCEINLINE_FUNCTION Index3 cell(int number) const {
    const Division in_row = pitch(number);
    const Division in_plane = rows(in_row.quotient);
    return {in_plane.quotient, in_plane.remainder, in_row.remainder};
  }
};

/// `index * stride` for an index that is not negative, which spares a GPU the sign extension.
KOKKOS_FORCEINLINE_FUNCTION std::int64_t stride_times(int index, std::int64_t stride) {
  return std::int64_t{static_cast<std::uint32_t>(index)} * stride;
}

/// How a tensor holds its values: as the type that kernels compute in, or in two bytes.
enum class Storage { native, float16, bfloat16 };

/// Device memory seen as (n, c, d, h, w). Strides count elements; 0 broadcasts.
struct TensorRef {
  void* data = nullptr;
  std::int64_t n = 0;
  std::int64_t c = 0;
  std::int64_t d = 0;
  std::int64_t h = 0;
  std::int64_t w = 0;
  Storage storage = Storage::native;

  [[nodiscard]] KOKKOS_FORCEINLINE_FUNCTION bool varies_by_voxel() const {
    return (d | h | w) != 0;
  }

  [[nodiscard]] KOKKOS_FORCEINLINE_FUNCTION std::int64_t offset(Index3 voxel) const {
    return stride_times(voxel.d, d) + stride_times(voxel.h, h) + stride_times(voxel.w, w);
  }

  template <class T>
  [[nodiscard]] KOKKOS_FORCEINLINE_FUNCTION T* at(int sample, int channel) const {
    return static_cast<T*>(data) + (stride_times(sample, n) + stride_times(channel, c));
  }

  template <class T>
  [[nodiscard]] KOKKOS_FORCEINLINE_FUNCTION T* at(int sample, int channel, Index3 voxel) const {
    return at<T>(sample, channel) + offset(voxel);
  }
};

/// Four neighbours that move with one instruction.
template <class T>
struct alignas(16) Quad {
  T lane[4];
};

template <class T>
KOKKOS_FORCEINLINE_FUNCTION Quad<T>& quad_at(T* aligned) {
  return *reinterpret_cast<Quad<T>*>(aligned);
}

template <class T>
KOKKOS_FORCEINLINE_FUNCTION const Quad<T>& quad_at(const T* aligned) {
  return *reinterpret_cast<const Quad<T>*>(aligned);
}

template <class T, int Count>
KOKKOS_FORCEINLINE_FUNCTION void read_quads(T (&values)[Count], const T* aligned) {
  VOXFUSE_UNROLL
  for (int first = 0; first < Count; first += 4) {
    const Quad<T> quad = quad_at(aligned + first);
    VOXFUSE_UNROLL
    for (int lane = 0; lane < 4; ++lane) values[first + lane] = quad.lane[lane];
  }
}

}  // namespace voxfuse::detail
