// A tail that ends with the caller's functor.
#include <Kokkos_Core.hpp>
#include <string>
#include <vector>
#include <voxfuse/voxfuse.hpp>

#include "core/harness/check.hpp"
#include "core/harness/event_recorder.hpp"
#include "core/harness/samples.hpp"
#include "core/harness/staged.hpp"
#include "core/reference/reference.hpp"
#include "support/catch.hpp"

namespace voxfuse::test {
namespace {

using Space = Kokkos::DefaultExecutionSpace;

/// Changes every value, so it shows an element that it missed or met twice.
struct Parabola {
  double offset;

  template <class T>
  KOKKOS_FUNCTION T operator()(T x) const {
    return x * x + static_cast<T>(offset);
  }
};

constexpr Parabola parabola{3};

/// The tensors of a problem, and the reference's result after `parabola`.
class Call {
 public:
  explicit Call(const Problem& problem, Layout output = Layout::right)
      : precision_(problem.precision),
        tensors_(draw_tensors(problem)),
        expected_(reference(problem, tensors_)),
        x_(tensors_.at("input"), Layout::right, precision_, false),
        weight_(problem.op == Operator::none ? filled({1}, 0) : tensors_.at("weight"),
                Layout::right, precision_, false),
        y_(filled(expected_.shape, unwritten), output, precision_, false) {
    for (double& value : expected_.values) value = value * value + parabola.offset;
  }

  [[nodiscard]] const Tensor& x() const { return x_.tensor(); }
  [[nodiscard]] const Tensor& weight() const { return weight_.tensor(); }
  [[nodiscard]] const Tensor& y() const { return y_.tensor(); }

  void check_output() const {
    Space().fence();
    CHECK(contract_breach(y_.read(), expected_, contract_bound(precision_)) == std::string());
    CHECK(y_.changes(false) == 0);
  }

 private:
  Precision precision_;
  Tensors tensors_;
  Array expected_;
  Staged x_;
  Staged weight_;
  Staged y_;
};

Problem layer(Operator op, const Steps& tail) {
  Problem problem = small_layer(op, tail);
  problem.bias = false;
  return problem;
}

void run_with_lambda(const Call& call) {
  const double offset = parabola.offset;
  const auto steps = Tail{}.relu().then(KOKKOS_LAMBDA(double x) { return x * x + offset; });
  Plan(Space(), steps, like(call.x())).execute(call.x(), call.y());
}

TEST_CASE("A functor meets each element once, in any layout and precision", "[views]") {
  const Problem problem = with_precision(
      layer(Operator::conv3d, {{.op = "tanh"}}),
      GENERATE(Precision::float32, Precision::float64, Precision::float16, Precision::bfloat16));
  const Call call(problem, GENERATE(Layout::right, Layout::left, Layout::channels_last,
                                    Layout::ghost_cells, Layout::every_other));
  const Plan plan(Space(), Conv3d{.weight = call.weight(), .padding = 1},
                  Tail{}.tanh().then(parabola), like(call.x()));
  plan.execute(call.x(), call.y());
  call.check_output();
  CHECK_THAT(plan.describe(), contains("pass 2: load | the caller's functor"));
}

TEST_CASE("A functor in the one-shot functions", "[views]") {
  const Call direct(layer(Operator::conv3d, {}));
  conv3d(Space(), direct.x(), direct.weight(), direct.y(), {.padding = 1}, Tail{}.then(parabola));
  direct.check_output();
  const Call transposed(layer(Operator::conv_transpose3d, {{.op = "max", .over = "c"}}));
  conv_transpose3d(Space(), transposed.x(), transposed.weight(), transposed.y(), {.padding = 1},
                   Tail{}.max(Axis::c).then(parabola));
  transposed.check_output();
}

TEST_CASE("A functor after a head, on a result of one number", "[views]") {
  Problem problem = layer(Operator::conv3d, {{.op = "max", .over = "ncdhw"}});
  problem.head = {{.op = "sigmoid"}};
  const Call call(problem);
  const Plan plan(Space(), Tail{}.sigmoid(), Conv3d{.weight = call.weight(), .padding = 1},
                  Tail{}.max({Axis::n, Axis::c, Axis::d, Axis::h, Axis::w}).then(parabola),
                  like(call.x()));
  plan.execute(call.x(), call.y());
  call.check_output();
}

TEST_CASE("A lambda after steps alone, also on an empty batch", "[views]") {
  Problem problem = layer(Operator::none, {{.op = "relu"}});
  problem.input[0] = GENERATE(2, 0);
  const Call call(problem, Layout::ghost_cells);
  run_with_lambda(call);
  call.check_output();
}

TEST_CASE("execute with a functor neither allocates nor fences", "[tools]") {
  const Call call(layer(Operator::conv3d, {}));
  const Plan plan(Space(), Conv3d{.weight = call.weight(), .padding = 1}, Tail{}.then(parabola),
                  like(call.x()));
  Events events;
  {
    const EventRecorder recorder(events);
    plan.execute(call.x(), call.y());
  }
  call.check_output();
  REQUIRE(events.kernels.size() == 2);
  CHECK(events.kernels.back() == "voxfuse::functor");
  CHECK(events.allocations == std::vector<std::string>{});
  CHECK(events.fences == std::vector<std::string>{});
}

}  // namespace
}  // namespace voxfuse::test
