// Runs the sweeps. While this thread computes a block, one worker reads the next block into the
// other slot, and another writes the last one from there.
#include <algorithm>
#include <optional>
#include <stdexcept>
#include <utility>

#include "network/runner.hpp"
#include "streaming/block_memory.hpp"
#include "streaming/given_values.hpp"
#include "streaming/worker.hpp"

namespace voxfuse::detail {
namespace {

class Pipeline {
 public:
  Pipeline(const Streamer& streamer, const std::map<std::string, BoxReader>& inputs,
           const std::map<std::string, BoxWriter>& outputs)
      : streamer_(streamer),
        setting_(streamer.setting()),
        values_(streamer, inputs, outputs),
        memory_(setting_),
        all_work_(estimated_seconds(streamer.blockings())) {}

  StreamTimes run() {
    for (std::size_t sweep = 0; sweep < streamer_.blockings().size(); ++sweep) {
      streamer_.ranks().together([&] { prepare(sweep); });
      streamer_.ranks().until_one_fails([&] { sweep_or_stop(streamer_.blockings()[sweep]); });
      values_.share(sweep, memory_.on_host());
    }
    streamer_.ranks().together([&] { report(1); });
    return {reader_.busy_seconds(), computing_, writer_.busy_seconds()};
  }

 private:
  struct Block {
    std::size_t number;
    std::size_t block_class;
    std::size_t in_class;
    double voxels;
    Crop crop;
    PartBuffers reads;
    PartBuffers writes;
  };

  void prepare(std::size_t sweep) {
    const std::optional<Blocking>& blocking = streamer_.blockings()[sweep];
    values_.begin_sweep(sweep);
    memory_.prepare(streamer_.allocations()[sweep], blocking ? blocking->footprint() : Footprint{});
  }

  /// No reader or writer is still at work when an error leaves.
  void sweep_or_stop(const std::optional<Blocking>& blocking) {
    try {
      if (blocking) sweep(*blocking);
    } catch (...) {
      stop();
      throw;
    }
  }

  void stop() {
    reader_.cancel();
    writer_.cancel();
  }

  void sweep(const Blocking& blocking) {
    std::optional<Runner> runner;
    std::vector<std::int64_t> signature;
    for (std::optional<Block> next = start_reading(blocking, 0, 0, 0); next;) {
      const Block block = std::move(*next);
      next = start_reading(blocking, block.number + 1, block.block_class, block.in_class + 1);
      if (block.in_class == 0) {
        const Stopwatch watch;
        NetworkOptions options = setting_.options;
        options.workspace = memory_.workspace();
        runner.reset();
        runner.emplace(setting_.device, blocking.schedule(block.block_class), options);
        signature = block.crop.signature();
        computing_ += watch.seconds();
      }
      if (!runner || block.crop.signature() != signature)
        throw std::logic_error("voxfuse: a block differs from the others of its class");
      reader_.wait(next ? 1 : 0);
      writer_.wait(1);
      compute(*runner, block);
      start_writing(block);
      work_done_ += blocking.size().seconds * block.voxels / voxels_in(blocking.part().region);
      // The last block is not written yet.
      report(std::min(work_done_ / all_work_, 0.9999));
      if (streamer_.ranks().is_called_off()) return stop();
    }
    writer_.wait();
  }

  /// Gives nothing after the last block.
  std::optional<Block> start_reading(const Blocking& blocking, std::size_t number,
                                     std::size_t block_class, std::size_t in_class) {
    if (in_class == blocking.blocks_in(block_class)) {
      if (++block_class == blocking.classes()) return std::nullopt;
      in_class = 0;
    }
    const SweepPart& part = blocking.part();
    const Region region = blocking.block(block_class, in_class);
    Crop crop = part.crop(region);
    PartBuffers reads = part.buffers(crop.reads());
    PartBuffers writes = part.buffers(crop.wanted());
    reader_.submit([this, number, parts = crop.reads(), offsets = reads.offsets] {
      for (std::size_t i = 0; i < parts.size(); ++i)
        values_.read(parts[i], memory_.reads(number) + offsets[i], memory_.wrapping());
    });
    return Block{number,          block_class,      in_class,         voxels_in(region),
                 std::move(crop), std::move(reads), std::move(writes)};
  }

  void start_writing(const Block& block) {
    writer_.submit([this, start = memory_.writes(block.number), parts = block.crop.wanted(),
                    offsets = block.writes.offsets] {
      for (std::size_t i = 0; i < parts.size(); ++i) values_.write(parts[i], start + offsets[i]);
    });
  }

  void compute(const Runner& runner, const Block& block) {
    const Stopwatch watch;
    const Device& device = *setting_.device;
    const MemoryKind memory = device.own_memory();
    const auto tensors_at = [&](const std::byte* start, const PartBuffers& buffers) {
      std::vector<Borrowed> tensors(buffers.specs.size());
      for (std::size_t i = 0; i < tensors.size(); ++i)
        tensors[i] = {buffers.specs[i], start + buffers.offsets[i], memory, true};
      return tensors;
    };
    std::byte* const reads = memory_.device_reads(block.number);
    std::byte* const writes = memory_.device_writes(block.number);
    if (!setting_.shares_memory())
      device.upload(reads, {memory_.reads(block.number), block.reads.bytes});
    runner.run(tensors_at(reads, block.reads), tensors_at(writes, block.writes));
    if (!setting_.shares_memory()) {
      device.download({memory_.writes(block.number), block.writes.bytes},
                      {.data = writes, .memory = memory});
    }
    device.wait();
    computing_ += watch.seconds();
  }

  void report(double share) const {
    if (streamer_.options().progress) streamer_.options().progress(share);
  }

  const Streamer& streamer_;
  const StreamSetting& setting_;
  GivenValues values_;
  BlockMemory memory_;
  double all_work_;
  double work_done_ = 0;
  double computing_ = 0;
  Worker reader_;
  Worker writer_;
};

}  // namespace

StreamTimes run_stream(const Streamer& streamer, const std::map<std::string, BoxReader>& inputs,
                       const std::map<std::string, BoxWriter>& outputs) {
  const Stopwatch watch;
  std::unique_ptr<Pipeline> pipeline;
  streamer.ranks().together(
      [&] { pipeline = std::make_unique<Pipeline>(streamer, inputs, outputs); });
  StreamTimes times = pipeline->run();
  pipeline.reset();
  times.total = watch.seconds();
  return times;
}

}  // namespace voxfuse::detail
