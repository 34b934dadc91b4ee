// Where Winograd's method may run. It spreads the rounding errors of a tile's largest inputs over
// all the tile's outputs, while the contract allows each output an error in proportion to its own
// window. So a tile is admitted only if, for each of its windows,
//
//   sum |x| over the window  >=  sqrt(least_terms * sum x^2 over the window)
//                                + sqrt(sum share * x^2 over the tile)
//
// The first root is as much of the input as could meet only small weights, and the second is the
// error, in units of the bound. Each x is an input times its channel's scale. A tile of zeros is
// admitted too; NaN, infinity and squares outside float's range are not.
#pragma once

#include "kernel/compat.hpp"

namespace voxfuse::detail::winograd {

inline constexpr int most_points = 8;

/// What the weights and the filters ask of the input. survey.hpp works it out.
struct alignas(16) Rule {
  float least_terms;
  /// The share of a position in the tile is the product of these two.
  float plane_shares[most_points];
  float row_shares[most_points];
};

/// Of some scaled inputs. `T` is a float, or a vector of them.
template <class T>
struct Mass {
  T magnitudes;
  T squares;

  KOKKOS_FORCEINLINE_FUNCTION void operator+=(const Mass& other) {
    magnitudes += other.magnitudes;
    squares += other.squares;
  }
};

/// Applies the rule to one tile.
template <class M, class T>
class TileTest {
 public:
  /// `error` is the root over the tile.
  KOKKOS_FORCEINLINE_FUNCTION TileTest(const Rule& rule, T error)
      : least_terms_(rule.least_terms), error_(M::max(error, T(least_magnitude))) {}

  KOKKOS_FORCEINLINE_FUNCTION void include(const Mass<T>& window) {
    const T spare = M::max(window.magnitudes - error_, T(0));
    margin_ = M::min(margin_, spare * spare - least_terms_ * window.squares - least_square);
    total_ += window.magnitudes;
  }

  /// Negative or NaN unless the tile is admitted.
  [[nodiscard]] KOKKOS_FORCEINLINE_FUNCTION T margin() const {
    return M::max(M::min(margin_, 1 / least_magnitude - total_), -total_);
  }

 private:
  static constexpr float least_magnitude = 1e-15F;
  static constexpr float least_square = least_magnitude * least_magnitude;

  float least_terms_;
  T error_;
  T margin_ = 0;
  T total_ = 0;
};

/// Beside a wave that an output channel's kernels suppress, its products dwarf its outputs, and so
/// would its errors. No rule on magnitudes foresees that, so a box is computed again where one
/// channel's products are this many times larger than for white noise.
inline constexpr float most_cancellation = 2;

}  // namespace voxfuse::detail::winograd
