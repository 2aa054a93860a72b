// What dividing a program among processes does to its plan.
#include <gmock/gmock.h>

#include "ooc/error.h"
#include "scheduler/divide.h"
#include "scheduler/verify.h"
#include "tests/support/graphs.h"
#include "tests/support/rig.h"
#include "tests/support/thread_group.h"

namespace ooc::test {
namespace {

Division among(int processes, int rank = 0) {
  return {rank, std::vector<double>(processes, 1), 256};
}

GraphText unet_with_adam() {
  GraphText graph = small_unet();
  graph.optimizer = R"({"op": "adam"})";
  return graph;
}

TEST(Division, GivesEachSampleToTheProcessThatEndsSoonest) {
  EXPECT_THAT(among(3).shares_of(8), testing::ElementsAre(3, 3, 2));
  EXPECT_THAT(among(3).shares_of(1), testing::ElementsAre(1, 0, 0));
  EXPECT_THAT((Division{0, {1, 3}}.shares_of(8)), testing::ElementsAre(2, 6));
  EXPECT_THAT((Division{0, {1, 3}}.shares_of(2)), testing::ElementsAre(0, 2));
}

TEST(Division, GivesEachRowOneOwnerAndEachProcessAboutItsPart) {
  for (const int processes : {2, 3, 7, 64}) {
    for (const int rows : {64, 65, 100, 13'824}) {
      std::vector<int> owners(rows);
      for (int rank = 0; rank < processes; ++rank) {
        const OwnRows own = among(processes, rank).own_rows({.n = rows, .c = 5000}).value();
        int count = 0;
        for (int message = 0; message < own.message_count(); ++message) {
          for (int row = own.in_message(message).begin; row < own.in_message(message).end;
               ++row, ++count)
            ++owners[row];
        }
        EXPECT_EQ(own.shape().n, count);
        EXPECT_LE(count, 1.3 * rows / processes + 1);
      }
      EXPECT_THAT(owners, testing::Each(1));
    }
  }
}

TEST(Division, SendsEachGradientAndWeightOnceAndNoActivation) {
  for (int seed = 0; seed < 100; ++seed) {
    const GraphText graph = random_graph(seed, false);
    const Program program = divide(build_training_step(graph.model(), 26).program, among(2));
    for (const Node& node : program.nodes) {
      for (const Shape& shape : node.shapes)
        EXPECT_NE(shape.n, 26) << node.op->name() << " takes the whole batch in " << graph.json();
    }
  }
  const Network network = build_training_step(unet_with_adam().model(), 4);
  double weights = 0;
  for (const StateSpec& spec : network.state)
    weights +=
        spec.kind == StateSpec::Kind::parameter ? static_cast<double>(spec.shape.bytes()) : 0;
  const Plan plan =
      make_plans(unet_with_adam().model(), {.batch_size = 4, .division = among(2)}).plans[0];
  EXPECT_NEAR(simulate(plan, plan.body, {}).bytes[Stream::network], weights, 0.25 * weights);
}

TEST(Division, OverlapsTheNetworkWithTheBackwardPass) {
  std::string layers;
  for (int layer = 0; layer < 12; ++layer)
    layers +=
        R"({"op": "conv2d", "out_channels": 128, "kernel_size": 3, "padding": 1}, {"op": "batch_norm"}, {"op": "relu"}, )";
  GraphText graph{{128, 128, 128},
                  layers + R"({"op": "conv2d", "out_channels": 3, "kernel_size": 1})",
                  {128, 128}};
  graph.optimizer = R"({"op": "adam"})";
  const Target target{.largest_tile_bytes = kMiB};
  const Division division{0, {1, 1}};
  const Plan plan =
      plan_programs({divide(build_training_step(graph.model(), 2).program, division)}, target, {})
          .plans[0];
  const Simulation step = simulate(plan, plan.body, target);
  const double network = step.busy_seconds[Stream::network];
  EXPECT_GT(network, 0.2 * step.busy_seconds[Stream::compute]);
  EXPECT_LT(step.seconds - step.busy_seconds[Stream::compute], 0.4 * network);
}

TEST(Division, TheVerifierRejectsAMessageOutOfTurnOrUnguarded) {
  const Plan plan = make_plans(unet_with_adam().model(),
                               {.tile_bytes = 8192, .device_room = 0.5, .division = among(2)})
                        .plans[0];
  const auto is_rejected = [](const Plan& faulty) {
    try {
      verify(faulty, kUnlimited, kUnlimited);
    } catch (const InternalError&) {
      return true;
    }
    return false;
  };
  EXPECT_FALSE(is_rejected(plan));
  auto graph = std::make_shared<TaskGraph>(*plan.graph);
  std::swap(graph->tasks[graph->messages[3]].turn, graph->tasks[graph->messages[4]].turn);
  Plan reordered = plan;
  reordered.graph = graph;
  EXPECT_TRUE(is_rejected(reordered));
  int waits = 0;
  for (std::size_t index = 0; index < plan.body.size(); ++index) {
    if (plan.body[index].waits[Stream::network] == kNoCommand) continue;
    Plan faulty = plan;
    faulty.body[index].waits[Stream::network] = kNoCommand;
    EXPECT_TRUE(is_rejected(faulty)) << index;
    ++waits;
  }
  EXPECT_GT(waits, 10);
}

// Summed as single floats, these squares would leave no digit of the variance.
TEST(Division, KeepsTheBatchNormsSumsPrecise) {
  const GraphText graph{
      {3, 8, 8}, R"({"name": "norm", "op": "batch_norm", "momentum": 1})", {8, 8}};
  run_as_processes(3, [&](int rank) {
    Rig rig(graph.model(), {.batch_size = 3, .division = among(3, rank)});
    rig.set_input("image", Values(std::size_t{3} * 8 * 8, 4096.25F + static_cast<float>(rank)));
    rig.step(0);
    EXPECT_NEAR(rig.get("norm.running_var").front(), 2.0 / 3 * 192 / 191, 1e-5);
  });
}

}  // namespace
}  // namespace ooc::test
