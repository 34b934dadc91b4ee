// The correlator that every back end has.
#pragma once

#include <algorithm>
#include <string>

#include "engines/correlator.hpp"
#include "engines/device_facts.hpp"
#include "engines/portable/correlation_kernel.hpp"

namespace voxfuse::detail {

template <class ExecutionSpace>
class PortableCorrelator final : public Correlator {
 public:
  PortableCorrelator(const ExecutionSpace& exec, const DeviceFacts& facts, const Geometry& geometry,
                     ElementType type)
      : exec_(exec), type_(type), tiling_(tiling_for(geometry)) {
    constexpr int teams_in_turn = 16;            // on a multiprocessor, so that few idle at the end
    constexpr int teams_of_a_cpu = 64;           // whatever its threads
    constexpr std::int64_t fewest_voxels = 512;  // against which storing a part is cheap
    const std::int64_t tiles = std::int64_t{geometry.groups} * tiling_.row_blocks.divisor() *
                               tiling_.column_blocks.divisor();
    const std::int64_t wanted = facts.is_cpu ? teams_of_a_cpu : facts.in_all(teams_in_turn);
    tiling_.part_voxels =
        round_up(divide_up(tiling_.voxels, divide_up(wanted, tiles)), fewest_voxels);
    parts_ = static_cast<int>(divide_up(tiling_.voxels, tiling_.part_voxels));
    teams_ = league_size(tiles * parts_);
  }

  [[nodiscard]] std::string name() const override { return "portable"; }
  [[nodiscard]] int parts() const override { return parts_; }

  void launch(const TensorRef& outputs, const Loader& inputs, void* sums) const override {
    const auto launch_in = [&]<class T>(T* typed) {
      using Kernel = CorrelationKernel<Machine<ExecutionSpace>, T>;
      launch_teams<3>(label_, exec_, teams_, sizeof(typename Kernel::Scratch),
                      Kernel{tiling_, outputs, inputs, typed});
    };
    type_ == ElementType::float64 ? launch_in(static_cast<double*>(sums))
                                  : launch_in(static_cast<float*>(sums));
  }

 private:
  static CorrelationTiling tiling_for(const Geometry& geometry) {
    const auto taps = static_cast<int>(geometry.kernel().volume());
    const int columns = geometry.in_channels * taps;
    const Index3 voxels = geometry.output();
    return {.rows = geometry.out_channels,
            .columns = columns,
            .in_channels = geometry.in_channels,
            .column_blocks = Divider(divide_up(columns, CorrelationTiling::team_columns)),
            .row_blocks = Divider(divide_up(geometry.out_channels, CorrelationTiling::team_rows)),
            .groups = Divider(geometry.groups),
            .taps = Divider(taps),
            .kernel = RowMajor(geometry.kernel()),
            .stride = geometry.input_step(),
            .padding = geometry.along(&AxisGeometry::padding),
            .dilation = geometry.along(&AxisGeometry::dilation),
            .planes = Divider(voxels.d),
            .lines = Divider(voxels.h),
            .line_voxels = Divider(voxels.w),
            .voxels = geometry.samples * voxels.volume(),
            .part_voxels = 0};
  }

  ExecutionSpace exec_;
  ElementType type_;
  CorrelationTiling tiling_;
  int parts_ = 0;
  int teams_ = 0;
  std::string label_ = "voxfuse::correlate";
};

}  // namespace voxfuse::detail
