// The tiled Winograd kernel for products that another engine has left in the workspace.
#pragma once

#include "tiled/winograd_kernel.hpp"
#include "unfused/chunks.hpp"

namespace voxfuse::detail::unfused {

template <class M>
struct CollectKernel : tiled::WinogradKernel<M> {
  TensorRef products;
  int first_band = 0;

  template <class Team>
  KOKKOS_FORCEINLINE_FUNCTION void operator()(const Team& team) const {
    const tiled::Tiling& tiling = this->tiling;
    const Boxes& boxes = tiling.boxes;
    int band = team.league_rank();
    tiled::Job job{};
    job.box.w = boxes.along_w.peel(band);
    job.box.d = boxes.stacks.peel(band) * boxes.stack;
    job.block = tiling.blocks_per_group.peel(band);
    job.group = tiling.groups.peel(band);
    job.sample = first_band + band;
    job.box.h = boxes.along_h.peel(job.sample);

    auto* const scratch = team_scratch<float>(team, tiling.scratch_bytes);

    VOXFUSE_KEEP_LOOP
    for (const int end = boxes.stack_end(job.box); job.box.d < end; ++job.box.d) {
      tiled::Threads<M> threads;
      threads.clear();
      threads.each(team, tiling, [&](int /*thread*/, const tiled::Role& role, tiled::Sums& points) {
        load(job, band, role, points);
      });

      this->end_box(team, job, scratch, threads);
    }
  }

  /// What lies outside the output stays zero.
  KOKKOS_FORCEINLINE_FUNCTION void load(const tiled::Job& job, int band, const tiled::Role& role,
                                        tiled::Sums& points) const {
    const tiled::Tiling& tiling = this->tiling;
    const Index3 first = tiling.boxes.first_cell(job.box);
    const Index3 strip = tiling.strips.cell(role.strip);
    const Index3 place{first.d + strip.d, band, first.w + strip.w * tiled::strip_voxels};
    const int channel = job.block * tiling.block_channels + role.channel(tiling, role.point);
    const int voxels = tiling.boxes.cells.w - place.w;
    if (channel >= tiling.out_channels || place.d >= tiling.boxes.cells.d || voxels <= 0) return;
    const float* const source =
        products.at<const float>(0, job.group * tiling.out_channels + channel, place);
    const int second_quad = voxels > 4 ? 4 : 0;
    VOXFUSE_UNROLL
    for (int point = 0; point < tiled::filter_points; ++point) {
      const float* const row = source + point * static_cast<int>(products.n);
      const Quad<float> quads[] = {quad_at(row), quad_at(row + second_quad)};
      VOXFUSE_UNROLL
      for (int i = 0; i < tiled::strip_voxels; ++i) points[point][i] = quads[i / 4].lane[i % 4];
    }
    if (voxels >= tiled::strip_voxels) return;
    VOXFUSE_UNROLL
    for (auto& row : points) {
      VOXFUSE_UNROLL
      for (int i = 1; i < tiled::strip_voxels; ++i) row[i] = i < voxels ? row[i] : 0;
    }
  }
};

}  // namespace voxfuse::detail::unfused
