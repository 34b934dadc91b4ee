// The functions of voxfuse.h. No exception leaves them.
#include <algorithm>
#include <cstdlib>
#include <mutex>
#include <voxfuse/detail/owned.hpp>
#include <voxfuse/error.hpp>
#include <voxfuse/io/onnx.hpp>

#include "networks.hpp"

struct voxfuse_model {
  voxfuse::io::OnnxModel onnx;
};

namespace voxfuse::bindings {
namespace {

thread_local std::string last_error;

voxfuse_status fail(voxfuse_status status, const char* message) noexcept {
  try {
    last_error = message;
  } catch (const std::bad_alloc&) {
    last_error.clear();
  }
  return status;
}

std::mutex& turn() {
  static std::mutex mutex;
  return mutex;
}

template <class Work>
voxfuse_status guarded(const Work& work) noexcept {
  try {
    const std::lock_guard lock(turn());
    work();
    return VOXFUSE_OK;
  } catch (const OutOfMemory& error) {
    return fail(VOXFUSE_OUT_OF_MEMORY, error.what());
  } catch (const Error& error) {
    return fail(VOXFUSE_INVALID, error.what());
  } catch (const std::bad_alloc&) {
    return fail(VOXFUSE_OUT_OF_MEMORY, "memory: the host has none left");
  } catch (const std::exception& error) {
    return fail(VOXFUSE_FAILED, error.what());
  } catch (...) {
    return fail(VOXFUSE_FAILED, "an exception of an unknown type");
  }
}

template <class T>
T& given(const char* argument, T* pointer) {
  if (pointer == nullptr) throw Error(argument, "is null");
  return *pointer;
}

/// It is null if the call fails.
template <class T>
T*& result(const char* argument, T** pointer) {
  return given(argument, pointer) = nullptr;
}

voxfuse_status create(const voxfuse_options* options, voxfuse_network** network,
                      const std::function<Request()>& request) {
  return guarded([&] {
    voxfuse_network*& made = result("network", network);
    made = make_network(request, options != nullptr ? *options : voxfuse_options{}).release();
    // After the GPU's runtime has registered its own, so that this comes first.
    [[maybe_unused]] static const int registered = std::atexit(stop_kokkos);
  });
}

template <class Work>
voxfuse_status on_network(voxfuse_network* network, const Work& work) {
  return guarded([&] { given("network", network).place.run(work); });
}

}  // namespace
}  // namespace voxfuse::bindings

using namespace voxfuse::bindings;

const char* voxfuse_error_message(void) { return last_error.c_str(); }

voxfuse_status voxfuse_model_load(const char* file, voxfuse_model** model) {
  return guarded([&] {
    voxfuse_model*& made = result("model", model);
    made = new voxfuse_model{voxfuse::io::OnnxModel(std::filesystem::path(&given("file", file)))};
  });
}

voxfuse_status voxfuse_model_parse(const void* bytes, size_t size, voxfuse_model** model) {
  return guarded([&] {
    voxfuse_model*& made = result("model", model);
    const std::span all(&given("bytes", static_cast<const std::byte*>(bytes)), size);
    made = new voxfuse_model{voxfuse::io::OnnxModel(all)};
  });
}

void voxfuse_model_free(voxfuse_model* model) { delete model; }

voxfuse_status voxfuse_network_create(const voxfuse_model* model, const voxfuse_array* inputs,
                                      int count, const voxfuse_options* options,
                                      voxfuse_network** network) {
  return create(options, network, [&] {
    const voxfuse::io::OnnxModel onnx = given("model", model).onnx;
    return Request{[onnx](const auto& specs) { return onnx.graph(specs); },
                   arguments_of("inputs", inputs, count, onnx.input_names())};
  });
}

voxfuse_status voxfuse_plan_create(const char* layer, const voxfuse_array* arrays, int count,
                                   const voxfuse_options* options, voxfuse_network** network) {
  return create(options, network, [&] {
    Arguments tensors = arguments_of("arrays", arrays, count, {"input"});
    const auto input = std::ranges::find(tensors, "input", &Argument::name);
    if (input == tensors.end()) throw voxfuse::Error("arrays", "\"input\" is missing");
    const Arguments inputs{*input};
    tensors.erase(input);
    return Request{graph_of_layer(&given("layer", layer), tensors), inputs};
  });
}

void voxfuse_network_free(voxfuse_network* network) {
  // After Kokkos' end, it aborts if an instance is touched.
  if (network != nullptr && voxfuse::detail::kokkos_is_running()) guarded([&] { delete network; });
}

voxfuse_status voxfuse_network_run(voxfuse_network* network, const voxfuse_array* inputs,
                                   int input_count, const voxfuse_array* outputs,
                                   int output_count) {
  return on_network(network, [&] {
    Arguments sources;
    Arguments targets;
    network->together([&] {
      sources = arguments_of("inputs", inputs, input_count, network->input_names);
      targets = arguments_of("outputs", outputs, output_count, network->output_names);
    });
    network->run(sources, targets);
  });
}

voxfuse_status voxfuse_network_wait(voxfuse_network* network) {
  return on_network(network, [&] { network->place.wait(); });
}

voxfuse_status voxfuse_network_set_weights(voxfuse_network* network, const voxfuse_array* weights,
                                           int count) {
  return on_network(network, [&] {
    Arguments values;
    network->together([&] { values = arguments_of("weights", weights, count, {}); });
    network->set_weights(values);
  });
}

voxfuse_status voxfuse_network_output_shape(const voxfuse_network* network, const char* name,
                                            int* rank, int64_t shape[VOXFUSE_MAX_RANK]) {
  return guarded([&] {
    const voxfuse_network& own = given("network", network);
    const voxfuse::Shape found = own.output_shape(name_among("outputs", name, own.output_names));
    std::ranges::copy(found, &given("shape", shape));
    given("rank", rank) = static_cast<int>(found.size());
  });
}

voxfuse_status voxfuse_network_describe(voxfuse_network* network, const char** text) {
  return on_network(network, [&] {
    network->description = network->describe();
    given("text", text) = network->description.c_str();
  });
}
