// Packs weights in the order in which a `Product` reads them.
#pragma once

#include <cstddef>
#include <cstring>

#include "host/routines.hpp"

namespace voxfuse::detail::host {

/// Writes `weight_of(row, term)` for all rows and terms, and moves `next` past them.
template <class T = float, class Weights>
void pack_product(std::byte*& next, const Routines& routines, int rows, int terms, int chain,
                  const Weights& weight_of) {
  for (int first_term = 0, end_term = 0; first_term < terms; first_term = end_term) {
    end_term += next_share(terms - first_term, chain);
    for (int first_row = 0, end_row = 0; first_row < rows; first_row = end_row) {
      end_row += next_share(rows - first_row, routines.tile_rows);
      for (int term = first_term; term < end_term; ++term) {
        for (int row = first_row; row < end_row; ++row, next += sizeof(T)) {
          const auto weight = static_cast<T>(weight_of(row, term));
          std::memcpy(next, &weight, sizeof(T));
        }
      }
    }
  }
}

}  // namespace voxfuse::detail::host
