#include "cuda/wgmma/tables.hpp"

#include <algorithm>
#include <bit>
#include <numeric>
#include <utility>

#include "kernel/machine.hpp"

namespace voxfuse::detail::cuda {

WgmmaPacker::WgmmaPacker(const Geometry& geometry, const WgmmaTiling& tiling)
    : geometry_(geometry),
      tiling_(tiling),
      cells_(geometry, tiling.rows.fold),
      blocks_(row_blocks(cells_, geometry.out_channels, tiling.rows)) {
  for (int block = 0; block < std::ssize(blocks_); block += tiling.job_blocks) {
    const std::vector<InputLine> lines =
        input_lines(cells_, geometry.in_channels, tiling.rows,
                    std::span(blocks_).subspan(block, tiling.job_blocks));
    const auto first = static_cast<int>(lines_.size());
    const auto count = static_cast<int>(lines.size());
    lines_.insert(lines_.end(), lines.begin(), lines.end());
    for (int split = 0; split < tiling.split_k; ++split) {
      const int done = std::min(split * tiling.job_lines, count);
      add_job(block, first + done, std::min(tiling.job_lines, count - done), split);
    }
  }
  first_steps_.clear();
}

/// Calls `body(slot, part, weight)`. A part is a slice of the block, or a place in a slice that
/// holds a pair. `weight` is the index for the first output channel.
template <class Body>
void WgmmaPacker::for_each_tap(const Step& step, const Body& body) const {
  const int pair = tiling_.rows.pair;
  const RowBlock& block = blocks_[step.block];
  for (int index = 0; index < 2 * line_slots; ++index) {
    const Term& term = step.terms[index / line_slots];
    if (term.line < 0) break;
    const LineSlot& slot = lines_[term.line].slots[index % line_slots];
    for (int part = 0; slot.channel >= 0 && part < pair * std::ssize(block); ++part) {
      const Index3 place = block[part / pair].place;
      if (place.w + part % pair >= cells_.w.places) continue;
      const Index3 tap{cells_.d.tap(place.d, slot.plane), cells_.h.tap(place.h, term.tap.h),
                       cells_.w.tap(place.w + part % pair, term.tap.w)};
      if (std::min({tap.d, tap.h, tap.w}) == CellAxis::no_tap) continue;
      body(index, part, geometry_.weight_index(0, 0, slot.channel, tap));
    }
  }
}

void WgmmaPacker::add_job(int first_block, int first_line, int line_count, int split) {
  const std::size_t first_step = steps_.size();
  Job& job = jobs_.emplace_back();
  job.entry = {.stages = divide_up(line_count, tiling_.stage_lines), .split = split};
  for (const InputLine& line : std::span(lines_).subspan(first_line, line_count))
    add_slots(job, line);
  job.slots.resize(tiling_.slot_count());
  for (int block = first_block; block < first_block + tiling_.job_blocks; ++block) {
    add_warps(job, blocks_[block]);
    for (int stage = 0; stage < tiling_.stages; ++stage) {
      const int done = stage * tiling_.stage_lines;
      add_stage(job, block, first_line + done,
                std::clamp(line_count - done, 0, tiling_.stage_lines));
    }
  }
  job.words.resize(tiling_.job_steps);
  if (tiling_.rows.fold > 1) share_weights(job, first_step);
}

/// Jobs for different planes of a folded cell may have the same weights. One copy packs sooner, and
/// teams find it in each other's cache.
void WgmmaPacker::share_weights(Job& job, std::size_t first_step) {
  std::vector<std::int64_t> taps;
  for (const Step& step : std::span(steps_).subspan(first_step)) {
    const RowBlock& block = blocks_[step.block];
    taps.push_back(std::ssize(block));
    for (const BlockSlice& slice : block) taps.push_back(slice.first_channel);
    for_each_tap(step, [&](int index, int part, std::int64_t weight) {
      taps.push_back(~((weight * 2 * line_slots + index) * 2 * team_warps + part));
    });
  }
  const auto [known, is_new] = first_steps_.try_emplace(std::move(taps), first_step);
  if (is_new) return;
  steps_.resize(first_step);
  for (StageEntry& stage : job.stages)
    stage.first_step -= static_cast<int>(first_step - known->second);
}

void WgmmaPacker::add_warps(Job& job, const RowBlock& block) const {
  const Index3 last = tiling_.strips.last_place;
  for (const auto& [place, number, channel] : block) {
    const int gaps = no_cell | (place.d > last.d ? last_d : 0) | (place.h > last.h ? last_h : 0) |
                     (place.w > last.w ? last_w : 0);
    for (int row = 0; row < tiling_.rows.slice_rows; row += warp_rows) {
      job.warps.push_back({channel + row / tiling_.rows.pair, number,
                           channel / tiling_.rows.slice_channels(),
                           static_cast<std::uint8_t>(place.d), static_cast<std::uint8_t>(place.h),
                           static_cast<std::uint8_t>(place.w), static_cast<std::uint8_t>(gaps)});
    }
  }
  job.warps.resize(round_up(job.warps.size(), team_warps));
}

void WgmmaPacker::add_slots(Job& job, const InputLine& line) const {
  const LineSlot& last = line.slots[line_slots - 1];
  const Index3 offset{tiling_.strips.spans ? cells_.d.offsets[last.plane] : 0, line.h_residue,
                      line.w_residue};
  const auto source =
      static_cast<int>(std::ranges::find(tiling_.sources, offset) - std::begin(tiling_.sources));
  if (!tiling_.rows.narrow) {
    job.slots.push_back({last.channel + 1 - line_slots, cells_.d.offsets[last.plane], source});
    return;
  }
  for (const LineSlot& slot : line.slots) {
    job.slots.push_back({slot.channel, cells_.d.offsets[slot.plane], source});
  }
}

void WgmmaPacker::add_stage(Job& job, int block, int first_line, int line_count) {
  std::vector<Term> terms;
  for (int line = first_line; line < first_line + line_count; ++line) {
    for (const LineTap tap : line_taps(cells_, tiling_.rows, blocks_[block], lines_[line])) {
      terms.push_back({line, tap});
    }
  }
  const auto item_of = [&](const Term& term) {
    return static_cast<std::uint32_t>((term.line - first_line) * tiling_.positions.divisor() +
                                      cells_.h.shift(term.tap.h) *
                                          tiling_.strips.grid.pitch.divisor() +
                                      cells_.w.shift(term.tap.w));
  };
  std::ranges::sort(terms, {}, item_of);
  // Folded planes have their inputs in different slots. Tap by tap, they still sum them in the same
  // order, so that a constant input gives them the same bits.
  if (tiling_.rows.narrow) {
    std::ranges::stable_sort(
        terms, {}, [&](const Term& term) { return item_of(term) % tiling_.positions.divisor(); });
  }
  const auto first_step = static_cast<int>(steps_.size());
  const auto first_word = static_cast<std::int16_t>(job.words.size());
  for (std::size_t i = 0; i < terms.size(); i += 2) {
    const bool is_full = i + 1 < terms.size();
    // The way to the second term cannot be negative.
    if (is_full && item_of(terms[i + 1]) < item_of(terms[i])) std::swap(terms[i], terms[i + 1]);
    const std::uint32_t item = item_of(terms[i]);
    steps_.push_back({block, {terms[i], is_full ? terms[i + 1] : Term{-1, {}}}});
    job.words.push_back(item | (is_full ? item_of(terms[i + 1]) - item : 0) << 16U);
  }
  job.stages.push_back(
      {first_step, first_word, static_cast<std::int16_t>(steps_.size() - first_step)});
}

std::vector<bool> WgmmaPacker::find_whole_steps(std::span<const double> weights,
                                                const SplitWeights& split) const {
  const bool splits = split.input_exponents().splits();
  std::vector<bool> is_whole(steps_.size(), !splits);
  if (!splits || split.input_exponents_of(0, geometry_.in_channels).splits()) return is_whole;
  const std::vector<float> inverse_scales = split.inverse_scales();
  for (std::size_t index = 0; index < steps_.size(); ++index) {
    for (int group = 0; group < geometry_.groups; ++group) {
      const BlockRows rows = rows_of(blocks_[steps_[index].block], group, inverse_scales);
      StepFloats floats;
      gather(weights, rows, steps_[index], floats);
      for (const auto& slot : floats) {
        for (int row = 0; row < block_rows; ++row) {
          if (is_stray(slot[row] * rows.scales[row])) is_whole[index] = true;
        }
      }
    }
  }
  return is_whole;
}

std::int8_t WgmmaPacker::cover_of(int span) const {
  // Seven values that each lose 2^-36, or 2^-25 if rounded, then cost half the bound at most.
  const int beside_equal_weights =
      least_whole_exponent + (wgmma_shapes[tiling_.shape].rounds ? 2 : 0);
  if (tiling_.rows.narrow) return least_whole_exponent;  // the scale has seen each value
  return static_cast<std::int8_t>(std::min(beside_equal_weights + span, top_exponent + 1));
}

int WgmmaPacker::span_of(const Job& job, int stage, const SplitWeights& split) const {
  if (tiling_.rows.narrow) return 0;
  int span = 0;
  for (const SlotEntry& line : std::span(job.slots).subspan(
           std::size_t{1} * stage * tiling_.stage_lines, tiling_.stage_lines)) {
    for (int slot = 0; line.channel >= 0 && slot < line_slots; ++slot) {
      span = std::max(span, split.span_of(line.channel + slot));
    }
  }
  return span;
}

/// Moves each stage's whole steps to its end, and notes in `order` which step goes where.
WgmmaPacker::Job WgmmaPacker::with_weights(Job job, const SplitWeights& split,
                                           const std::vector<bool>& is_whole,
                                           std::vector<int>& order) const {
  const std::vector<std::uint32_t> words = job.words;
  job.entry.allowed = split.input_exponents();
  for (int index = 0; index < std::ssize(job.stages); ++index) {
    StageEntry& stage = job.stages[index];
    const auto own = std::span(order).subspan(stage.first_step, stage.steps);
    std::iota(own.begin(), own.end(), stage.first_step);
    const auto whole =
        std::ranges::stable_partition(own, [&](int step) { return !is_whole[step]; });
    for (int i = 0; i < stage.steps; ++i) {
      job.words[stage.first_word + i] = words[stage.first_word + own[i] - stage.first_step];
    }
    const auto steps = static_cast<int>(own.size() - whole.size());
    const int chains = std::max(divide_up(steps, WgmmaTiling::max_chain_steps), 1);
    const int chain = divide_up(steps, chains);
    stage.steps = static_cast<std::int16_t>(steps);
    stage.whole_steps = static_cast<std::int16_t>(whole.size());
    stage.cover = cover_of(span_of(job, index % tiling_.stages, split));
    stage.pair_cover = cover_of(split.pair_span());
    stage.chain = static_cast<std::int16_t>(chain);
    stage.long_chains = static_cast<std::int16_t>(steps - chains * (chain - 1));
  }
  return job;
}

WgmmaPacker::BlockRows WgmmaPacker::rows_of(const RowBlock& block, int group,
                                            std::span<const float> inverse_scales) const {
  const int pair = tiling_.rows.pair;
  BlockRows rows;
  rows.first_weights.fill(-1);
  for (int row = 0; row < std::ssize(block) * tiling_.rows.slice_rows; ++row) {
    const int in_slice = row % tiling_.rows.slice_rows;
    const int channel = block[row / tiling_.rows.slice_rows].first_channel +
                        in_slice / warp_rows * (warp_rows / pair) + channel_of_quad(row / 2 % 8) +
                        (pair == 1 ? row % 2 * 8 : 0);
    if (channel >= geometry_.out_channels) continue;
    rows.first_weights[row] = geometry_.weight_index(group, channel, 0, {});
    rows.scales[row] = 1 / inverse_scales[group * geometry_.out_channels + channel];
  }
  return rows;
}

void WgmmaPacker::gather(std::span<const double> weights, const BlockRows& rows, const Step& step,
                         StepFloats& floats) const {
  const int pair = tiling_.rows.pair;
  const int slice_rows = tiling_.rows.slice_rows;
  for (auto& slot : floats) slot.fill(-0.0F);
  for_each_tap(step, [&](int index, int part, std::int64_t first) {
    const int begin = part / pair * slice_rows;
    for (int row = begin + part % pair; row < begin + slice_rows; row += pair) {
      if (rows.first_weights[row] < 0) continue;
      const auto weight = static_cast<float>(weights[first + rows.first_weights[row]]);
      floats[index][row] = weight == 0 ? 0.0F : weight;
    }
  });
}

void WgmmaPacker::write_fragments(const StepFloats& floats, const BlockRows& rows, bool splits,
                                  Fragment* fragments, std::int64_t hi_to_lo) {
  std::array<std::uint32_t, block_rows> halves[2][2 * line_slots];
  for (int slot = 0; slot < 2 * line_slots; ++slot) {
    auto& hi = halves[0][slot];
    auto& lo = halves[1][slot];
    if (splits) {
      for (int row = 0; row < block_rows; ++row)
        split_weight(floats[slot][row] * rows.scales[row], hi[row], lo[row]);
      continue;
    }
    for (int row = 0; row < block_rows; ++row) {
      hi[row] = std::bit_cast<std::uint32_t>(floats[slot][row]) >> 16U;
      lo[row] = std::bit_cast<std::uint32_t>(floats[slot][row]) & 0xffffU;
    }
  }
  for (int half = 0; half < 2; ++half) {
    const auto& part = halves[half];
    for (int thread = 0; thread < gpu_team_size; ++thread) {
      for (int i = 0; i < 4; ++i) {
        const int slot = i / 2 * line_slots + thread % 4 * 2;
        const int row = thread / 4 * 2 + i % 2;
        fragments[half * hi_to_lo + thread].pairs[i] = part[slot][row] | part[slot + 1][row] << 16U;
      }
    }
  }
}

/// They start on a cache line.
std::size_t WgmmaPacker::weights_start() const {
  return round_up(sizeof(uint4) + jobs_.size() * tiling_.header_bytes +
                      SplitWeights::scale_count(geometry_) * sizeof(float),
                  128);
}

std::vector<std::byte> WgmmaPacker::pack(std::span<const double> weights) {
  const SplitWeights split(geometry_, weights);
  const std::vector<bool> is_whole = find_whole_steps(weights, split);
  std::vector<int> order(steps_.size());
  std::vector<Job> jobs;
  jobs.reserve(jobs_.size());
  for (const Job& planned : jobs_) jobs.push_back(with_weights(planned, split, is_whole, order));
  const std::vector<float> inverse_scales = split.inverse_scales();

  const std::size_t steps = geometry_.groups * steps_.size();
  const std::size_t start = weights_start();
  constexpr int prefetched_steps = 8;  // that kernels may read past the last
  const bool rounds = wgmma_shapes[tiling_.shape].rounds;
  const std::size_t half_fragments = (steps + prefetched_steps) * gpu_team_size;
  hi_to_lo_ = rounds ? static_cast<std::int64_t>(half_fragments) : gpu_team_size;
  std::vector<std::byte> packed(start + 2 * half_fragments * sizeof(Fragment));
  auto* const first_fragment = reinterpret_cast<Fragment*>(packed.data() + start);
  Fragment* fragments = first_fragment;
  for (int group = 0; group < geometry_.groups; ++group) {
    int block = -1;
    BlockRows rows;
    for (const int index : order) {
      const Step& step = steps_[index];
      if (std::exchange(block, step.block) != step.block)
        rows = rows_of(blocks_[block], group, inverse_scales);
      StepFloats floats;
      gather(weights, rows, step, floats);
      write_fragments(floats, rows, !is_whole[index], fragments, hi_to_lo_);
      fragments += WgmmaTables::step_fragments(rounds);
    }
  }

  std::vector<std::byte> headers(sizeof(uint4));
  for (Job& job : jobs) {
    if (!rounds && wgmma_shapes[tiling_.shape].one_stage) join_chains(job, first_fragment);
    append_table(headers, std::vector{job.entry});
    append_table(headers, job.stages);
    append_table(headers, job.warps);
    append_table(headers, job.slots);
    append_table(headers, job.words);
  }
  append_table(headers, inverse_scales);
  std::ranges::copy(headers, packed.begin());
  return packed;
}

/// Makes one chain of each block whose weights allow it.
void WgmmaPacker::join_chains(Job& job, const Fragment* fragments) const {
  constexpr std::ptrdiff_t stride = WgmmaTables::step_fragments(false);
  for (StageEntry& stage : job.stages) {
    bool may_join = true;
    for (int group = 0; may_join && group < geometry_.groups; ++group) {
      const Fragment* const hi =
          fragments + (group * std::ssize(steps_) + stage.first_step) * stride;
      may_join = !drifts(hi, gpu_team_size, stride, stage.steps);
    }
    if (may_join) stage.chain = stage.steps;
  }
}

WgmmaTables WgmmaPacker::tables_at(const std::byte* packed) const {
  TableCursor cursor(packed);
  WgmmaTables tables{};
  tables.zeros = cursor.take<uint4>(1);
  tables.headers = cursor.take<uint4>(jobs_.size() * tiling_.header_bytes / sizeof(uint4));
  tables.inverse_scales = cursor.take<float>(0);
  tables.fragments = reinterpret_cast<const Fragment*>(packed + weights_start());
  tables.hi_to_lo = hi_to_lo_;
  tables.group_steps = static_cast<int>(steps_.size());
  return tables;
}

}  // namespace voxfuse::detail::cuda
