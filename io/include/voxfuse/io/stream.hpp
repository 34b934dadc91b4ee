// Volumes larger than memory, from HDF5 to HDF5:
//
//   io::stream(exec, graph, {{"image", {"scan.h5", "/volume"}}}, "out.h5", {.memory = 1 << 30});
//
// Each call throws voxfuse::Error with the file, the dataset and the cause.
#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <vector>
#include <voxfuse/streamed_network.hpp>
#include <voxfuse/view.hpp>

namespace voxfuse::io {

struct DatasetPath {
  std::filesystem::path file;
  std::string dataset;
};

/// Reads boxes of a dataset in the spec's element type. The dataset has the spec's shape, but for
/// axes of one element. Its file stays open for as long as the reader or a copy of it lives.
[[nodiscard]] BoxReader box_reader(const DatasetPath& source, const TensorSpec& spec);

/// A new file with a dataset for each of a graph's outputs, to be written box by box. It appears
/// on `commit`, and then replaces any earlier file of its name.
class BoxFile {
 public:
  BoxFile(const std::filesystem::path& file, const std::vector<Graph::Port>& outputs);

  /// By the outputs' names. They throw once the file is committed or gone.
  [[nodiscard]] std::map<std::string, BoxWriter> writers() const;
  void commit();

  BoxFile(BoxFile&&) noexcept = default;
  BoxFile& operator=(BoxFile&&) noexcept = default;
  ~BoxFile() = default;

 private:
  struct State;
  [[nodiscard]] State& state() const;

  std::shared_ptr<State> state_;
};

/// Runs a `StreamedNetwork` from datasets to a new file, which has each output under its name.
StreamTimes stream(const voxfuse::detail::StreamedBase& network,
                   const std::map<std::string, DatasetPath>& inputs,
                   const std::filesystem::path& output);

/// Plans it too. Without a scratch folder, it takes the output's.
template <class ExecutionSpace>
StreamTimes stream(const ExecutionSpace& exec, const Graph& graph,
                   const std::map<std::string, DatasetPath>& inputs,
                   const std::filesystem::path& output, StreamOptions options = {}) {
  if (options.scratch.empty()) {
    options.scratch = output.has_parent_path() ? output.parent_path() : ".";
  }
  return stream(StreamedNetwork<ExecutionSpace>(exec, graph, options), inputs, output);
}

}  // namespace voxfuse::io
