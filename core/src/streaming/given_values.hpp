// Where the blocks of one run are read from and written to.
#pragma once

#include <cstddef>
#include <filesystem>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "streaming/stored_value.hpp"
#include "streaming/streamer.hpp"
#include "sweeps/summaries.hpp"

namespace voxfuse::detail {

/// One thread may `read` while another may `write`. They never meet at one value.
class GivenValues {
 public:
  /// Checks the readers, the writers and the scratch folder.
  GivenValues(const Streamer& streamer, const std::map<std::string, BoxReader>& inputs,
              const std::map<std::string, BoxWriter>& outputs);

  /// Makes room for the targets of a sweep, and frees what no sweep from there on reads.
  void begin_sweep(std::size_t sweep);
  /// A box that passes an end is read in pieces, through `spare`.
  void read(const Part& part, std::byte* values, std::byte* spare) const;
  void write(const Part& part, const std::byte* values);

  /// Gives every rank the sweep's totals, and its margins of the stored values.
  void share(std::size_t sweep, std::span<std::byte> spare);

 private:
  void read_within(int value, const Box& box, std::byte* values) const;
  void read_constant(int value, const Box& box, std::byte* values) const;

  const Streamer& streamer_;
  const Sweeps& sweeps_;
  const std::map<std::string, BoxReader>& inputs_;
  const std::map<std::string, BoxWriter>& outputs_;
  std::filesystem::path folder_;
  std::map<int, std::vector<std::byte>> copies_;  ///< of constants that the host cannot reach
  std::map<int, SummaryTotal> totals_;
  std::map<int, StoredValue> stored_;
};

/// Brings each rank the parts of a stored value that it will read, but did not compute. All call
/// it, with null if they hold none of it. The messages go through `spare`, in as many rounds as it
/// takes.
void fill_margins(const Streamer& streamer, int value, StoredValue* stored,
                  std::span<std::byte> spare);

}  // namespace voxfuse::detail
