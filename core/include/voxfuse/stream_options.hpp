// What a streamed network takes and gives.
#pragma once

#include <cstddef>
#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>
#include <voxfuse/box.hpp>
#include <voxfuse/error.hpp>
#include <voxfuse/math.hpp>

namespace voxfuse {

/// `values` is host memory that holds just that box, row-major, in the graph's element type.
/// All readers are called from one thread and all writers from another, at the same time.
using BoxReader = std::function<void(const Box& box, void* values)>;
using BoxWriter = std::function<void(const Box& box, const void* values)>;

struct StreamOptions {
  /// In bytes. It bounds what is allocated on the device, and on a GPU also on the host.
  /// If not given, it is the free memory.
  std::optional<std::size_t> memory{};
  /// The folder for what is kept between sweeps. If empty, the system's temporary one.
  std::filesystem::path scratch{};
  Math math = Math::fp32;
  std::vector<std::string> without_engines{};
  /// Is called after each block, on the thread of `execute`, with the share of the work done.
  std::function<void(double)> progress{};
  /// For inputs that are compressed, by name, the shape of the pieces that can only be read whole.
  std::map<std::string, Shape> chunks{};
};

/// Its `argument()` is "memory".
class BudgetTooSmall : public OutOfMemory {
 public:
  BudgetTooSmall(std::size_t budget, std::size_t least, const std::string& because = "")
      : OutOfMemory("memory", "is " + std::to_string(budget) + " bytes; " + because +
                                  "this network needs at least " + std::to_string(least)),
        least_(least) {}

  /// The least budget that would do, in bytes.
  [[nodiscard]] std::size_t least() const noexcept { return least_; }

 private:
  std::size_t least_;
};

/// In seconds. The first three are how long each thread was busy.
struct StreamTimes {
  double reading = 0;
  double computing = 0;  ///< with the copies to and from a GPU
  double writing = 0;
  double total = 0;
};

}  // namespace voxfuse
