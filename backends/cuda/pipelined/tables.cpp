#include "cuda/pipelined/tables.hpp"

#include <algorithm>
#include <climits>
#include <cmath>

namespace voxfuse::detail::cuda::pipelined {
namespace {

constexpr int no_exponent = INT_MIN;

/// Totals are kept as if each channel's largest weight had this exponent. It is one of theirs, so
/// that totals leave float's range only where results do, unless it is too small to overflow.
int common_exponent_of(std::span<const WeightRow> rows) {
  constexpr int harmless = -8;
  constexpr int widest_gap = 100;  // so that what is left to undo is a float
  int least = INT_MAX;
  int greatest = no_exponent;
  for (const WeightRow& row : rows) {
    if (row.exponent == no_exponent) continue;
    least = std::min(least, row.exponent);
    greatest = std::max(greatest, row.exponent);
  }
  if (greatest == no_exponent) return 0;
  return std::max({least, std::min(greatest, harmless), greatest - widest_gap});
}

Index3 phase_of(const Geometry& geometry, const Pattern& pattern, int unit) {
  return RowMajor(geometry.phase_counts()).cell(pattern.phases[unit]);
}

std::uint32_t bytes_of(const ChainSource& source, int parts) {
  return sizeof(ChainHeader) + sizeof(LineOfHalves) * 2 * parts * source.steps * source.columns;
}

ChainHeader header_of(const Chain& chain, std::uint32_t flags, int exponent) {
  ChainHeader header{};
  header.control = ChainControl::of(flags, chain.live, chain.steps.size(), chain.first_word);
  header.exponent = exponent;
  int run = -1;
  unsigned live = 0;
  for (const ProductStep& step : chain.steps) {
    if (step.live != live) header.runs[++run] = live = step.live;
    header.runs[run] += 1U << most_units;
  }
  return header;
}

/// The chains of a job form a cycle. A stage with a further band goes round its own once more.
void link(std::span<ChainCopy> copies, const std::vector<int>& stage_ends, const Tiling& tiling,
          std::vector<ChainSpan>& first_chains) {
  const auto count = static_cast<int>(copies.size());
  const int slots = tiling.weight_slots;
  const auto span_of = [&](int chain) -> ChainSpan {
    return {static_cast<std::uint32_t>((copies[chain].start - copies[0].start) / 16),
            bytes_of(copies[chain].source, tiling.parts())};
  };
  for (int slot = 0; slot < slots; ++slot)
    first_chains.push_back(slot < count ? span_of(slot) : ChainSpan{});
  int first = 0;
  for (const int end : stage_ends) {
    for (int chain = first; chain < end; ++chain) {
      ChainHeader& header = copies[chain].header;
      if (chain + 1 == end) header.control.bits |= ChainControl::ends_stage;
      if (end - first <= slots) header.control.bits |= ChainControl::stage_fits;
      header.next[0] = span_of((chain + slots) % count);
      header.next[1] = span_of(first + (chain + slots - first) % (end - first));
    }
    first = end;
  }
}

}  // namespace

int team_count(const Geometry& geometry, const Tiling& tiling) {
  int teams = 0;
  for (std::size_t index = 0; index < tiling.teams.size(); ++index)
    teams += tiling.columns->patterns[index].blocks * tiling.teams[index];
  return geometry.groups * tiling.split_k * teams;
}

WeightMap::WeightMap(const Geometry& geometry, const Tiling& tiling, const ChainPlan& plan)
    : geometry_(geometry), tiling_(tiling), plan_(plan) {
  for (int block = 0; block < geometry.groups * std::ssize(tiling.columns->blocks); ++block) {
    add_rows(block);
    for (int part = 0; part < tiling.split_k; ++part) add_job(block, part);
  }
}

const Block& WeightMap::block_at(int index) const {
  return tiling_.columns->blocks[index % tiling_.columns->blocks.size()];
}

void WeightMap::add_rows(int block) {
  const auto group = static_cast<int>(block / tiling_.columns->blocks.size());
  const std::size_t end = rows_.size() + std::size_t{unit_channels} * tiling_.block_units;
  for (const int first : block_at(block).first_channels) {
    for (int out = first; out < first + unit_channels; ++out)
      rows_.push_back(
          {out < geometry_.out_channels ? geometry_.weight_index(group, out, 0, {}) : -1});
  }
  rows_.resize(end);
}

void WeightMap::add_job(int block, int part) {
  const int pattern = block_at(block).pattern;
  const int first = part * tiling_.part_channels;
  const int end = std::min(first + tiling_.part_channels, geometry_.in_channels);
  JobChains job{block, part, static_cast<int>(sources_.size())};
  for (int plane = 0; plane < std::ssize(tiling_.columns->patterns[pattern].planes); ++plane) {
    for (int channel = first; channel < end; channel += tiling_.stage_channels()) {
      for (const Chain& chain : plan_.of(pattern, plane, end - channel)) {
        chains_.push_back(&chain);
        sources_.push_back({block * tiling_.block_units * unit_channels, channel,
                            place_halves(chain), static_cast<int>(chain.steps.size()),
                            kernel_shapes[tiling_.shape].columns_for(chain.live)});
      }
      job.stage_ends.push_back(static_cast<int>(sources_.size()));
    }
  }
  jobs_.push_back(std::move(job));
}

int WeightMap::place_halves(const Chain& chain) {
  const auto [known, is_new] = first_halves_.emplace(&chain, static_cast<int>(halves_.size()));
  if (!is_new) return known->second;
  for (const ProductStep& step : chain.steps) {
    for (const HalfStep& half : step.halves) {
      HalfSource source{half.line * line_channels, step.halves[0] == step.halves[1] ? 1 : 0, {}};
      for (int unit = 0; unit < most_units; ++unit) {
        const bool is_live = (step.live >> unit & 1U) != 0;
        source.taps[unit] = static_cast<std::int16_t>(is_live ? half.term->kernel_index[unit] : -1);
      }
      halves_.push_back(source);
    }
  }
  return known->second;
}

void WeightMap::scale_rows(std::span<const std::uint32_t> largest) {
  constexpr int least_left = -120;
  for (std::size_t row = 0; row < rows_.size(); ++row)
    rows_[row].exponent =
        largest[row] > 0 ? std::ilogb(same_bits<float>(largest[row])) : no_exponent;
  const std::size_t block_rows = std::size_t{unit_channels} * tiling_.block_units;
  for (std::size_t first = 0; first < rows_.size(); first += block_rows) {
    const std::span rows = std::span(rows_).subspan(first, block_rows);
    const int common = block_exponents_.emplace_back(common_exponent_of(rows));
    for (WeightRow& row : rows)
      row.exponent =
          row.exponent == no_exponent ? common : std::max(row.exponent, common + least_left);
  }
}

std::vector<Unit> WeightMap::units() const {
  std::vector<Unit> units(rows_.size() / unit_channels);
  for (int index = 0; index < std::ssize(units); ++index) {
    const int number = index / tiling_.block_units;
    const int in_block = index % tiling_.block_units;
    const Block& block = block_at(number);
    if (in_block >= std::ssize(block.first_channels)) continue;
    const Pattern& pattern = tiling_.columns->patterns[block.pattern];
    const auto group = static_cast<int>(number / tiling_.columns->blocks.size());
    Unit& unit = units[index];
    unit.first_channel = group * geometry_.out_channels + block.first_channels[in_block];
    unit.channels = geometry_.out_channels - block.first_channels[in_block];
    unit.phase_number = pattern.phases[in_block];
    unit.phase = phase_of(geometry_, pattern, in_block);
    for (int channel = 0; channel < unit_channels; ++channel) {
      const int exponent = rows_[index * unit_channels + channel].exponent;
      unit.unscale[channel] = std::ldexp(1.0F, exponent - block_exponents_[number]);
    }
  }
  return units;
}

/// Without what depends on where its chains lie.
Job WeightMap::job_of(const JobChains& chains) const {
  const Block& block = block_at(chains.block);
  const Pattern& pattern = tiling_.columns->patterns[block.pattern];
  const auto group = static_cast<int>(chains.block / tiling_.columns->blocks.size());
  const int first = chains.part * tiling_.part_channels;
  const int planes = divide_up(geometry_.output().d - phase_of(geometry_, pattern, 0).d,
                               geometry_.output_step().d);
  return {.teams = tiling_.teams[block.pattern],
          .steps = divide_up(planes, tiling_.tile.planes),
          .part = chains.part,
          .first_channel = group * geometry_.in_channels + first,
          .channels = std::min(tiling_.part_channels, geometry_.in_channels - first),
          .first_plane = pattern.first_plane,
          .plane_step = pattern.plane_step,
          .stages = static_cast<int>(chains.stage_ends.size()),
          .units = round_up(static_cast<int>(block.first_channels.size()),
                            kernel_shapes[tiling_.shape].piece_units()),
          .first_unit = chains.block * tiling_.block_units,
          .exponent = block_exponents_[chains.block] - top_exponent};
}

void WeightMap::add_copies(int source, std::uint32_t oddities, int exponent, Placed& placed) const {
  const ChainSource& own = sources_[source];
  const auto add = [&](int band, std::uint32_t flags, int own_exponent) {
    if (own.columns < kernel_shapes[tiling_.shape].columns) flags |= ChainControl::narrow;
    placed.copies.push_back({header_of(*chains_[source], flags, own_exponent), own, band,
                             static_cast<std::int64_t>(placed.weight_bytes)});
    placed.weight_bytes += bytes_of(own, tiling_.parts());
  };
  const std::uint32_t usual =
      tiling_.splits ? std::uint32_t{finite} | ChainControl::corrects : std::uint32_t{finite};
  if (oddities == 0) return add(0, usual | plain | not_finite, exponent);
  add(0, usual | plain, exponent);
  for (int band = 1; band < not_finite_band; ++band) {
    if ((oddities >> band & 1U) != 0) add(band, usual, exponent - band * band_exponents);
  }
  if (oddities >> not_finite_band != 0) add(not_finite_band, finite | zeros, exponent);
  // An infinite input must meet no zero that only stands for a weight of another band.
  add(signs_band, not_finite, exponent);
}

WeightMap::Placed WeightMap::lay_out(std::span<const std::uint32_t> oddities) const {
  Placed placed{};
  std::vector<Job> jobs;
  std::vector<ChainSpan> first_chains;
  for (const JobChains& chains : jobs_) {
    Job job = job_of(chains);
    job.first_slot = static_cast<int>(first_chains.size());
    job.weights = static_cast<std::int64_t>(placed.weight_bytes);
    const std::size_t first = placed.copies.size();
    std::vector<int> stage_ends;
    int source = chains.first_source;
    for (const int end : chains.stage_ends) {
      for (; source < end; ++source) add_copies(source, oddities[source], job.exponent, placed);
      job.chains = stage_ends.emplace_back(static_cast<int>(placed.copies.size() - first));
    }
    link(std::span(placed.copies).subspan(first), stage_ends, tiling_, first_chains);
    for (; job.first_item < job.teams; ++job.first_item) jobs.push_back(job);
  }
  // Teams that start on the same item run side by side, and share its input in the cache.
  std::ranges::stable_sort(jobs, {}, &Job::first_item);
  append_table(placed.tables, jobs);
  append_table(placed.tables, units());
  append_table(placed.tables, first_chains);
  return placed;
}

Tables tables_at(const std::byte* packed, const Geometry& geometry, const Tiling& tiling) {
  const std::size_t blocks = geometry.groups * tiling.columns->blocks.size();
  TableCursor cursor(packed);
  return {cursor.take<Job>(team_count(geometry, tiling)),
          cursor.take<Unit>(blocks * tiling.block_units),
          cursor.take<ChainSpan>(blocks * tiling.split_k * tiling.weight_slots),
          cursor.take<std::byte>(0)};
}

}  // namespace voxfuse::detail::cuda::pipelined
