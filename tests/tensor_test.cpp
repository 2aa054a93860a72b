// Element types, several outputs and views, in programs that no layer builds yet or at full size.
#include <gmock/gmock.h>

#include <cmath>

#include "graph/autodiff.h"
#include "graph/ops/arithmetic.h"
#include "graph/ops/reshape.h"
#include "runtime/backend.h"
#include "tests/support/backends.h"
#include "tests/support/graphs.h"
#include "tests/support/rig.h"

namespace ooc::test {
namespace {

template <class T>
float through(float value) {
  return static_cast<float>(static_cast<T>(value));
}

template <class T>
void expect_rounding_to_nearest_even(std::uint16_t infinity) {
  const auto value_of = [](int bits) {
    return static_cast<float>(std::bit_cast<T>(static_cast<std::uint16_t>(bits)));
  };
  for (int bits = 0; bits + 1 < infinity; ++bits) {
    const float low = value_of(bits);
    const float high = value_of(bits + 1);
    const float middle = low + (high - low) / 2;
    ASSERT_EQ(through<T>(-low), -low);
    ASSERT_EQ(through<T>(std::nextafter(middle, low)), low);
    ASSERT_EQ(through<T>(middle), bits % 2 == 0 ? low : high);
    ASSERT_EQ(through<T>(std::nextafter(middle, high)), high);
  }
  EXPECT_EQ(through<T>(std::numeric_limits<float>::max()), INFINITY);
  EXPECT_TRUE(std::isnan(through<T>(NAN)));
}

TEST(SixteenBits, RoundToTheNearestAndTiesToEven) {
  expect_rounding_to_nearest_even<Float16>(0x7C00);
  expect_rounding_to_nearest_even<BFloat16>(0x7F80);
}

OOC_BACKEND_SUITE(ElementTypes);

// The input is transposed in its own type, so that its tiles are stored, gathered and spilled.
TEST_P(ElementTypes, PassThroughAllTiersAtTheirOwnSize) {
  for (const ElementType type : {ElementType::bf16, ElementType::f16, ElementType::i32,
                                 ElementType::u8, ElementType::boolean}) {
    SCOPED_TRACE(static_cast<int>(type));
    const Shape x{.n = 2, .h = 70, .c = 90, .d = 3, .type = type};
    const Shape y = x.with(Axis::h, x.c).with_channels(x.h);
    Program program;
    const Reshape transpose({{x.n, {Axis::n}, {Axis::n}},
                             {x.d, {Axis::d}, {Axis::d}},
                             {x.h, {Axis::h}, {Axis::c}},
                             {x.c, {Axis::c}, {Axis::h}}},
                            x, y);
    TensorId last = program.apply(transpose, {program.add_tensor({"x", x, Role::input})}, y, "t");
    last = program.apply(Copy(), {last}, y.as(ElementType::f32), "widen");
    program.add_node(std::make_shared<Copy>(), {last}, {program.add_tensor({"y", y, Role::output})},
                     "narrow");

    std::unique_ptr<Device> device = open_backend({GetParam()}).device;
    Target target = device->target();
    target.largest_tile_bytes = 4 * kKiB;
    const PlanSet roomy = plan_programs({program}, target, {});
    PlanSet plans =
        plan_programs({program}, target, {roomy.minimum_device_bytes, roomy.minimum_host_bytes});
    const Plan& plan = plans.plans.front();
    EXPECT_EQ(simulate(roomy.plans[0], roomy.plans[0].body, target).bytes[Stream::upload],
              x.bytes());
    EXPECT_GE(simulate(plan, plan.body, target).bytes[Stream::disk_write], y.bytes());
    const TemporaryFolder folder;
    Engine engine(std::move(device), std::move(plans), folder.path());

    Values values = random_values(x.elements(), 0);
    for (float& value : values)
      value = std::floor((value + 1) * (type == ElementType::boolean ? 1.0F : 128.0F));
    engine.write({engine.homes().of(Role::input, "x")}, values);
    engine.run(0, {});
    Values actual(values.size());
    engine.read({engine.homes().of(Role::output, "y")}, actual);
    Values expected;
    for_each_position(Box::of(y), [&](Point p) {
      std::swap(p.h, p.c);
      expected.push_back(values[Strides::dense(x).offset(p)]);
    });
    EXPECT_EQ(actual, expected);
  }
}

/// (x) -> (x, x). It is only differentiated and planned.
struct Fork final : NamedOp<Fork> {
  static constexpr std::string_view kName = "fork";
  void differentiate(Backward& backward) const override {
    backward.give(0, Add(), {backward.output_gradient(0), backward.output_gradient(1)});
  }
};

TEST(SeveralOutputs, EachPassesItsGradientAndAnUnusedOneZeros) {
  Program program;
  const TensorId x = program.add_tensor({"x", {}, Role::state});
  const std::vector outputs{program.add_tensor({"first"}), program.add_tensor({"second"})};
  program.add_node(std::make_shared<Fork>(), {x}, outputs, "fork");
  const auto gradient = differentiate(program, outputs[1], {&x, 1}).front();
  ASSERT_TRUE(gradient);
  std::vector<float> terms;
  for (const TensorId term : program.nodes.back().inputs) {
    const auto source = std::ranges::find(program.nodes, std::vector{term}, &Node::outputs);
    terms.push_back(op_cast<Fill>(*source->op)->value);
  }
  EXPECT_THAT(terms, testing::ElementsAre(0, 1));
  program.tensors[*gradient].role = Role::output;
  EXPECT_EQ(plan_programs({program}, {}, {}).plans.size(), 1);  // The verifier accepts it.
}

std::int64_t tasks_of(std::string_view op, const Dims& image, const std::string& layers) {
  const GraphText graph{
      .image = image, .layers = layers, .other_loss = R"({"op": "mse", "target": 0})"};
  const auto tasks = chunk(tile(fuse(build_prediction(graph.model(), 1).program), 16 * kKiB), {});
  return std::ranges::count_if(tasks->tasks, [&](const Task& task) {
    return tasks->tiling.program->nodes[task.node].op->name() == op;
  });
}

TEST(Reshaping, TakesTasksInProportionToTheTiles) {
  for (const char* layer : {R"("op": "flatten")", R"("op": "reshape", "shape": [3, -1, 25])",
                            R"("op": "reshape", "shape": [3, -1, 10, 6])",
                            R"("op": "permute", "dims": [1, 2, 0], "shape": [-1, 3])"}) {
    const std::string layers = std::string(R"({"op": "prelu"}, {)") + layer + "}";
    const std::int64_t few = tasks_of(Reshape::kName, {3, 500, 60}, layers);
    EXPECT_GT(few, 20) << layer;
    EXPECT_LE(tasks_of(Reshape::kName, {3, 5000, 60}, layers), 11 * few) << layer;
  }
}

TEST(Permuting, MovesNothingWhereMatmulTakesStrides) {
  const std::string attention = R"(
    {"name": "x", "op": "permute", "dims": [1, 2, 0]}, {"name": "heads", "op": "permute", "dims": [1, 0, 2]},
    {"name": "keys", "op": "permute", "dims": [0, 2, 1]}, {"op": "matmul", "inputs": ["heads", "keys"]},
    {"name": "shares", "op": "softmax", "dim": -1}, {"op": "matmul", "inputs": ["shares", "heads"]},
    {"op": "rms_norm", "normalized_shape": 16}, {"op": "permute", "dims": [2, 1, 0]})";
  EXPECT_GT(tasks_of("matmul", {16, 100, 4}, attention), 2);
  EXPECT_EQ(tasks_of(Reshape::kName, {16, 100, 4}, attention), 0);
}

}  // namespace
}  // namespace ooc::test
