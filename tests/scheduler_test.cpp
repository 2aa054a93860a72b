#include <gmock/gmock.h>

#include "ooc/error.h"
#include "scheduler/placement.h"
#include "scheduler/planner.h"
#include "tests/support/graphs.h"
#include "tests/support/rig.h"

namespace ooc::test {
namespace {

using testing::ElementsAre;
using testing::Pair;

/// One turn per letter. A capital writes its tile, and a small letter reads it.
Placement place_letters(std::string_view steps, Bytes capacity, Bytes lookahead = 0) {
  PlacementProblem problem{
      {}, std::vector<Bytes>(26, 1), std::vector<bool>(26), capacity, lookahead};
  for (const char letter : steps) {
    const bool writes = letter < 'a';
    problem.visits.push_back(
        {static_cast<int>(problem.visits.size()), letter - (writes ? 'A' : 'a'), !writes, writes});
  }
  return place(problem);
}

std::vector<std::pair<int, char>> as_letters(const std::vector<Move>& moves) {
  std::vector<std::pair<int, char>> letters;
  letters.reserve(moves.size());
  for (const Move& move : moves) letters.emplace_back(move.turn, 'a' + move.tile);
  return letters;
}

TEST(Placement, EvictsTheFurthestAndStoresItRightAfterItsWrite) {
  const Placement placement = place_letters("ABCbca", 2);
  EXPECT_THAT(as_letters(placement.stores), ElementsAre(Pair(0, 'a')));
  EXPECT_THAT(as_letters(placement.loads), ElementsAre(Pair(5, 'a')));
}

TEST(Placement, DropsCleanAndDeadTilesForFree) {
  const Placement placement = place_letters("aBbCDdca", 2);
  EXPECT_THAT(placement.stores, testing::IsEmpty());
  EXPECT_THAT(as_letters(placement.loads), ElementsAre(Pair(0, 'a'), Pair(7, 'a')));
}

TEST(Placement, GivesLoadsAddressesThatHaveRested) {
  EXPECT_THAT(place_letters("abcd", 100, 0).addresses, ElementsAre(0, 0, 0, 0));
  EXPECT_THAT(place_letters("abcd", 100, 2).addresses, ElementsAre(0, 1, 2, 0));
}

TEST(Placement, RepacksWhenATurnsOwnTilesFragmentTheTier) {
  const PlacementProblem problem{
      {{0, 0, false, true}, {0, 1, false, true}, {1, 1, true, false}, {1, 2, false, true}},
      {1, 1, 2},
      {false, false, false},
      3};
  const Placement placement = place(problem);
  EXPECT_THAT(placement.addresses, ElementsAre(0, 1, 0, 1));
  EXPECT_THAT(as_letters(placement.stores), ElementsAre(Pair(0, 'b')));
  EXPECT_THAT(as_letters(placement.loads), ElementsAre(Pair(1, 'b')));
}

TEST(Simulator, OverlapsStreamsAndSharesEngines) {
  auto graph = std::make_shared<TaskGraph>();
  graph->tiles = {{0, Box::of({.c = 25})}};  // 100 bytes.
  graph->efforts = {{.flops = 3 * Target{}.flops}};
  Plan plan{graph};
  plan.body = {{Stream::upload},
               {Stream::download},
               {Stream::compute},
               {Stream::disk_read},
               {Stream::disk_write}};
  plan.body[2].waits[Stream::download] = 1;
  Target target{.link_rate = 100,
                .disk_read_rate = 100,
                .disk_write_rate = 50,
                .copy_seconds = 0,
                .disk_seconds = 0.25};
  EXPECT_DOUBLE_EQ(simulate(plan, plan.body, target).seconds, 1 + 3);
  target.copy_engines = 1;
  EXPECT_DOUBLE_EQ(simulate(plan, plan.body, target).seconds, 1 + 1 + 3);
  target.disk_write_rate = 10;
  EXPECT_DOUBLE_EQ(simulate(plan, plan.body, target).seconds, 1.25 + 10.25);
}

PerStream<Bytes> traffic_of(const PlanSet& set) {
  return simulate(set.plans[0], set.plans[0].body, {}).bytes;
}

Program unet_program(int batch_size) {
  return build_training_step(small_unet().model(), batch_size).program;
}

TEST(Fusion, StoresNoNormActivationOrConcatenation) {
  const auto fused = fuse(unet_program(2));
  std::set<std::string_view> stored;
  for (const Node& node : fused->nodes) {
    if (fused->has_tasks(node)) stored.insert(node.op->name());
  }
  EXPECT_TRUE(stored.contains("convolution"));
  for (const char* cheap : {"normalize", "activation", "concat"}) {
    EXPECT_FALSE(stored.contains(cheap)) << cheap;
  }
}

TEST(Tiling, CutsSamplesThenRowsThenChannels) {
  const auto fused = fuse(unet_program(4));
  const auto first_output_tile = [&](Bytes tile_bytes) {
    return tile(fused, tile_bytes).grids[fused->nodes.front().outputs.front()].tile;
  };
  EXPECT_EQ(first_output_tile(64 * kKiB), (Shape{2, 32, 24, 8}));
  EXPECT_EQ(first_output_tile(4 * kKiB), (Shape{1, 4, 24, 8}));
  EXPECT_EQ(first_output_tile(512), (Shape{1, 1, 24, 4}));
}

TEST(Planner, TheMinimumAndEveryLargerBudgetWork) {
  const std::vector programs{unet_program(3), unet_program(2)};
  const PlanSet in_core = plan_programs(programs, {}, {.host_reserved_bytes = 1000});
  EXPECT_LT(4 * in_core.minimum_device_bytes, in_core.in_core_bytes);
  const auto plan = [&](Bytes device, Bytes host) {
    return plan_programs(programs, {}, {device, host, 1000});
  };
  EXPECT_THROW(plan(in_core.minimum_device_bytes - 1, kGiB), BudgetError);
  EXPECT_THROW(plan(kGiB, in_core.minimum_host_bytes - 1), BudgetError);
  for (Bytes device = in_core.minimum_device_bytes; device < 2 * kMiB; device = device * 7 / 4) {
    for (Bytes host = in_core.minimum_host_bytes; host < 2 * kMiB; host = host * 3 + 1) {
      const PlanSet set = plan(device, host);
      EXPECT_LE(set.device_bytes, device);
      EXPECT_LE(set.host_bytes + 1000, host);
    }
  }
}

TEST(Planner, InCoreMovesOnlyTheBatchTheLossAndTheGate) {
  const Bytes in_core = plan_programs({unet_program(2)}, {}, {}).in_core_bytes;
  const PlanSet set = plan_programs({unet_program(2)}, {}, {in_core});
  EXPECT_EQ(traffic_of(set)[Stream::upload], (Shape{2, 32, 24, 3 + 1}.bytes()));
  EXPECT_EQ(traffic_of(set)[Stream::download], 2 * sizeof(float));
  EXPECT_EQ(set.disk_bytes, 0);
}

TEST(Planner, ALargeWeightsGradientNeverLeavesTheDevice) {
  const GraphText graph{{256, 2, 2},
                        R"({"op": "batch_norm"},
                           {"name": "wide", "op": "conv2d", "out_channels": 256, "kernel_size": 2})",
                        {1, 1},
                        256};
  const PlanSet set = make_plans(graph.model(), {Backend::cpu, 2, 32 * kKiB, 0.6});
  const Bytes weight_bytes = Shape{256, 2, 2, 256}.bytes();
  EXPECT_LT(set.device_bytes, weight_bytes / 2);
  EXPECT_LT(traffic_of(set)[Stream::upload], weight_bytes * 21 / 10);
  EXPECT_LT(traffic_of(set)[Stream::download], weight_bytes * 11 / 10);
}

/// Two dense layers, the first with a weight of 2.85 GiB.
GraphText wide_autoencoder() {
  GraphText graph{{1, 192, 288},
                  R"({"op": "flatten"}, {"op": "linear", "out_features": 13824, "bias": false},
                     {"op": "linear", "out_features": 55296}, {"op": "relu"},
                     {"op": "reshape", "shape": [1, 192, 288]})"};
  graph.other_loss = R"({"op": "mse", "target": "image"})";
  graph.optimizer = R"({"op": "adam"})";
  return graph;
}

TEST(Planner, DenseWeightsPassThroughOnceEachWayAndNeedNoRoomForAGradient) {
  const Program program = build_training_step(wide_autoencoder().model(), 32).program;
  const PlanSet set = plan_programs({program}, {}, {256 * kMiB, 256 * kMiB});
  const Bytes weights = 2 * Shape{.n = 13824, .c = 55296}.bytes();
  EXPECT_LT(set.minimum_device_bytes, 32 * kMiB);
  EXPECT_LT(set.disk_bytes, 3 * weights + 64 * kMiB);
  // Forwards, and then backwards with both of Adam's moments.
  EXPECT_LT(traffic_of(set)[Stream::upload], 4 * weights + 256 * kMiB);
  EXPECT_LT(traffic_of(set)[Stream::download], 3 * weights + 256 * kMiB);
}

TEST(Planner, AHugeImageHasASmallMinimumAndItsPlanCountsAgainstTheHost) {
  for (const Dims& size : {Dims{64, 4'000'000}, Dims{16'384, 16'384}}) {
    GraphText graph = small_unet();
    graph.image = {3, size[0], size[1]};
    graph.mask = size;
    const std::vector programs{build_training_step(graph.model(), 1).program};
    const PlanSet roomy = plan_programs(programs, {}, {});
    EXPECT_LE(roomy.minimum_device_bytes, 32 * kMiB);
    EXPECT_EQ(roomy.plan_bytes, 0);
    const PlanSet tight = plan_programs(programs, {}, {roomy.minimum_device_bytes, kGiB});
    EXPECT_GT(tight.plan_bytes, 0);
    EXPECT_LE(tight.host_bytes + tight.plan_bytes, kGiB);
  }
}

TEST(Planner, NoLayerNeedsAWholeTensorOnTheDevice) {
  constexpr Bytes kTensorBytes = Shape{1, 512, 512, 64}.bytes();
  for (const std::string layers :
       {R"({"op": "group_norm", "num_groups": 1})", R"({"op": "softmax"})",
        R"({"op": "global_avg_pool"}, {"op": "upsample", "size": 512, "mode": "bilinear"})",
        R"({"op": "global_avg_pool"}, {"op": "mul", "inputs": ["0", "1"]})",
        R"({"op": "flatten"}, {"op": "reshape", "shape": [64, 512, 512]})",
        R"({"op": "pad", "pad": [3, -3, 3, -3], "mode": "reflect"})"}) {
    GraphText graph{{64, 512, 512}, R"({"op": "prelu"}, )" + layers};
    graph.other_loss = R"({"op": "l1", "target": "image"})";
    const Program program = build_training_step(graph.model(), 1).program;
    EXPECT_LT(plan_programs({program}, {}, {}).minimum_device_bytes, kTensorBytes / 8) << layers;
  }
}

}  // namespace
}  // namespace ooc::test
