#include "cuda/pipelined/tables.hpp"

#include <algorithm>
#include <utility>

namespace voxfuse::detail::cuda::pipelined {
namespace {

Index3 phase_of(const Geometry& geometry, const Pattern& pattern, int strand) {
  return RowMajor(geometry.phase_counts()).cell(pattern.phases[strand]);
}

std::uint32_t bytes_of(const ChainSource& source) {
  return sizeof(ChainHeader) +
         sizeof(LineOfHalves) * 2 * source.parts * source.steps * source.columns;
}

std::int64_t end_of(const std::vector<ChainCopy>& copies) {
  return copies.empty() ? 0 : copies.back().start + bytes_of(copies.back().source);
}

ChainHeader header_of(const Chain& chain, std::uint32_t flags, int exponent) {
  ChainHeader header{};
  header.control = ChainControl::of(flags, chain.steps.size(), chain.first_word);
  header.exponent = exponent;
  int run = -1;
  StrandSet live = 0;
  for (const ProductStep& step : chain.steps) {
    if (std::exchange(live, step.live) != step.live) {
      ++run;
      for (int strand = 0; strand < most_strands; ++strand)
        header.runs[run][strand % unit_strands] |= (live >> strand & 1U) << strand / unit_strands;
    }
    for (std::uint16_t& of_strand : header.runs[run]) of_strand += 1U << most_units;
  }
  return header;
}

/// Of a strand with so many channels from its first on.
std::uint32_t gaps_of(const Geometry& geometry, Index3 phase, int channels) {
  const auto lacks = [&](int Index3::*axis) {
    return phase.*axis > (geometry.output().*axis - 1) % geometry.output_step().*axis;
  };
  const std::uint32_t gaps = no_cell | (lacks(&Index3::d) ? last_d : 0) |
                             (lacks(&Index3::h) ? last_h : 0) | (lacks(&Index3::w) ? last_w : 0) |
                             (0xf0U << std::min(channels, strand_channels) & 0xf0U);
  return gaps * 0x01010101U;
}

/// The chains of a job form a cycle. A stage with a further band goes round its own once more.
void link(std::span<ChainCopy> copies, const std::vector<int>& stage_ends, const Tiling& tiling,
          std::vector<ChainSpan>& first_chains) {
  const auto count = static_cast<int>(copies.size());
  const int slots = tiling.weight_slots;
  const auto span_of = [&](int chain) -> ChainSpan {
    return {static_cast<std::uint32_t>((copies[chain].start - copies[0].start) / 16),
            bytes_of(copies[chain].source)};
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
    for (int out = first; out < first + strand_channels; ++out)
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
                            tiling_.kernel().columns_for(chain.live), tiling_.parts()});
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
      for (int strand = 0; strand < most_strands; ++strand) {
        const bool is_live = (step.live >> strand & 1U) != 0;
        source.taps[strand] = is_live ? half.term->kernel_index[strand] : std::int16_t{-1};
      }
      halves_.push_back(source);
    }
  }
  return known->second;
}

std::vector<Strand> WeightMap::strands() const {
  const int block_strands = tiling_.block_units * unit_strands;
  std::vector<Strand> strands(rows_.size() / strand_channels);
  for (int index = 0; index < std::ssize(strands); ++index) {
    const int number = index / block_strands;
    const int in_block = index % block_strands;
    const Block& block = block_at(number);
    const Pattern& pattern = tiling_.columns->patterns[block.pattern];
    const auto group = static_cast<int>(number / tiling_.columns->blocks.size());
    const bool exists = in_block < std::ssize(block.first_channels);
    const int first = exists ? block.first_channels[in_block] : geometry_.out_channels;
    const Index3 phase = phase_of(geometry_, pattern, in_block);
    strands[index] = {exists ? group * geometry_.out_channels + first : 0,
                      gaps_of(geometry_, phase, geometry_.out_channels - first),
                      {phase, pattern.phases[in_block]}};
  }
  return strands;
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
          .block = chains.block};
}

void WeightMap::add_copies(int source, std::uint32_t oddities,
                           std::vector<ChainCopy>& copies) const {
  const ChainSource& own = sources_[source];
  const auto add = [&](int band, std::uint32_t flags, int exponent) {
    if (own.columns < tiling_.kernel().columns) flags |= ChainControl::narrow;
    ChainHeader header = header_of(*chains_[source], flags, exponent);
    header.source = source;
    header.band = band;
    copies.push_back({header, own, end_of(copies)});
  };
  const std::uint32_t usual =
      tiling_.splits ? std::uint32_t{finite} | ChainControl::corrects : std::uint32_t{finite};
  if (oddities == 0) return add(0, usual | plain | not_finite, 0);
  add(0, usual | plain, 0);
  for (int band = 1; band < not_finite_band; ++band) {
    if ((oddities >> band & 1U) != 0) add(band, usual, -band * band_exponents);
  }
  if (oddities >> not_finite_band != 0) add(not_finite_band, finite | zeros, 0);
  // An infinite input must meet no zero that only stands for a weight of another band.
  add(signs_band, not_finite, 0);
}

WeightMap::Placed WeightMap::lay_out(std::span<const std::uint32_t> oddities) const {
  std::vector<Job> jobs;
  std::vector<ChainSpan> first_chains;
  std::vector<ChainCopy> copies;
  for (const JobChains& chains : jobs_) {
    Job job = job_of(chains);
    job.first_slot = static_cast<int>(first_chains.size());
    job.weights = end_of(copies);
    const std::size_t first = copies.size();
    std::vector<int> stage_ends;
    int source = chains.first_source;
    for (const int end : chains.stage_ends) {
      for (; source < end; ++source)
        add_copies(source, oddities.empty() ? 0 : oddities[source], copies);
      job.chains = stage_ends.emplace_back(static_cast<int>(copies.size() - first));
    }
    link(std::span(copies).subspan(first), stage_ends, tiling_, first_chains);
    for (; job.first_item < job.teams; ++job.first_item) jobs.push_back(job);
  }
  // Teams that start on the same item run side by side, and share its input in the cache.
  std::ranges::stable_sort(jobs, {}, &Job::first_item);

  std::vector<std::byte> tables;
  append_table(tables, jobs);
  append_table(tables, strands());
  append_table(tables, first_chains);
  append_table(tables, std::vector<BlockScale>(geometry_.groups * tiling_.columns->blocks.size()));
  append_table(tables, rows_);
  append_table(tables, halves_);
  std::vector<std::uint32_t> known(sources_.size());
  std::ranges::copy(oddities, known.begin());
  append_table(tables, known);
  append_table(tables, copies);
  return {std::move(tables),
          static_cast<std::size_t>(end_of(copies)),
          {rows_.size(), halves_.size(), sources_.size(), copies.size()}};
}

Tables tables_at(PackedAt packed, const Geometry& geometry, const Tiling& tiling) {
  const std::size_t blocks = geometry.groups * tiling.columns->blocks.size();
  TableCursor cursor(packed.tables);
  return {
      cursor.take<Job>(team_count(geometry, tiling)),
      cursor.take<Strand>(blocks * tiling.block_units * unit_strands),
      cursor.take<ChainSpan>(blocks * tiling.split_k * tiling.weight_slots),
      const_cast<BlockScale*>(cursor.take<BlockScale>(blocks)),
      const_cast<WeightRow*>(cursor.take<WeightRow>(blocks * tiling.block_units * unit_channels)),
      cursor.take<std::byte>(0),
      packed.weights};
}

}  // namespace voxfuse::detail::cuda::pipelined
