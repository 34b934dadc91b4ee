// Sliding windows, on arrays or between those that can be sliced.
#include <voxfuse/detail/sliding_base.hpp>

#include "volume.hpp"

namespace voxfuse::python {
namespace {

using NamedArrays = std::map<std::string, const Array*>;
using Voxels = std::array<std::int64_t, 3>;

class PlacedWindows : public detail::SlidingBase {
 public:
  PlacedWindows(const Place& place, const std::vector<Graph>& models, const WindowOptions& options)
      : SlidingBase(place.device(), models, reporting_to(this, options)), place_(place) {}
  PlacedWindows(const PlacedWindows&) = delete;
  PlacedWindows& operator=(const PlacedWindows&) = delete;
  ~PlacedWindows() = default;

  void execute_on(const NamedArrays& sources, const NamedArrays& targets, nb::handle progress) {
    std::vector<NamedInput> reads;
    for (const auto& [name, array] : sources) reads.emplace_back(name, array->on(place_));
    std::vector<NamedOutput> writes;
    for (const auto& [name, array] : targets)
      writes.emplace_back(name, array->fresh_on(place_), array->holds_indices);
    progress_ = progress;
    run(place_, [&] { execute(reads, writes); });
  }

  void stream(const Voxels& voxels, const nb::dict& sources, const nb::dict& targets,
              nb::handle progress) {
    const Triple volume(voxels[0], voxels[1], voxels[2]);
    const auto readers = readers_of(sources, inputs(volume));
    const auto writers = writers_of(targets, outputs(volume));
    progress_ = progress;
    run(place_, [&] { execute(volume, readers, writers); });
  }

 private:
  static WindowOptions reporting_to(const PlacedWindows* self, WindowOptions options) {
    options.progress = [self](double share) {
      const nb::gil_scoped_acquire held;
      self->progress_(share);
    };
    return options;
  }

  Place place_;
  nb::handle progress_;  ///< of the call at hand
};

void make_windows(PlacedWindows* self, const Place& place, const std::vector<Graph>& models,
                  double overlap, std::string_view rule, std::string_view blend,
                  const std::string& mirror, bool labels, std::string_view math,
                  std::optional<std::size_t> memory) {
  const WindowOptions options{.overlap = overlap,
                              .rule = named<WindowRule>("rule", rule, {"nnunet", "monai"}),
                              .blending = named<Blending>("blend", blend, {"gaussian", "constant"}),
                              .mirror = mirror,
                              .labels = labels,
                              .math = math_named(math),
                              .memory = memory};
  run(place, [&] { new (self) PlacedWindows(place, models, options); });
}

}  // namespace

void bind_windows(nb::module_& module) {
  using nb::arg;
  nb::class_<PlacedWindows>(module, "Windows")
      .def("__init__", make_windows, arg(), arg(), arg(), arg(), arg(), arg(), arg(), arg(),
           arg().none(), nb::keep_alive<1, 2>())
      .def("execute", &PlacedWindows::execute_on)
      .def("stream", &PlacedWindows::stream)
      .def_prop_ro("constant_bytes",
                   [](const PlacedWindows& windows) { return windows.constant_bytes(); });
}

}  // namespace voxfuse::python
