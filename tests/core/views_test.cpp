// The interface as a user writes it, on typed Views.
#include <Kokkos_Core.hpp>
#include <cmath>
#include <iterator>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>
#include <voxfuse/voxfuse.hpp>

#include "core/harness/check.hpp"
#include "core/harness/event_recorder.hpp"
#include "core/harness/samples.hpp"
#include "core/reference/reference.hpp"
#include "support/catch.hpp"

namespace voxfuse::test {
namespace {

using Space = Kokkos::DefaultExecutionSpace;
using Volume = Kokkos::View<float*****>;
using RowMajor = Kokkos::View<float*****, Kokkos::LayoutRight>;

template <class View>
auto& element(const View& view, Extents index) {
  index.resize(5, 0);
  return view.access(index[0], index[1], index[2], index[3], index[4]);
}

template <class View>
View to_view(const Array& array) {
  typename View::array_layout layout;
  for (std::size_t axis = 0; axis < array.shape.size(); ++axis) {
    layout.dimension[axis] = static_cast<std::size_t>(array.shape[axis]);
  }
  View view("test", layout);
  const auto host = Kokkos::create_mirror_view(view);
  for_each_index(array.shape, [&](const Extents& index, std::size_t position) {
    element(host, index) = static_cast<typename View::value_type>(array.values[position]);
  });
  Kokkos::deep_copy(view, host);
  return view;
}

template <class View>
void check_view(const View& view, const Array& expected) {
  const auto host = Kokkos::create_mirror_view_and_copy(Kokkos::HostSpace(), view);
  Array actual = expected;
  for_each_index(actual.shape, [&](const Extents& index, std::size_t position) {
    actual.values[position] = element(host, index);
  });
  constexpr bool is_float = std::is_same_v<typename View::value_type, float>;
  CHECK(contract_breach(actual, expected,
                        contract_bound(is_float ? Precision::float32 : Precision::float64)) ==
        std::string());
}

template <class T, class ViewLayout>
void check_one_shot_functions() {
  using View = Kokkos::View<T*****, ViewLayout>;
  for (const Operator op : {Operator::conv3d, Operator::conv_transpose3d}) {
    Problem problem = small_layer(op, {{.op = "relu"}});
    problem.stride = 2;
    const Tensors tensors = draw_tensors(problem);
    const Array expected = reference(problem, tensors);
    const typename View::const_type x = to_view<View>(tensors.at("input"));
    const auto weight = to_view<View>(tensors.at("weight"));
    const auto bias = to_view<Kokkos::View<T*>>(tensors.at("bias"));
    const auto y = to_view<View>(filled(expected.shape, unwritten));
    if (op == Operator::conv3d) {
      conv3d(Space(), x, weight, y, {.bias = bias, .stride = 2, .padding = 1}, Tail{}.relu());
    } else {
      conv_transpose3d(Space(), x, weight, y, {.bias = bias, .stride = 2, .padding = 1},
                       Tail{}.relu());
    }
    check_view(y, expected);
  }
}

TEST_CASE("The one-shot functions", "[views]") {
  check_one_shot_functions<float, Kokkos::LayoutRight>();
  check_one_shot_functions<double, Kokkos::LayoutLeft>();
}

TEST_CASE("A plan on Views of the default layout, moved and outliving its Views", "[views]") {
  const Problem problem = norm_max(Operator::conv3d);
  const Tensors tensors = draw_tensors(problem);
  const Array expected = reference(problem, tensors);
  const auto x = to_view<Volume>(tensors.at("input"));
  const auto make = [&] {
    const auto m = to_view<Kokkos::View<float****>>(tensors.at("multiplier"));
    const Conv3d layer{.weight = to_view<Volume>(tensors.at("weight")),
                       .bias = to_view<Kokkos::View<float*>>(tensors.at("bias"))};
    CHECK(output_shape(layer, like(x).shape) == Shape{2, 16, 4, 7, 19});
    return Plan(Space(), layer,
                Tail{}.multiply(m).instance_norm().clamp(-1, 1).multiply(m).max(Axis::c), like(x));
  };
  Plan<Space> first = make();
  const Plan<Space> plan = std::move(first);
  const auto y = to_view<Kokkos::View<float****>>(filled(expected.shape, unwritten));
  plan.execute(x, y);
  check_view(y, expected);
}

TEST_CASE("A subview in, an unmanaged View out, and a named input", "[views]") {
  Problem problem = small_layer(Operator::conv3d, {{.op = "add", .by = "skip"}});
  problem.bias = false;
  problem.operands = {{"skip", {2, 6, 5, 7, 19}}};
  const Tensors tensors = draw_tensors(problem);
  const Array expected = reference(problem, tensors);

  Array with_ghosts = filled({2, 3, 7, 9, 21}, std::nan(""));
  for_each_index(problem.input, [&](const Extents& at, std::size_t position) {
    with_ghosts.at({at[0], at[1], at[2] + 1, at[3] + 1, at[4] + 1}) =
        tensors.at("input").values[position];
  });
  const auto x = Kokkos::subview(to_view<Volume>(with_ghosts), Kokkos::ALL(), Kokkos::ALL(),
                                 std::make_pair(1, 6), std::make_pair(1, 8), std::make_pair(1, 20));
  const auto skip = to_view<RowMajor>(tensors.at("skip"));
  const auto owner = to_view<RowMajor>(filled(expected.shape, unwritten));
  const Kokkos::View<float*****, Kokkos::LayoutRight, Kokkos::MemoryUnmanaged> y = owner;

  const Plan plan(Space(), Conv3d{.weight = to_view<Volume>(tensors.at("weight")), .padding = 1},
                  Tail{}.add(Input{"skip", like(skip)}), like(x));
  plan.execute(x, y, {{"skip", skip}});
  check_view(owner, expected);
}

/// Two instances where the back end can give them, and otherwise the same one twice.
std::vector<Space> two_instances() {
#if KOKKOS_VERSION >= 40000
  if (Space().concurrency() >= 2) {
    return Kokkos::Experimental::partition_space(Space(), std::vector<int>{1, 1});
  }
#endif
  return {Space(), Space()};
}

TEST_CASE("Two plans in flight, each on its own instance", "[views]") {
  const Problem problem = small_layer(Operator::conv3d, {{.op = "instance_norm"}});
  std::vector<Plan<Space>> plans;
  std::vector<Volume> inputs;
  std::vector<Volume> outputs;
  std::vector<Array> expected;
  const std::vector<Space> instances = two_instances();
  for (const Space& instance : instances) {
    const Tensors tensors = draw_tensors(problem, plans.size());
    const Conv3d layer{.weight = to_view<Volume>(tensors.at("weight")),
                       .bias = to_view<Kokkos::View<float*>>(tensors.at("bias")),
                       .padding = 1};
    expected.push_back(reference(problem, tensors));
    inputs.push_back(to_view<Volume>(tensors.at("input")));
    outputs.push_back(to_view<Volume>(filled(expected.back().shape, unwritten)));
    plans.emplace_back(instance, layer, Tail{}.instance_norm(), like(inputs.back()));
  }
  for (std::size_t turn = 0; turn < 20; ++turn) {
    plans[turn % 2].execute(inputs[turn % 2], outputs[turn % 2]);
  }
  for (std::size_t i = 0; i < 2; ++i) {
    instances[i].fence();
    check_view(outputs[i], expected[i]);
  }
}

TEST_CASE("Flat Views take their rank at run time", "[views]") {
  const Problem problem = small_layer(Operator::none, {{.op = "max", .over = "ncdhw"}});
  const Tensors tensors = draw_tensors(problem);
  const auto& values = tensors.at("input").values;
  const auto flat = to_view<Kokkos::View<float*>>({{std::ssize(values)}, values});
  const Kokkos::View<float*> result("result", 1);
  const Tensor x = Tensor(flat).reshaped({2, 6, 5, 7, 19});
  const Plan plan(Space(), Tail{}.max({Axis::n, Axis::c, Axis::d, Axis::h, Axis::w}), like(x));
  CHECK(plan.engine().empty());
  plan.execute(x, Tensor(result).reshaped(plan.output_shape()));
  check_view(result, {{1}, reference(problem, tensors).values});

  CHECK_THROWS_AS(Tensor(flat).reshaped({2, 6}), Error);
  CHECK_THROWS_AS(Tensor(Kokkos::View<float**, Kokkos::LayoutLeft>("left", 2, 3)).reshaped({6}),
                  Error);
}

TEST_CASE("A plan is a member, and runs on plain pointers", "[views]") {
  struct Solver {
    Plan<> plan;
  };
  const std::vector<float> weight{2, -1};
  const Conv3d layer{.weight =
                         Tensor(weight.data(), row_major(ElementType::float32, {1, 1, 1, 1, 2}),
                                MemoryKind::host)};
  const Kokkos::View<float*> memory("memory", 12);
  Kokkos::deep_copy(memory, 3);
  // The input and the output are every other element of one allocation.
  const auto every_other = [&](auto* first, std::int64_t count) {
    return Tensor(first, {ElementType::float32, {1, 1, 1, 1, count}, {12, 12, 12, 12, 2}},
                  MemoryKind::device);
  };
  const Tensor x = every_other(static_cast<const float*>(memory.data()), 6);
  const Solver solver{{Space(), layer, Tail{}.add(1), like(x)}};
  solver.plan.execute(x, every_other(memory.data() + 1, 5));
  Kokkos::fence();
  const auto result = Kokkos::create_mirror_view_and_copy(Kokkos::HostSpace(), memory);
  for (int i = 0; i < 12; ++i) CHECK(result(i) == (i % 2 == 1 && i < 11 ? 4 : 3));
  const Tensor read_only = every_other(static_cast<const float*>(memory.data()) + 1, 5);
  check_refusal([&] { solver.plan.execute(x, read_only); }, "output");
}

TEST_CASE("execute refuses what was not planned, before any kernel runs", "[views]") {
  const RowMajor x("x", 2, 3, 4, 5, 6);
  const RowMajor y("y", 2, 3, 4, 5, 6);
  const RowMajor skip("skip", 2, 3, 4, 5, 6);
  const RowMajor longer("longer", 2, 3, 4, 5, 7);
  const Kokkos::View<float*****, Kokkos::LayoutLeft> left("left", 2, 3, 4, 5, 6);
  const Tensor doubles = Kokkos::View<double*****, Kokkos::LayoutRight>("doubles", 2, 3, 4, 5, 6);
  const Conv3d layer{.weight = RowMajor("weight", 3, 3, 1, 1, 1)};
  const Tail tail = Tail{}.add(Input{"skip", like(skip)});
  const Plan plan(Space(), layer, tail, like(x));
  const Plan fixed_output(Space(), layer, like(x), {.output = like(y)});

  Events events;
  const EventRecorder recorder(events);
  const auto run = [&](const Tensor& input, const Tensor& output) {
    plan.execute(input, output, {{"skip", skip}});
  };
  check_refusal([&] { run(longer, y); }, "input", {"(2, 3, 4, 5, 7)", "(2, 3, 4, 5, 6)"});
  check_refusal([&] { run(left, y); }, "input", {"strides"});
  check_refusal([&] { run(doubles, y); }, "input", {"float64"});
  check_refusal([&] { run(Tensor(), y); }, "input");
  check_refusal([&] { run(x, longer); }, "output", {"(2, 3, 4, 5, 7)", "(2, 3, 4, 5, 6)"});
  check_refusal([&] { run(x, doubles); }, "output", {"float64"});
  check_refusal([&] { run(x, RowMajor::const_type(y)); }, "output");
  check_refusal([&] { run(x, x); }, "output", {"overlap"});
  check_refusal([&] { run(x, skip); }, "output", {"overlap"});
  check_refusal([&] { fixed_output.execute(x, left); }, "output", {"strides"});
  check_refusal([&] { plan.execute(x, y); }, "operands", {"skip"});
  check_refusal([&] { plan.execute(x, y, {{"skip", longer}}); }, "operands", {"skip"});
  check_refusal(
      [&] {
        plan.execute(x, y, {{"skip", skip}, {"spare", skip}});
      },
      "operands", {"spare"});
  CHECK(events.kernels.empty());
}

TEST_CASE("An output may touch its input but not share one element with it", "[views]") {
  const Kokkos::View<float*> memory("memory", 16);
  const auto volume_at = [&](int first) {
    return Tensor(Kokkos::subview(memory, std::make_pair(first, first + 8)))
        .reshaped({1, 1, 2, 2, 2});
  };
  const Plan plan(Space(), Tail{}.add(1), like(volume_at(0)));
  check_refusal([&] { plan.execute(volume_at(0), volume_at(7)); }, "output", {"overlap"});
  check_refusal([&] { plan.execute(volume_at(7), volume_at(0)); }, "output", {"overlap"});
  plan.execute(volume_at(0), volume_at(8));
  check_view(memory, {{16}, {0, 0, 0, 0, 0, 0, 0, 0, 1, 1, 1, 1, 1, 1, 1, 1}});
}

TEST_CASE("A lent workspace may not overlap the input or the output", "[views]") {
  const Kokkos::View<float*> memory("memory", 4096);
  const auto inside =
      Tensor(Kokkos::subview(memory, std::make_pair(0, 8))).reshaped({1, 1, 2, 2, 2});
  const RowMajor apart("apart", 1, 1, 2, 2, 2);
  const Plan plan(Space(), Tail{}.instance_norm(), like(apart), {.workspace = Workspace(memory)});
  check_refusal([&] { plan.execute(inside, apart); }, "input", {"overlaps the workspace"});
  check_refusal([&] { plan.execute(apart, inside); }, "output", {"overlaps the workspace"});
}

TEST_CASE("The input and the output may be interleaved channels of one View", "[views]") {
  const auto fields = to_view<RowMajor>({{2, 2, 1, 1, 2}, {1, 2, 0, 0, 3, 4, 0, 0}});
  const auto channel = [&](int c) {
    return Kokkos::subview(fields, Kokkos::ALL(), std::make_pair(c, c + 1), Kokkos::ALL(),
                           Kokkos::ALL(), Kokkos::ALL());
  };
  conv3d(Space(), channel(0), to_view<Volume>(filled({1, 1, 1, 1, 1}, 10)), channel(1));
  check_view(fields, {{2, 2, 1, 1, 2}, {1, 2, 10, 20, 3, 4, 30, 40}});
}

TEST_CASE("Wrong arguments of a one-shot function or of a plan", "[views]") {
  const RowMajor x("x", 1, 2, 4, 4, 4);
  const RowMajor weight("weight", 3, 2, 3, 3, 3);
  const RowMajor y("y", 1, 3, 2, 2, 2);
  const Conv3d layer{.weight = weight};
  check_refusal([&] { conv3d(Space(), x, weight, y, layer); }, "weight");
  check_refusal([&] { conv3d(Space(), x, weight, y, {.padding = 1}); }, "output",
                {"(1, 3, 2, 2, 2)", "(1, 3, 4, 4, 4)"});
  check_refusal([&] { (void)output_shape(layer, {4, 4, 4}); }, "input", {"(4, 4, 4)"});
  constexpr std::int64_t huge = std::int64_t{1} << 31;
  CHECK_THROWS_AS(output_shape(layer, {1, 2, huge, huge, huge}), Error);
  const Kokkos::View<float**, Kokkos::LayoutRight> rows("rows", 4, 4);
  check_refusal([&] { (void)Workspace(Kokkos::subview(rows, Kokkos::ALL(), 0)); }, "workspace");
}

TEST_CASE("The recorder sees an allocation and a fence", "[tools]") {
  Events events;
  const EventRecorder recorder(events);
  const Kokkos::View<float*> view("seen", 1);
  CHECK(events.allocations.at(0) == "seen");
#if KOKKOS_VERSION >= 30500
  events.fences.clear();
  Space().fence("seen");
  CHECK(events.fences.at(0) == "seen");
#endif
}

}  // namespace
}  // namespace voxfuse::test
