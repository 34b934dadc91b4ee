// Gives each team a sample, a box and a share of the output channels.
#pragma once

#include "engines/boxing.hpp"
#include "graph/geometry.hpp"
#include "kernel/team.hpp"

namespace voxfuse::detail::host {

class League {
 public:
  struct Place {
    int sample;
    Index3 box;
    int share;
  };

  League(const Geometry& geometry, Index3 box, int shares)
      : boxes_(make_boxes(geometry.output(), {1, 1, 1}, box, 1)),
        shares_(shares),
        size_(league_size(league_size(boxes_.slice_count()) * std::int64_t{geometry.samples})),
        // Neighbouring teams should read the same input or the same weights, whichever is larger.
        shares_input_(geometry.groups == 1 &&
                      1.0 * geometry.samples * static_cast<double>(geometry.input().volume()) >
                          1.0 * geometry.out_channels *
                              static_cast<double>(geometry.kernel().volume())) {
    size_ = league_size(std::int64_t{size_} * shares);
  }

  [[nodiscard]] const Boxes& boxes() const { return boxes_; }
  [[nodiscard]] int size() const { return size_; }

  [[nodiscard]] Place place_of(int team) const {
    const int per_share = size_ / shares_;
    int rest = shares_input_ ? team / shares_ : team % per_share;
    const Index3 box = boxes_.peel(rest);
    return {rest, box, shares_input_ ? team % shares_ : team / per_share};
  }

 private:
  Boxes boxes_;
  int shares_;
  int size_;
  bool shares_input_;
};

}  // namespace voxfuse::detail::host
