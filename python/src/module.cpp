#include <voxfuse/detail/host_memory.hpp>
#include <voxfuse/version.hpp>

#include "bindings.hpp"

namespace voxfuse::python {
namespace {

/// The classes are Python's, so that they can have two bases.
void translate_error(const std::exception_ptr& thrown, void* /*payload*/) {
  const auto raise = [](const char* name, const Error& error) {
    const nb::object type = nb::module_::import_("voxfuse._errors").attr(name);
    // A file may hold any bytes in its names.
    const nb::bytes argument(error.argument().data(), error.argument().size());
    const nb::bytes problem(error.problem().data(), error.problem().size());
    PyErr_SetObject(type.ptr(), type(argument.attr("decode")("utf-8", "replace"),
                                     problem.attr("decode")("utf-8", "replace"))
                                    .ptr());
  };
  try {
    std::rethrow_exception(thrown);
  } catch (const OutOfMemory& error) {
    raise("OutOfMemory", error);
  } catch (const Error& error) {
    raise("Error", error);
  }
}

void check_supported(Location location) {
  if (location.kind == Location::host || location.kind == bindings::default_location().kind) return;
  if (location.kind != Location::cuda && location.kind != Location::rocm) {
    throw Error("device", "is of DLPack's type " + std::to_string(location.kind) +
                              "; arrays must be on the CPU, or on a CUDA or ROCm GPU");
  }
  const std::string back_end = location.kind == Location::cuda ? "CUDA" : "HIP";
  throw Error("device", "is a GPU, but this voxfuse was built without " + back_end +
                            ". Install a Kokkos for " + back_end +
                            " (see docs/install.md), then run in voxfuse's source folder: "
                            "Kokkos_ROOT=/its/prefix pip install --no-cache-dir .");
}

void bind_places(nb::module_& module) {
  using nb::arg;
  nb::class_<Place>(module, "Place", nb::is_weak_referenceable())
      .def(
          "__init__",
          [](Place* self, std::pair<int, int> location, std::uintptr_t stream, int threads,
             nb::handle /*stream_owner*/) {
            check_supported({location.first, location.second});
            const nb::gil_scoped_release released;
            new (self) Place({location.first, location.second}, stream, threads);
          },
          arg(), arg(), arg(), arg().none(), nb::keep_alive<1, 5>())
      .def("wait", [](const Place& place) { run(place, [&] { place.wait(); }); });
  module.attr("has_openmp") = bindings::has_openmp();
  module.def("memory_left", detail::memory_left);
  module.def("host_threads", bindings::host_threads);
  module.def("default_location", [] {
    const Location location = bindings::default_location();
    return std::pair(location.kind, location.index);
  });
}

}  // namespace
}  // namespace voxfuse::python

NB_MODULE(_core, module) {  // NOLINT(performance-unnecessary-value-param)
  using namespace voxfuse::python;
  nb::set_leak_warnings(false);  // a daemon thread may hold anything at the exit
  nb::register_exception_translator(translate_error);
  Py_AtExit(voxfuse::bindings::stop_kokkos);
  module.attr("version") = voxfuse::version();
  module.attr("workspace_padding") = workspace_padding;
  bind_places(module);
  bind_arrays(module);
  bind_snapshots(module);
  bind_plans(module);
  bind_models(module);
  bind_streaming(module);
  bind_windows(module);
}
