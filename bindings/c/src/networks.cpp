#include "networks.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <voxfuse/detail/network_base.hpp>
#include <voxfuse/error.hpp>
#include <voxfuse/gradients.hpp>

#include <voxfuse/detail/distributed_base.hpp>
#include <voxfuse/detail/peers.hpp>

#include "cases/case_graph.hpp"
#include "common/names.hpp"
#include "common/pieces.hpp"
#ifdef VOXFUSE_HAS_MPI
#include <voxfuse/mpi/detail/make_peers.hpp>
#endif

namespace voxfuse::bindings {
namespace {

using Specs = std::map<std::string, TensorSpec>;

io::detail::Names names_of(const std::vector<Graph::Port>& ports) {
  io::detail::Names names(ports.size());
  std::ranges::transform(ports, names.begin(), &Graph::Port::name);
  return names;
}

class OnOneRank final : public voxfuse_network, public detail::NetworkBase {
 public:
  OnOneRank(const Place& where, const Graph& graph, const NetworkOptions& options)
      : voxfuse_network(where), NetworkBase(where.device(), graph, options) {}

  void run(const Arguments& sources, const Arguments& targets) override {
    execute(as_inputs(sources), as_outputs(targets));
  }
  void set_weights(const Arguments& values) override {
    NetworkBase::set_weights(as_inputs(values));
  }
  [[nodiscard]] Shape output_shape(const std::string& name) const override {
    const auto port = std::ranges::find(outputs(), name, &Graph::Port::name);
    if (port != outputs().end()) return port->spec.shape;
    throw Error("name", io::detail::in_quotes(name) + " is no output of the graph");
  }
  [[nodiscard]] std::string describe() const override {
    std::string lines = NetworkBase::describe();
    for (const Graph::Port& port : weights())
      lines += "weight \"" + port.name + "\": " + to_string(port.spec.shape) + '\n';
    return lines;
  }
};

NetworkOptions converting(const voxfuse_options& given) {
  NetworkOptions options{.converts = true};
  if (given.math != nullptr) options.math = math_named(given.math);
  if (given.arithmetic != nullptr)
    options.arithmetic = named<ElementType>("arithmetic", given.arithmetic, {"float32", "float64"});
  if (given.shares_weights_with != nullptr) {
    options.shares_weights_with = dynamic_cast<const OnOneRank*>(given.shares_weights_with);
    if (options.shares_weights_with == nullptr || given.on_ranks != 0)
      throw Error("shares_weights_with", "is only for networks on one rank");
  }
  return options;
}

Graph as_asked(const Graph& graph, const voxfuse_options& given) {
  if (given.gradient_count == 0) return graph;
  if (given.gradient_count < 0 || given.gradients_of == nullptr)
    throw Error("gradients_of", "is null, or has a negative count");
  GradientOptions options;
  for (const char* name : std::span(given.gradients_of, given.gradient_count))
    options.of.emplace_back(name != nullptr ? name : "");
  return gradients(graph, options);
}

using Peers = std::shared_ptr<detail::Peers>;

Peers peers_of([[maybe_unused]] const voxfuse_options& options,
               [[maybe_unused]] const char* space) {
#ifdef VOXFUSE_HAS_MPI
  int is_running = 0;
  MPI_Initialized(&is_running);
  if (is_running == 0) throw Error("communicator", "is given before MPI_Init");
  return detail::make_peers(MPI_Comm_f2c(static_cast<MPI_Fint>(options.communicator)), space);
#else
  throw Error("communicator", "is given, but this voxfuse was built without MPI");
#endif
}

class OnAllRanks final : public voxfuse_network, private detail::DistributedBase {
 public:
  OnAllRanks(const Place& where, const Peers& peers, const Graph& graph, const Box& block,
             const NetworkOptions& options)
      : voxfuse_network(where),
        DistributedBase(where.device(), peers, graph, block,
                        {.math = options.math, .arithmetic = options.arithmetic, .converts = true}),
        peers_(peers) {}

  void together(const std::function<void()>& work) override { detail::on_all_ranks(*peers_, work); }
  void run(const Arguments& sources, const Arguments& targets) override {
    execute(as_inputs(sources), as_outputs(targets));
  }
  void set_weights(const Arguments& values) override {
    DistributedBase::set_weights(as_inputs(values));
  }
  [[nodiscard]] Shape output_shape(const std::string& name) const override {
    return output_box(name).extents;
  }
  [[nodiscard]] std::string describe() const override { return DistributedBase::describe(); }

 private:
  Peers peers_;
};

/// Gives the inputs the volume's extents, and returns this rank's block.
Box widen_to_volume(Specs& inputs, const voxfuse_options& options) {
  Box block{{options.start[0], options.start[1], options.start[2]}};
  for (auto& [name, spec] : inputs) {
    const std::size_t rank = spec.shape.size();
    Shape own;
    Shape whole = spec.shape;
    for (std::size_t axis = 0; axis < 3 && rank >= 3; ++axis)
      own.push_back(std::exchange(whole[rank - 3 + axis], options.volume[axis]));
    if (own.empty() || (!block.extents.empty() && own != block.extents)) {
      throw Error("inputs", io::detail::in_quotes(name) + " has shape " + to_string(spec.shape) +
                                "; on many ranks, each must end in the d, h and w of the block");
    }
    block.extents = own;
    spec = row_major(spec.type, whole);
  }
  return block;
}

Place place_for(const Arguments& inputs, const voxfuse_options& options) {
  if (inputs.empty()) throw Error("inputs", "has no array");
  const bool on_gpu = borrow(inputs.front().tensor).memory == MemoryKind::device;
  if (on_gpu && default_location().kind == Location::host)
    throw Error("inputs", "are on a GPU, but this voxfuse was built without CUDA or HIP");
  return {on_gpu ? default_location() : Location{},
          reinterpret_cast<std::uintptr_t>(options.stream), host_threads()};
}

}  // namespace

std::unique_ptr<voxfuse_network> make_network(const std::function<Request()>& request,
                                              const voxfuse_options& options) {
  std::vector<Place> place;  // none until the arrays are known
  NetworkOptions settings;
  Graph graph;
  Box block;
  std::exception_ptr failure;
  detail::attempt(failure, [&] {
    const Request asked = request();
    settings = converting(options);
    Specs specs;
    for (const Argument& input : asked.inputs) specs[input.name] = input.spec();
    if (options.on_ranks != 0) block = widen_to_volume(specs, options);
    place.emplace_back(place_for(asked.inputs, options)).run([&] {
      graph = as_asked(asked.graph_for(specs), options);
    });
  });
  Peers peers;
  if (options.on_ranks != 0) {
    peers = peers_of(options, place.empty() ? "" : place.front().space_name());
    detail::agree(*peers, failure);
  }
  if (failure) std::rethrow_exception(failure);
  std::unique_ptr<voxfuse_network> network;
  place.front().run([&] {
    if (peers) {
      network = std::make_unique<OnAllRanks>(place.front(), peers, graph, block, settings);
    } else {
      network = std::make_unique<OnOneRank>(place.front(), graph, settings);
    }
  });
  network->input_names = names_of(graph.inputs());
  network->output_names = names_of(graph.outputs());
  return network;
}

GraphFor graph_of_layer(const std::string& json, const Arguments& tensors) {
  const io::detail::Fields fields(io::detail::parse_json(json, "layer"));
  fields.allow_only(io::detail::case_spec_keys());
  return [spec = io::detail::parse_case_spec(fields), tensors](const Specs& inputs) {
    io::detail::Names needed{"weight"};
    for (const io::detail::OperandUse& use : spec.operands) needed.push_back(use.name);
    Graph graph;
    std::map<std::string, Tensor> named;
    for (const Argument& given : tensors) {
      if (given.channels || !(given.name == "bias" || io::detail::contains(needed, given.name)))
        throw Error("arrays", io::detail::in_quotes(given.name) + " is given twice, or not needed");
      named[given.name] = graph.weight(given.name, given.tensor);
    }
    for (const std::string& name : needed) {
      if (!named.contains(name)) throw Error("arrays", io::detail::in_quotes(name) + " is missing");
    }
    const TensorSpec& input = inputs.at("input");
    const Shape five = io::detail::with_rank(input.shape, 5);
    const Graph::Value x = graph.input("input", detail::with_unit_axes_of(input, five));
    io::detail::add_layer(graph, x, io::detail::make_case(spec, named));
    return graph;
  };
}

}  // namespace voxfuse::bindings
