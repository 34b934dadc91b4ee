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

struct Unit {
  int first_channel;
  int channels;
  int phase_number;
  Index3 phase;
  float unscale[unit_channels];
};

struct Tables {
  const Job* jobs;  ///< for each team
  const Unit* units;
  const ChainSpan* first_chains;  ///< that fill a job's ring
  const std::byte* weights;
};

int team_count(const Geometry& geometry, const Tiling& tiling);

/// Where each weight goes. That is settled in three steps, between which the device looks at them.
class WeightMap {
 public:
  /// Keeps references to all three.
  WeightMap(const Geometry& geometry, const Tiling& tiling, const ChainPlan& plan);

  [[nodiscard]] const std::vector<WeightRow>& rows() const { return rows_; }
  [[nodiscard]] const std::vector<HalfSource>& halves() const { return halves_; }
  [[nodiscard]] const std::vector<ChainSource>& sources() const { return sources_; }

  /// Sets the rows' exponents from their largest finite magnitudes, as bits.
  void scale_rows(std::span<const std::uint32_t> largest);

  struct Placed {
    std::vector<std::byte> tables;
    std::vector<ChainCopy> copies;
    std::size_t weight_bytes;
  };

  /// Given the `oddity` bits of each source's weights.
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
  [[nodiscard]] std::vector<Unit> units() const;
  [[nodiscard]] Job job_of(const JobChains& chains) const;
  void add_copies(int source, std::uint32_t oddities, int exponent, Placed& placed) const;

  const Geometry& geometry_;
  const Tiling& tiling_;
  const ChainPlan& plan_;
  std::vector<WeightRow> rows_;
  std::vector<int> block_exponents_;
  std::vector<HalfSource> halves_;
  std::map<const Chain*, int> first_halves_;
  std::vector<ChainSource> sources_;
  std::vector<const Chain*> chains_;  ///< of the sources
  std::vector<JobChains> jobs_;
};

Tables tables_at(const std::byte* packed, const Geometry& geometry, const Tiling& tiling);

}  // namespace voxfuse::detail::cuda::pipelined
