// A task on all ranks: each holds its block in memory if all can, and streams its part otherwise.
#include "run/networks.hpp"

#include <algorithm>
#include <array>
#include <ostream>
#include <voxfuse/mpi/network.hpp>
#include <voxfuse/mpi/sliding_windows.hpp>
#include <voxfuse/mpi/streamed_network.hpp>
#include <voxfuse/sliding_windows.hpp>
#include <voxfuse/streamed_network.hpp>

#include "common/memory.hpp"
#include "mpi/collective_file.hpp"
#include "ranks.hpp"

namespace voxfuse::cli {
namespace {

using Space = Kokkos::DefaultExecutionSpace;
using Network = mpi::Network<Space>;

/// Leaves room for HDF5, MPI-IO and the system's caches.
constexpr double usable_share = 0.9;

double sum_on_this_node(double number) {
  std::array<char, MPI_MAX_PROCESSOR_NAME> name{};
  int length = 0;
  MPI_Get_processor_name(name.data(), &length);
  const std::vector<std::string> nodes = ranks::gather(name.data());
  const std::vector<double> numbers = ranks::gather(number);
  double sum = 0;
  for (std::size_t rank = 0; rank < nodes.size(); ++rank) {
    if (nodes[rank] == name.data()) sum += numbers[rank];
  }
  return sum;
}

/// A tensor without voxels is whole on every rank, and only the first is to write it.
Box box_to_write(const Box& box) {
  const std::vector<std::string> boxes =
      ranks::gather(to_string(box.start) + to_string(box.extents));
  const int rank = ranks::place().rank;
  const bool is_repeated = std::count(boxes.begin(), boxes.begin() + rank, boxes[rank]) > 0;
  // One axis, so that even a scalar's box can be empty.
  return is_repeated || box.extents.elements() == 0 ? Box{{0}, {0}} : box;
}

/// This rank's blocks, without the empty ones.
struct Blocks {
  Arrays inputs;
  Arrays outputs;
  double bytes = 0;
  double largest = 0;
};

/// Nothing, on every rank, unless all have room.
std::optional<Blocks> allocate_blocks(const Network& network, const Task& task) {
  Blocks blocks;
  const auto add = [&](Arrays& arrays, const std::string& name, const Box& box) {
    if (box.extents.elements() == 0) return;
    const DeviceArray array(name, task.type, box.extents);
    arrays.emplace(name, array);
    blocks.bytes += static_cast<double>(array.bytes());
    blocks.largest = std::max(blocks.largest, static_cast<double>(array.bytes()));
  };
  bool fits = true;
  try {
    for (const auto& port : network.inputs())
      add(blocks.inputs, port.name, network.input_box(port.name));
    for (const auto& port : network.outputs())
      add(blocks.outputs, port.name, network.output_box(port.name));
  } catch (const OutOfMemory&) {
    fits = false;
  }
  // The host has only promised its memory so far, to all the ranks that share it.
  const double on_device = blocks.bytes + static_cast<double>(network.memory_bytes());
  const double on_host =
      (device_is_cpu() ? on_device : 0) + (backend_is_host() ? 0 : blocks.largest);
  fits = sum_on_this_node(on_host) <= usable_share * free_host_memory() && fits;
  if (ranks::largest(fits ? 0 : 1) > 0) return {};
  return blocks;
}

std::optional<Network> make_network(const Task& task, const PlanSettings& settings) {
  mpi::NetworkOptions options;
  options.math = task.math;
  options.without_engines = settings.without_engines;
  options.output_layout = mpi::OutputLayout::right;
  Box block;
  ranks::together([&] { block = mpi::even_block(MPI_COMM_WORLD, task.graph); });
  try {
    return Network(Space(), MPI_COMM_WORLD, task.graph, block, options);
  } catch (const OutOfMemory&) {
    return {};
  }
}

void read_blocks(const Network& network, const Task& task, const Arrays& arrays) {
  for (const auto& entry : arrays) {
    const std::string& name = entry.first;
    entry.second.write_from_host(
        [&](void* values) { task.inputs.at(name)->read(network.input_box(name), values); });
  }
}

void compute(const Network& network, const Blocks& blocks) {
  std::vector<NamedInput> inputs;
  std::vector<NamedOutput> outputs;
  for (const auto& [name, array] : blocks.inputs) inputs.emplace_back(name, array.tensor());
  for (const auto& [name, array] : blocks.outputs) outputs.emplace_back(name, array.tensor());
  network.execute(inputs, outputs);
}

/// Open MPI overruns a buffer with a long path, and ROMIO takes a colon for a file system's name.
bool suits_mpi_io(const std::string& path) {
  constexpr std::size_t longest = 200;
  return path.size() <= longest && path.find(':') == std::string::npos;
}

void write_blocks(const Network& network, const Task& task, const Arrays& arrays,
                  const SharedOutput& output, Comparison& comparison) {
  std::optional<CollectiveFile> file;
  if (suits_mpi_io(output.path())) file.emplace(output, task.encoding);
  const auto write = [&](const OutputDataset& dataset, const Box& box, const void* values) {
    if (file) return file->write(dataset, box, values);
    if (values) output.boxes().write(dataset, box, values);
  };
  for (const OutputDataset& dataset : output.datasets()) {
    const Box box = box_to_write(network.output_box(dataset.name));
    ranks::together([&] {
      if (box.extents.elements() == 0) return write(dataset, box, nullptr);
      arrays.at(dataset.name).read_on_host([&](const void* values) {
        comparison.add(box, values);
        write(dataset, box, values);
      });
    });
  }
  if (file) file->close();
}

}  // namespace

std::shared_ptr<const detail::StreamedBase> make_streamed_network(const Graph& graph,
                                                                  const StreamOptions& options) {
  if (ranks::is_alone()) return std::make_shared<StreamedNetwork<Space>>(Space(), graph, options);
  return std::make_shared<mpi::StreamedNetwork<Space>>(Space(), MPI_COMM_WORLD, graph, options);
}

std::shared_ptr<const detail::SlidingBase> make_windows(const std::vector<Graph>& models,
                                                        const WindowOptions& options) {
  if (ranks::is_alone()) return std::make_shared<SlidingWindows<Space>>(Space(), models, options);
  return std::make_shared<mpi::SlidingWindows<Space>>(Space(), MPI_COMM_WORLD, models, options);
}

std::optional<Figures> run_spread(const Task& task, const RunArguments& arguments,
                                  const Console& console, Comparison& comparison) {
  if (ranks::is_alone()) return {};
  const std::optional<Network> planned = make_network(task, arguments.plan);
  if (!planned) return {};
  const Network& network = *planned;
  const std::optional<Blocks> blocks = allocate_blocks(network, task);
  if (!blocks) return {};
  if (arguments.plan.describe) console.out << network.describe() << std::flush;

  SharedOutput output(task);
  output.allocate();  // MPI-IO may not report a full disk, or only on some ranks
  const auto timed = [](const std::function<void()>& work) {
    double milliseconds = 0;
    ranks::together([&] { milliseconds = milliseconds_of(work); });
    return milliseconds;
  };
  Figures figures{.memory = blocks->bytes + static_cast<double>(network.memory_bytes())};
  figures.total = timed([&] {
    figures.reading = timed([&] { read_blocks(network, task, blocks->inputs); });
    figures.computing = timed([&] { compute(network, *blocks); });
    figures.writing = timed([&] {
      write_blocks(network, task, blocks->outputs, output, comparison);
      output.commit();
    });
  });
  return figures;
}

}  // namespace voxfuse::cli
