// Starts with one block, and shortens it again and again along the axis where that adds the least
// work for the memory that it saves. Short rows are slow to read and write, so w is cut last.
#include "streaming/block_sizes.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <map>
#include <optional>

#include "plan/constants.hpp"
#include "tensor/lifting.hpp"

namespace voxfuse::detail {
namespace {

/// Rough figures. They only have to rank the choices.
struct StreamRates {
  static constexpr double file_bytes = 2e9;     ///< each second, like the other rates
  static constexpr double fresh_bytes = 1.5e9;  ///< to fault in or pin
  static constexpr double unpacked_values = 1e8;
  static constexpr double run_seconds = 1.5e-6;
  static constexpr double block_seconds = 1e-4;
  static constexpr double packed_weights = 3e7;
  /// Of what the two less busy threads do, as they compete for cores and memory.
  static constexpr double unhidden_share = 0.25;
  /// Buffers this large count as doubling the time, since they crowd out the system's file cache.
  static constexpr double crowding_bytes = 2e10;

  double flops;
  double copied_bytes;
  double layer_seconds;
  double planning_seconds;  ///< of a layer
};

StreamRates stream_rates_of(const Device& device) {
  constexpr double flops_per_cycle = 223;  // of a multiprocessor, over a whole network
  return device.is_cpu() ? StreamRates{1.5e11, HUGE_VAL, 5e-6, 2e-3}
                         : StreamRates{flops_per_cycle * device.facts().total_cycles_per_second(),
                                       2e10, 3e-5, 1e-2};
}

/// Blocks stop shrinking at this edge of the finest value that they read.
constexpr double least_block_edge = 4;
/// Or at up to this one, so that a large volume is not ground into more blocks than that.
constexpr double least_edge_of_many = 16;
constexpr double many_blocks = 1 << 20;
/// Along one axis. Each is cropped while planning.
constexpr double most_slabs = 1 << 14;
/// Edges that are multiples of these waste no part of an engine's tiles.
constexpr Edges tile_edges{8, 8, 32};

class BlockShrinker {
 public:
  explicit BlockShrinker(const SweepPart& part)
      : part_(part), nodes_(part.sweeps->nodes), rates_(stream_rates_of(*part.setting->device)) {
    const Edges least = least_edges();
    for (std::size_t axis = 0; axis < ladders_.size(); ++axis)
      ladders_[axis] = ladder(axis, least[axis]);
    find_savings();
  }

  [[nodiscard]] std::vector<BlockSize> sizes() const {
    std::vector<BlockSize> sizes;
    for (std::optional<Trial> trial = try_rungs({}); trial; trial = next_after(*trial)) {
      if (!saved_flops_.empty()) {
        const BlockSize transformed = try_rungs(trial->rungs, true).size;
        if (transformed.seconds < trial->size.seconds) sizes.push_back(transformed);
      }
      sizes.push_back(trial->size);
    }
    return sizes;
  }

 private:
  using Rungs = std::array<std::size_t, 3>;

  struct Trial {
    Rungs rungs;
    BlockSize size;
    double work;  ///< the seconds of all three threads
    double bytes;
  };

  void find_savings() {
    const Crop whole = part_.crop(part_.region);
    std::map<int, Geometry> layers;
    for (const Part& part : whole.computed()) {
      const Node& node = nodes_[part.node];
      if (const auto* layer = node.as<Convolution>())
        layers.emplace(part.node, make_geometry(*layer, lifted(nodes_[node.sources[0]].shape)));
    }
    const auto count = static_cast<double>(layers.size());
    // Asking the engines takes about as long as planning.
    if (whole.flops() / rates_.flops < count * rates_.planning_seconds) return;
    for (const auto& [node, geometry] : layers) {
      if (const double share = part_.setting->saved_by_transforms(geometry); share > 0) {
        saved_flops_[node] =
            share * geometry.flops() / static_cast<double>(nodes_[node].shape.elements());
      }
    }
  }

  [[nodiscard]] Edges least_edges() const {
    const Edges extents = part_.sweeps->extents_of(part_.sweep->targets.front());
    Edges finest = extents;
    const Crop whole = part_.crop(part_.region);
    for (const Part& read : whole.reads()) {
      if (nodes_[read.node].is<Summary>()) continue;
      std::ranges::transform(finest, part_.sweeps->extents_of(read.node), finest.begin(),
                             [](std::int64_t a, std::int64_t b) { return std::max(a, b); });
    }
    const auto axes = std::ranges::count_if(extents, [](auto extent) { return extent > 1; });
    const double by_count = std::pow(voxels_in(part_.region) / many_blocks,
                                     1 / std::max(static_cast<double>(axes), 1.0));
    Edges least{};
    for (std::size_t axis = 0; axis < least.size(); ++axis) {
      const double scale = static_cast<double>(extents[axis]) / static_cast<double>(finest[axis]);
      const double edge =
          std::max({least_block_edge * scale, std::min(by_count, least_edge_of_many * scale),
                    static_cast<double>(part_.region[axis].size()) / most_slabs});
      least[axis] = std::llround(std::ceil(edge));
    }
    return least;
  }

  /// Falling edges, each of which cuts the axis into nearly equal slabs.
  [[nodiscard]] std::vector<std::int64_t> ladder(std::size_t axis, std::int64_t least) const {
    std::vector<std::int64_t> edges{part_.region[axis].size()};
    for (std::int64_t count = 2; edges.back() > least; count += (count + 2) / 3) {
      std::int64_t edge = std::max(divide_up(edges.front(), count), least);
      const auto quarter = std::bit_floor(static_cast<std::uint64_t>(edge / 4));
      const std::int64_t unit =
          std::clamp<std::int64_t>(static_cast<std::int64_t>(quarter), 2, tile_edges[axis]);
      const bool is_last = edge == least;
      if (edge > 1) edge = round_up(edge, unit);
      if (edge < edges.back()) edges.push_back(edge);
      if (is_last) break;
    }
    return edges;
  }

  [[nodiscard]] std::optional<Trial> next_after(const Trial& last) const {
    std::optional<Trial> best;
    double least_price = 0;
    for (std::size_t axis = 0; axis < ladders_.size(); ++axis) {
      Rungs rungs = last.rungs;
      if (++rungs[axis] == ladders_[axis].size()) continue;
      const Trial trial = try_rungs(rungs);
      // A step that saves nothing comes last, but may lead to some that do.
      const double saving = std::max(std::log(last.bytes / trial.bytes), 1e-3);
      const double price = (trial.work - last.work) / saving;
      if (best && price >= least_price) continue;
      best = trial;
      least_price = price;
    }
    return best;
  }

  [[nodiscard]] double seconds_to_move(const std::vector<Part>& parts, std::size_t bytes) const {
    double runs = 0;
    for (const Part& part : parts) {
      const Node& node = nodes_[part.node];
      if (node.is<Summary>()) continue;
      runs += static_cast<double>(part.box.extents.elements()) /
              static_cast<double>(run_length(node.shape, part.box.extents));
    }
    return runs * StreamRates::run_seconds + static_cast<double>(bytes) / StreamRates::file_bytes;
  }

  /// Each compressed chunk that a read touches is unpacked whole.
  [[nodiscard]] double seconds_to_unpack(const std::vector<Part>& reads) const {
    const std::map<std::string, Shape>& chunks = part_.setting->chunks;
    double all = 0;
    for (const auto& [node, box] : reads) {
      const auto* input = nodes_[node].as<InputPort>();
      const auto found = input ? chunks.find(input->port.name) : chunks.end();
      if (found == chunks.end()) continue;
      double values = 1;
      for (std::size_t axis = 0; axis < box.extents.size(); ++axis) {
        // On average over the places of a box.
        const auto touched =
            static_cast<double>(box.extents[axis] - 1) + static_cast<double>(found->second[axis]);
        values *= std::min(touched, static_cast<double>(nodes_[node].shape[axis]));
      }
      all += values;
    }
    return all / StreamRates::unpacked_values;
  }

  /// The block in the middle stands for all.
  [[nodiscard]] Trial try_rungs(const Rungs& rungs, bool transforms = false) const {
    const Edges edges{ladders_[0][rungs[0]], ladders_[1][rungs[1]], ladders_[2][rungs[2]]};
    const Edges counts = part_.counts(edges);
    Region block;
    double classes = 1;
    double tiling = 1;  // tiles that stick out, and their halos
    for (std::size_t axis = 0; axis < block.size(); ++axis) {
      block[axis] = part_.slab(axis, edges[axis], (counts[axis] - 1) / 2);
      classes *= static_cast<double>(std::min<std::int64_t>(counts[axis], 3));
      if (part_.region[axis].size() > 1)
        tiling *= 1 + static_cast<double>(tile_edges[axis]) / 8 / static_cast<double>(edges[axis]);
    }
    const Crop crop = part_.crop(block);
    Footprint guess = part_.footprint(crop, edges);
    const auto moved = static_cast<double>(guess.reads + guess.writes);
    const double layers = add_layers(crop, guess);
    const double flops = crop.flops() - (transforms ? add_transforms(crop, guess) : 0);

    const double reading =
        seconds_to_move(crop.reads(), guess.reads) + seconds_to_unpack(crop.reads());
    const double writing = seconds_to_move(crop.wanted(), guess.writes);
    const double touched = moved + layers * static_cast<double>(guess.workspace);
    const double computing = flops * tiling / rates_.flops + moved / rates_.copied_bytes +
                             touched / part_.setting->device->facts().bytes_per_second +
                             layers * rates_.layer_seconds + StreamRates::block_seconds;
    const double longest = std::max({reading, computing, writing});
    const double others = reading + computing + writing - longest;
    const double blocks = voxels_in(part_.region) / voxels_in(block);
    const auto bytes = static_cast<double>(guess.staging() + guess.workspace);
    const double planning =
        (layers + 1) * rates_.planning_seconds +
        static_cast<double>(guess.constants) / sizeof(float) / StreamRates::packed_weights;
    // Nothing overlaps the first block's reading and the last one's writing.
    const double seconds = blocks * longest +
                           (1 + (blocks - 1) * StreamRates::unhidden_share) * others +
                           classes * planning + bytes / StreamRates::fresh_bytes;
    return {rungs,
            {edges, guess, seconds * (1 + bytes / StreamRates::crowding_bytes), transforms},
            blocks * (longest + others),
            bytes};
  }

  /// Guesses the constants and the workspace, and returns the number of convolutions.
  double add_layers(const Crop& crop, Footprint& guess) const {
    double layers = 0;
    for (const Part& part : crop.computed()) {
      const auto* convolution = nodes_[part.node].as<Convolution>();
      if (!convolution) continue;
      ++layers;
      guess.constants += weight_bytes(part.node);
      const auto source =
          std::ranges::find(crop.computed(), nodes_[part.node].sources[0], &Part::node);
      if (source != crop.computed().end())
        guess.workspace = std::max(guess.workspace, part_.buffers({*source}).bytes);
    }
    return layers;
  }

  /// Adds what they take to the guess, and returns the flops that they save.
  double add_transforms(const Crop& crop, Footprint& guess) const {
    double saved = 0;
    for (const Part& part : crop.computed()) {
      const auto each = saved_flops_.find(part.node);
      if (each == saved_flops_.end()) continue;
      saved += each->second * static_cast<double>(part.box.extents.elements());
      guess.constants += (transform_growth - 1) * weight_bytes(part.node);
    }
    return saved;
  }

  [[nodiscard]] std::size_t weight_bytes(int layer) const {
    const Tensor& weight = weight_of(nodes_[layer].get<Convolution>());
    return static_cast<std::size_t>(weight.shape().elements()) * sizeof(float);
  }

  const SweepPart& part_;
  const Nodes& nodes_;
  StreamRates rates_;
  std::array<std::vector<std::int64_t>, 3> ladders_;
  std::map<int, double> saved_flops_;  ///< for each output of the layers that transforms speed up
};

}  // namespace

std::vector<BlockSize> block_sizes_for(const SweepPart& part) {
  return BlockShrinker(part).sizes();
}

std::vector<SweepRules> sweep_rules_for(const Device& device) {
  // A CPU does about the first number of flops while a byte is written and read back. A GPU does
  // many more, but each layer that it computes again must also be planned again.
  std::vector<double> prices{150};
  if (!device.is_cpu()) prices.push_back(5000);
  std::vector<SweepRules> rules;
  for (const double flops_per_byte : prices) {
    for (const int depth : {1, 2, 4, 8, 64}) rules.push_back({depth, flops_per_byte});
  }
  return rules;
}

}  // namespace voxfuse::detail
