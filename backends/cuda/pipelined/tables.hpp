// The packed weights and the tables beside them, as the kernel reads them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <span>
#include <vector>

#include "cuda/pipelined/chains.hpp"
#include "cuda/pipelined/weights.hpp"

namespace voxfuse::detail::cuda::pipelined {

struct Strand {
  int first_channel = 0;  ///< 0 if it has none
  std::uint32_t gaps = 0;
  StrandPhase phase{};
};

struct Tables {
  const Job* jobs;  ///< for each team
  const Strand* strands;
  const ChainSpan* first_chains;  ///< that fill a job's ring
  /// Packing fills in these two.
  BlockScale* scales;
  WeightRow* rows;
  const std::byte* recipe;  ///< only packing reads it
  const std::byte* weights;
};

int team_count(const Geometry& geometry, const Tiling& tiling);

/// How packing finds its way through the tables.
struct PackingCounts {
  std::size_t rows;
  std::size_t halves;
  std::size_t sources;
  std::size_t copies;
};

/// Where each weight goes. That depends on their values only if some are odd: NaN, infinite or in a
/// later band.
class WeightMap {
 public:
  /// Keeps references to all three.
  WeightMap(const Geometry& geometry, const Tiling& tiling, const ChainPlan& plan);

  struct Placed {
    std::vector<std::byte> tables;
    std::size_t weight_bytes;
    PackingCounts counts;
  };

  /// Given the odd bands of each source's weights, or nothing if none has any.
  [[nodiscard]] Placed lay_out(std::span<const std::uint32_t> oddities) const;

 private:
  /// The chains of one part of one block's sum.
  struct JobChains {
    int block;  ///< counts through the groups
    int part;
    int first_source;
    std::vector<int> stage_ends{};
  };

  [[nodiscard]] const Block& block_at(int index) const;
  void add_rows(int block);
  void add_job(int block, int part);
  int place_halves(const Chain& chain);
  [[nodiscard]] std::vector<Strand> strands() const;
  [[nodiscard]] Job job_of(const JobChains& chains) const;
  void add_copies(int source, std::uint32_t oddities, std::vector<ChainCopy>& copies) const;

  const Geometry& geometry_;
  const Tiling& tiling_;
  const ChainPlan& plan_;
  std::vector<WeightRow> rows_;
  std::vector<HalfSource> halves_;
  std::map<const Chain*, int> first_halves_;
  std::vector<ChainSource> sources_;
  std::vector<const Chain*> chains_;  ///< of the sources
  std::vector<JobChains> jobs_;
};

Tables tables_at(PackedAt packed, const Geometry& geometry, const Tiling& tiling);

}  // namespace voxfuse::detail::cuda::pipelined
