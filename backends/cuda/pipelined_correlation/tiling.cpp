#include "cuda/pipelined_correlation/tiling.hpp"

#include <algorithm>
#include <cmath>

#include "cuda/split/drift.hpp"

namespace voxfuse::detail::cuda::pipelined_correlation {
namespace {

// The cycles are fitted to 1,800 tilings of 24 layers on an H100, to within 11%.

/// For a box, of the consumer with the most steps.
double multiplying_cycles(const Tiling& tiling) {
  const bool corrects = !tiling.may_round;
  const double for_a_step = 64 + 10.0 * tiling.units + (tiling.box.w < 8 ? 26 : 0);
  const int half = divide_up(tiling.step_count, 2 * steps_at_once) * steps_at_once;
  const int steps = tiling.products() / 2 * tiling.step_count + tiling.products() % 2 * half;
  const int chains = divide_up(tiling.step_count, tiling.chain_steps) + int{corrects};
  return 1800 + steps * (corrects ? 3 : 1) * for_a_step +
         120.0 * divide_up(tiling.products(), consumers) * chains;
}

double staging_cycles(const Tiling& tiling, const StagedFactor& factor, const Divider& channels,
                      bool has_channels_last) {
  const bool copies =
      !tiling.splits && has_channels_last && channels.divisor() % Tiling::octet == 0;
  const int rounds = divide_up(
      factor.cells, group_threads / factor.octets * (copies ? copied_at_once : loaded_at_once));
  const double for_a_row =
      has_channels_last ? 0.4 : 2.0 * factor.octets;  // short ones waste sectors
  return rounds * (tiling.splits ? 1250.0 : 1000.0) + 1.1 * factor.cells +
         for_a_row * factor.d.cells * factor.h.cells;
}

double cycles_of(const Tiling& tiling, const Gpu& gpu, const CorrelationProblem& problem) {
  const double staging =
      (tiling.splits ? 3000 : 900) +
      staging_cycles(tiling, tiling.outputs, tiling.out_channels,
                     problem.outputs_have_channels_last) +
      staging_cycles(tiling, tiling.inputs, tiling.in_channels, problem.inputs_have_channels_last);
  const double box = std::cbrt(std::pow(multiplying_cycles(tiling), 3) + std::pow(staging, 3));
  const double totals = 1.0 * tiling.columns() * tiling.outputs.octets * Tiling::octet;
  return divide_up(tiling.teams, gpu.multiprocessors) *
         (divide_up(tiling.box_count, tiling.parts) * box + staging + 0.67 * totals);
}

/// The pitches spread the stores of a voxel's channels over the banks of scratch.
bool fit_scratch(Tiling& tiling, const Gpu& gpu) {
  StagedFactor& outputs = tiling.outputs;
  StagedFactor& inputs = tiling.inputs;
  outputs.pitch = tiling.plane_steps * step_voxels + 2;
  inputs.pitch = round_up(inputs.cells - 1, 8) + 2;
  inputs.first = outputs.d.cells * outputs.octets * outputs.pitch;
  // Columns past the last bank read on, and are dropped.
  const int read = ((tiling.box.d - 1) * outputs.octets + 2 * tiling.units) * outputs.pitch;
  tiling.piece_entries =
      round_up(std::max(inputs.first + inputs.octets * inputs.pitch, read), 8) + 1;
  tiling.first_slot = header_bytes + (outputs.cells + inputs.cells) * Tiling::entry_bytes;
  tiling.slot_bytes = (tiling.splits ? 2 : 1) * tiling.piece_entries * Tiling::entry_bytes;
  tiling.slots =
      std::min((gpu.large_scratch_bytes - tiling.first_slot) / tiling.slot_bytes, most_slots);
  const int table = outputs.octets * Tiling::octet * (tiling.columns() + 1) * int{sizeof(float)};
  tiling.scratch_bytes =
      std::max(tiling.first_slot + tiling.slots * tiling.slot_bytes, header_bytes + table);
  return tiling.slots >= 2 && tiling.scratch_bytes <= gpu.large_scratch_bytes;
}

/// Equal terms all round one way, so a total in float takes few.
int most_boxes(const Tiling& tiling) {
  if (tiling.may_round) return 2048;
  return Tiling::most_terms / (divide_up(tiling.step_count, tiling.chain_steps) + 1);
}

/// False if the box spans too many positions.
bool set_shifts(Tiling& tiling) {
  for (int power = 0; power < 3; ++power) {
    const int steps = 1 << power;
    const Index3 by = tiling.outputs.numbering.cell(steps * step_voxels);
    tiling.shifts[power] = {by, tiling.inputs.number_of(by) * Tiling::entry_bytes,
                            by.d * tiling.outputs.octets * tiling.outputs.pitch +
                                steps % tiling.plane_steps * step_voxels};
  }
  const auto reach_of = [](const StagedRuns& runs) {
    return runs.position_of(runs.cells - 1, 0) + runs.padding + 1;
  };
  const Index3 reach{reach_of(tiling.inputs.d), reach_of(tiling.inputs.h),
                     reach_of(tiling.inputs.w)};
  tiling.input_reach = reach;
  return std::max({reach.d, reach.h, reach.w}) <= most_positions;
}

/// A box is rounds of 64 voxels, in a row along one axis.
void for_each_box(const Gpu& gpu, const CorrelationBlocker& blocker, Tiling tiling,
                  const std::function<void(const Tiling&)>& visit) {
  constexpr int round_voxels = steps_at_once * step_voxels;
  const auto consider = [&](Index3 box, int Index3::*along) {
    const int unit = box.*along;
    for (tiling.step_count = steps_at_once;
         tiling.step_count <= most_steps && box.*along < blocker.voxels().*along + unit;
         tiling.step_count += steps_at_once, box.*along += unit) {
      tiling.plane_steps = box.h * box.w / step_voxels;
      if (!blocker.set_box(tiling, box) || !fit_scratch(tiling, gpu) || !set_shifts(tiling) ||
          !CorrelationBlocker::set_parts(tiling, gpu.multiprocessors, most_boxes(tiling))) {
        return;
      }
      visit(tiling);
    }
  };
  // With banks, a chain may have to end with its plane.
  const int deepest = tiling.banks.divisor() > 1 ? 1 : steps_at_once;
  for (int w = round_voxels; w >= 1; w /= 2) {
    for (int d = 1; d <= deepest && d * w <= round_voxels; d *= 2)
      consider({d, round_voxels / d / w, w}, &Index3::d);
    consider({1, round_voxels / w, w}, &Index3::h);
  }
  consider({1, 1, round_voxels}, &Index3::w);
}

}  // namespace

void for_each_tiling(const Gpu& gpu, const CorrelationProblem& problem,
                     const std::function<void(const Tiling&)>& visit) {
  if (!CorrelationBlocker::takes(problem)) return;
  const auto estimate = [&](Tiling one) {
    one.cycles = cycles_of(one, gpu, problem);
    visit(one);
  };
  Tiling tiling{};
  tiling.splits = !are_halves(problem);
  tiling.may_round = problem.may_round || !tiling.splits;
  tiling.chain_steps =
      tiling.may_round ? most_steps : safe_chain_steps / steps_at_once * steps_at_once;
  const AxisGeometry& along_d = problem.geometry.axes[0];
  const int deepest = along_d.stride == 1 && along_d.dilation == 1 ? along_d.kernel : 1;
  for (const int units : {2, 3, 4, 6}) {
    tiling.units = units;
    for (int banks = 1; banks <= std::min(deepest, 2 * units); ++banks) {
      if (divide_up(deepest, divide_up(deepest, banks)) != banks) continue;  // fewer do as well
      const CorrelationBlocker blocker(problem.geometry, banks,
                                       consumers * held_products(units) * product_tiles);
      for (int octets = std::min(blocker.most_octets(), group_threads); octets > 0;
           octets = tiling.inputs.octets * 3 / 4) {
        static_cast<CorrelationBlocks&>(tiling) = blocker.with_channels(2 * units / banks, octets);
        const int narrower = units == 6 ? 4 : units - 1;
        if (narrower < 2 || tiling.outputs.octets * banks > 2 * narrower)
          for_each_box(gpu, blocker, tiling, estimate);
      }
    }
  }
}

std::optional<Tiling> choose_tiling(const Gpu& gpu, const CorrelationProblem& problem) {
  std::optional<Tiling> best;
  for_each_tiling(gpu, problem, [&](const Tiling& tiling) {
    if (!best || tiling.cycles < best->cycles) best = tiling;
  });
  return best;
}

}  // namespace voxfuse::detail::cuda::pipelined_correlation
