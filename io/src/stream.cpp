// The public functions that stream.
#include <algorithm>
#include <voxfuse/detail/stopwatch.hpp>
#include <voxfuse/io/stream.hpp>

#include "boxes/box_input.hpp"
#include "boxes/box_output.hpp"
#include "hdf5/input_file.hpp"

namespace voxfuse::io {
namespace {

detail::Dataset open(const DatasetPath& source) {
  return detail::InputFile(source.file).dataset(source.dataset);
}

BoxReader reader_of(detail::Dataset dataset, const TensorSpec& spec) {
  const auto input = std::make_shared<const detail::BoxInput>(std::move(dataset), spec.shape,
                                                              detail::encoding_of(spec.type));
  return [input](const Box& box, void* values) { input->read(box, values); };
}

ElementType common_type(const std::filesystem::path& file, const std::vector<Graph::Port>& ports) {
  const ElementType type = ports.empty() ? ElementType::float32 : ports.front().spec.type;
  if (std::ranges::all_of(ports, [&](const auto& port) { return port.spec.type == type; })) {
    return type;
  }
  throw Error(file.string(), "is given outputs of several element types; they must have one");
}

}  // namespace

BoxReader box_reader(const DatasetPath& source, const TensorSpec& spec) {
  return reader_of(open(source), spec);
}

struct BoxFile::State {
  State(const std::filesystem::path& file, const std::vector<Graph::Port>& outputs)
      : datasets(detail::datasets_for(outputs)),
        reserved(file, datasets),
        output(reserved.pending().path(), file.string(),
               detail::encoding_of(common_type(file, outputs))) {}

  detail::OutputDatasets datasets;
  detail::ReservedFile reserved;
  detail::BoxOutput output;
};

BoxFile::BoxFile(const std::filesystem::path& file, const std::vector<Graph::Port>& outputs)
    : state_(std::make_shared<State>(file, outputs)) {}

BoxFile::State& BoxFile::state() const {
  if (!state_) throw Error("file", "was committed or moved from");
  return *state_;
}

std::map<std::string, BoxWriter> BoxFile::writers() const {
  std::map<std::string, BoxWriter> writers;
  for (const detail::OutputDataset& dataset : state().datasets) {
    writers[dataset.name] = [dataset, file = std::weak_ptr(state_)](const Box& box,
                                                                    const void* values) {
      const std::shared_ptr<State> open = file.lock();
      if (!open) throw Error(dataset.name, "cannot be written: its file was committed or is gone");
      open->output.write(dataset, box, values);
    };
  }
  return writers;
}

void BoxFile::commit() {
  state().output.flush();
  state().reserved.commit();
  state_.reset();
}

StreamTimes stream(const voxfuse::detail::StreamedBase& network,
                   const std::map<std::string, DatasetPath>& inputs,
                   const std::filesystem::path& output) {
  detail::Names names;
  for (const Graph::Port& port : network.inputs()) names.push_back(port.name);
  for (const auto& input : inputs) {
    if (detail::contains(names, input.first)) continue;
    throw Error("inputs", "has " + detail::in_quotes(input.first) + "; the graph's inputs are " +
                              detail::join(names));
  }
  std::map<std::string, BoxReader> readers;
  detail::Paths files_read;
  for (const Graph::Port& port : network.inputs()) {
    if (!inputs.contains(port.name)) throw Error("inputs", "lacks " + detail::in_quotes(port.name));
    detail::Dataset dataset = open(inputs.at(port.name));
    files_read.insert(files_read.end(), dataset.sources().begin(), dataset.sources().end());
    readers[port.name] = reader_of(std::move(dataset), port.spec);
  }
  detail::check_writable(output, files_read);

  BoxFile file(output, network.outputs());
  StreamTimes times = network.execute(readers, file.writers());
  const voxfuse::detail::Stopwatch flushing;
  file.commit();
  times.writing += flushing.seconds();
  times.total += flushing.seconds();
  return times;
}

}  // namespace voxfuse::io
