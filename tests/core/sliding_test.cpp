// Sliding windows against a sum in double of what a network gives for each window. The Python tests
// compare the windows' places and weights with MONAI's and nnU-Net's own.
#include <Kokkos_Core.hpp>
#include <algorithm>
#include <cmath>
#include <memory>
#include <stdexcept>
#include <vector>
#include <voxfuse/detail/boxes.hpp>
#include <voxfuse/voxfuse.hpp>

#include "sliding/placement.hpp"
#include "support/catch.hpp"

namespace voxfuse::test::sliding {
namespace {

using Space = Kokkos::DefaultExecutionSpace;
using Floats = std::vector<float>;
template <class T>
using Volume = Kokkos::View<T*****, Kokkos::LayoutRight>;
constexpr ElementType f32 = ElementType::float32;
constexpr std::int64_t classes = 3;

Floats drawn(std::int64_t count, int seed) {
  Floats values(count);
  for (std::int64_t i = 0; i < count; ++i)
    values[i] = static_cast<float>(std::sin(static_cast<double>(i * i + seed)));
  return values;
}

Shape shape_of(std::int64_t channels, const Triple& voxels) {
  return {2, channels, voxels.d, voxels.h, voxels.w};
}

/// Its norm and its padding make a voxel's scores differ from window to window.
Graph model(const Triple& window, int seed = 1, ElementType type = f32) {
  const Shape shape{classes, 2, 3, 3, 3};
  const auto weights = std::make_shared<Floats>(drawn(shape.elements(), seed));
  const Tensor weight(weights->data(), row_major(f32, shape), MemoryKind::host, weights);
  Graph graph;
  graph.output("y", graph.convolve(graph.input("x", row_major(type, shape_of(2, window))),
                                   Conv3d{.weight = weight, .padding = 1}, Tail{}.instance_norm()));
  return graph;
}

template <class T = float>
Volume<T> on_device(const Shape& shape, const Floats& values = {}) {
  const Volume<T> view("volume", shape[0], shape[1], shape[2], shape[3], shape[4]);
  const auto host = Kokkos::create_mirror_view(view);
  std::ranges::transform(values, host.data(), [](float value) { return static_cast<T>(value); });
  Kokkos::deep_copy(view, host);
  return view;
}

template <class T>
Floats values_of(const Volume<T>& view) {
  const auto host = Kokkos::create_mirror_view_and_copy(Kokkos::HostSpace(), view);
  Floats values(host.size());
  std::transform(host.data(), host.data() + host.size(), values.begin(),
                 [](T value) { return static_cast<float>(value); });
  return values;
}

class Reference {
 public:
  Reference(const Triple& volume, const Triple& window, const WindowOptions& options)
      : volume_(volume),
        window_(window),
        options_(options),
        places_{{{volume.d, window.d, options},
                 {volume.h, window.h, options},
                 {volume.w, window.w, options}}},
        sums_(shape_of(classes, volume).elements()),
        weights_(sums_.size()) {}

  void add(const Graph& graph, const Floats& input) {
    const Network network(Space(), graph);
    for (unsigned flip = 0; flip < 8; ++flip) {
      const auto is_wanted = [&](int axis) {
        return (flip >> axis & 1U) == 0 || options_.mirror.find("dhw"[axis]) != std::string::npos;
      };
      if (!is_wanted(0) || !is_wanted(1) || !is_wanted(2)) continue;
      for (int d = 0; d < places_[0].count(); ++d) {
        for (int h = 0; h < places_[1].count(); ++h) {
          for (int w = 0; w < places_[2].count(); ++w) add(network, input, {d, h, w}, flip);
        }
      }
    }
  }

  [[nodiscard]] double error_of(const Floats& scores) const {
    double most = 0;
    for (std::size_t i = 0; i < sums_.size(); ++i) {
      const double error = std::abs(scores.at(i) - sums_[i] / weights_[i]);
      most = std::isnan(error) ? HUGE_VAL : std::max(most, error);
    }
    return most;
  }

 private:
  /// Calls `visit(place in the window, place in the volume, weight)`.
  template <class Visit>
  void for_each_inside(std::int64_t channels, std::array<int, 3> index, unsigned flip,
                       const Visit& visit) const {
    const std::array extents{volume_.d, volume_.h, volume_.w};
    for (std::int64_t own = 0; own < shape_of(channels, window_).elements(); ++own) {
      std::int64_t rest = own;
      std::int64_t place = 0;
      std::int64_t stride = 1;
      double weight = 1;
      bool is_inside = true;
      for (int axis = 2; axis >= 0; --axis) {
        const std::int64_t size = places_[axis].size();
        const std::int64_t within = (flip >> axis & 1U) != 0 ? size - 1 - rest % size : rest % size;
        const std::int64_t at = places_[axis][index[axis]].begin + within;
        is_inside = is_inside && at >= 0 && at < extents[axis];
        weight *= places_[axis].profile()[within];
        place += at * stride;
        stride *= extents[axis];
        rest /= size;
      }
      if (is_inside)
        visit(own, place + rest * stride, std::max(weight, detail::least_weight(options_)));
    }
  }

  void add(const Network<Space>& network, const Floats& input, std::array<int, 3> index,
           unsigned flip) {
    Floats patch(shape_of(2, window_).elements());
    for_each_inside(2, index, flip,
                    [&](auto own, auto place, double) { patch[own] = input[place]; });
    const Volume<float> result = on_device(shape_of(classes, window_));
    network.execute({{"x", on_device(shape_of(2, window_), patch)}}, {{"y", result}});
    const Floats scores = values_of(result);
    for_each_inside(classes, index, flip, [&](auto own, auto place, double weight) {
      sums_[place] += weight * scores[own];
      weights_[place] += weight;
    });
  }

  Triple volume_;
  Triple window_;
  WindowOptions options_;
  detail::WindowPlaces places_;
  std::vector<double> sums_;
  std::vector<double> weights_;
};

template <class Result = float, class Input = float>
Floats resident(const SlidingWindows<>& windows, const Triple& volume, const Floats& input) {
  const auto result = on_device<Result>(windows.outputs(volume).front().spec.shape);
  windows.execute({{"x", on_device<Input>(shape_of(2, volume), input)}}, {{"y", result}});
  return values_of(result);
}

Floats streamed(const SlidingWindows<>& windows, const Triple& volume, const Floats& input) {
  const Shape shape = windows.outputs(volume).front().spec.shape;
  Floats result(shape.elements(), NAN);
  std::int64_t written = 0;
  const BoxReader read = [&](const Box& box, void* values) {
    detail::for_each_run(detail::all_of(shape_of(2, volume)), box, [&](const detail::BoxRun& run) {
      std::copy_n(&input[run.in_whole], run.count, static_cast<float*>(values) + run.in_part);
    });
  };
  const BoxWriter write = [&](const Box& box, const void* values) {
    written += box.extents.elements();
    detail::for_each_run(detail::all_of(shape), box, [&](const detail::BoxRun& run) {
      std::copy_n(static_cast<const float*>(values) + run.in_part, run.count,
                  &result[run.in_whole]);
    });
  };
  windows.execute(volume, {{"x", read}}, {{"y", write}});
  CHECK(written == shape.elements());
  return result;
}

std::size_t least_budget(const std::vector<Graph>& models, const Triple& volume,
                         WindowOptions options) {
  options.memory = 1;
  try {
    return SlidingWindows(Space(), models, options).memory_bytes(volume);
  } catch (const BudgetTooSmall& error) {
    return error.least();
  }
}

std::vector<std::int64_t> starts(std::int64_t extent, std::int64_t size,
                                 const WindowOptions& options) {
  const detail::AxisWindows axis(extent, size, options);
  std::vector<std::int64_t> all(axis.count());
  for (int window = 0; window < axis.count(); ++window) all[window] = axis[window].begin;
  return all;
}

TEST_CASE("Windows lie where nnU-Net and MONAI put them", "[sliding]") {
  using Starts = std::vector<std::int64_t>;
  CHECK(starts(110, 64, {}) == Starts{0, 23, 46});
  CHECK(starts(110, 64, {.rule = WindowRule::monai}) == Starts{0, 32, 46});
  CHECK(starts(110, 64, {.overlap = 0}) == Starts{0, 46});
  CHECK(starts(64, 64, {}) == Starts{0});
  CHECK(starts(59, 64, {}) == Starts{-2});
}

TEST_CASE("Blended scores are the weighted mean, and no budget changes a bit", "[sliding]") {
  const auto [volume, window] = GENERATE(std::pair<Triple, Triple>{{13, 11, 17}, {6, 4, 8}},
                                         std::pair<Triple, Triple>{{3, 14, 5}, {6, 5, 8}},
                                         std::pair<Triple, Triple>{{4, 9, 90}, {1, 8, 41}});
  WindowOptions options =
      GENERATE(WindowOptions{}, WindowOptions{.overlap = 0}, WindowOptions{.overlap = 0.7},
               WindowOptions{.overlap = 0.25, .rule = WindowRule::monai},
               WindowOptions{.rule = WindowRule::monai, .blending = Blending::constant},
               WindowOptions{.overlap = 0.3, .mirror = "wd"});
  std::vector<Graph> models{model(window)};
  if (!options.mirror.empty()) models.push_back(model(window, 2));
  const Floats input = drawn(shape_of(2, volume).elements(), 3);
  const SlidingWindows windows(Space(), models, options);
  INFO(windows.describe(volume));
  Reference reference(volume, window, options);
  for (const Graph& graph : models) reference.add(graph, input);
  const Floats scores = resident(windows, volume, input);
  CHECK(reference.error_of(scores) < 2e-6);
  CHECK(streamed(windows, volume, input) == scores);
  CHECK(resident<float, double>(windows, volume, input) == scores);

  const std::size_t least = least_budget(models, volume, options);
  CHECK(least < windows.memory_bytes(volume));
  for (const std::size_t budget : {least, (least + windows.memory_bytes(volume)) / 2}) {
    options.memory = budget;
    const SlidingWindows bounded(Space(), models, options);
    CHECK(bounded.memory_bytes(volume) <= budget);
    CHECK(streamed(bounded, volume, input) == scores);
  }
}

TEST_CASE("Labels are the largest of the blended scores", "[sliding]") {
  const Triple volume{9, 10, 21};
  const std::vector<Graph> models{model({4, 6, 8})};
  const Floats input = drawn(shape_of(2, volume).elements(), 4);
  const Floats scores = resident(SlidingWindows(Space(), models), volume, input);
  const std::int64_t voxels = volume.d * volume.h * volume.w;
  Floats expected(2 * voxels);
  for (std::int64_t i = 0; i < std::ssize(expected); ++i) {
    const float* const first = &scores[i / voxels * classes * voxels + i % voxels];
    const std::array own{first[0], first[voxels], first[2 * voxels]};
    expected[i] = static_cast<float>(std::ranges::max_element(own) - own.begin());
  }
  const SlidingWindows windows(Space(), models, {.labels = true});
  CHECK(streamed(windows, volume, input) == expected);
  CHECK(resident<std::int32_t>(windows, volume, input) == expected);
  CHECK(resident<std::int64_t>(windows, volume, input) == expected);
}

TEST_CASE("Windows blend in double and in two bytes", "[sliding]") {
  const Triple volume{9, 10, 13};
  const Triple window{4, 6, 8};
  const Floats input = drawn(shape_of(2, volume).elements(), 5);
  Reference reference(volume, window, {});
  reference.add(model(window), input);
  const SlidingWindows wide(Space(), {model(window, 1, ElementType::float64)});
  CHECK(reference.error_of(resident<double>(wide, volume, input)) < 1e-5);
  const SlidingWindows narrow(Space(), {model(window, 1, ElementType::float16)});
  CHECK(reference.error_of(resident<Float16>(narrow, volume, input)) < 1e-2);
}

TEST_CASE("The memory of windows does not grow with the number of planes", "[sliding]") {
  const SlidingWindows windows(Space(), {model({16, 16, 16})}, {.labels = true});
  const auto bytes = [&](std::int64_t planes) {
    return static_cast<double>(windows.memory_bytes({planes, 64, 64}));
  };
  CHECK(bytes(1024) < 1.02 * bytes(64));
}

TEST_CASE("Windows report their progress, and stop when it throws", "[sliding]") {
  const Triple volume{8, 8, 12};
  const Floats input = drawn(shape_of(2, volume).elements(), 6);
  std::vector<double> shares;
  std::size_t most = SIZE_MAX;
  const SlidingWindows windows(Space(), {model({4, 8, 8})}, {.progress = [&](double share) {
                                 if (shares.size() == most) throw std::runtime_error("enough");
                                 shares.push_back(share);
                               }});
  const Floats scores = streamed(windows, volume, input);
  CHECK(shares.size() == 3 * 2 + 1);
  CHECK(std::ranges::is_sorted(shares));
  CHECK(shares.back() == 1);
  most = shares.size() + 2;
  CHECK_THROWS_WITH(streamed(windows, volume, input), contains("enough"));
  most = SIZE_MAX;
  CHECK(streamed(windows, volume, input) == scores);
}

TEST_CASE("What windows cannot run is refused by name", "[sliding]") {
  const Graph usual = model({4, 4, 4});
  const auto make = [](const std::vector<Graph>& models, const WindowOptions& options = {}) {
    return SlidingWindows(Space(), models, options);
  };
  CHECK_THROWS_WITH(make({}), contains("models: is empty"));
  CHECK_THROWS_WITH(make({usual}, {.overlap = 1}), contains("overlap: is 1"));
  CHECK_THROWS_WITH(make({usual}, {.overlap = NAN}), contains("overlap"));
  CHECK_THROWS_WITH(make({usual}, {.mirror = "dd"}), contains("mirror"));
  CHECK_THROWS_WITH(make({usual, model({4, 4, 6})}), contains("differ in their inputs"));
  Graph halving;
  halving.output("y", halving.slice(halving.input("x", row_major(f32, {1, 2, 4, 4, 4})), 2, 0, 2));
  CHECK_THROWS_WITH(make({halving}), contains("all but its channels"));
  const auto x = on_device(shape_of(2, 5));
  const auto y = on_device(shape_of(classes, 5));
  const auto windows = make({usual});
  CHECK_THROWS_WITH(windows.execute({{"x", y}}, {{"y", y}}), contains("has shape"));
  CHECK_THROWS_WITH(windows.execute({{"x", x}}, {{"z", y}}), contains("is unknown"));
  CHECK_THROWS_WITH(windows.execute({{"x", x}}, {{"y", on_device(shape_of(classes, 4))}}),
                    contains("has shape"));
  CHECK_THROWS_WITH(windows.outputs({0, 1, 1}), contains("volume"));
}

}  // namespace
}  // namespace voxfuse::test::sliding
