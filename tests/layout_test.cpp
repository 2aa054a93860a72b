// What a plan for a card hands to cuDNN: layouts, padding and workspace. Nothing here is run.
#include <gtest/gtest.h>

#include "graph/ops/arithmetic.h"
#include "kernels/cuda/scratch.h"
#include "model/network.h"
#include "runtime/cards.h"
#include "scheduler/planner.h"
#include "scheduler/recompute.h"
#include "tests/support/graphs.h"

namespace ooc::test {
namespace {

using kernels::ConvolutionCall;
using Visitor = std::function<void(const Task&, const Launch&)>;

Program step_of(const GraphText& graph, int batch_size = 1) {
  return build_training_step(graph.model(), batch_size).program;
}

std::shared_ptr<const TaskGraph> cut(Program program, const Target& target, Bytes tile_bytes) {
  return chunk(tile(fuse(std::move(program), target.layout), tile_bytes), target);
}

void for_all_launches(const TaskGraph& graph, const Target& target, const Visitor& visit) {
  for (const Task& task : graph.tasks) {
    for_each_launch(graph.tiling, target, task, [&](const Launch& launch) { visit(task, launch); });
  }
}

/// With the strides of the launch, but no data.
ConvolutionCall call_of(const Convolution& op, const Launch& launch) {
  Call call;
  for (std::size_t index = 0; index < launch.operand_count; ++index) {
    call.operands[index] = {nullptr, launch.boxes[index], launch.locations[index].strides};
  }
  return ConvolutionCall::of(op, call);
}

/// Returns the number of convolutions.
int expect_nothing_to_stage(const TaskGraph& graph, const Target& target) {
  int convolutions = 0;
  for_all_launches(graph, target, [&](const Task&, const Launch& launch) {
    EXPECT_LE(launch.scratch_offset + launch.scratch_bytes, graph.scratch_bytes);
    for (std::size_t index = 0; index < launch.operand_count; ++index) {
      const Location& location = launch.locations[index];
      if (launch.op->traits().dense_inputs) {
        EXPECT_EQ(location.offset % 16, 0);
      }
      if (location.tile != kScratch && graph.tensor_of(location.tile).role != Role::temporary) {
        EXPECT_EQ(location.strides.c, 1);
      }
    }
    const auto* op = op_cast<Convolution>(*launch.op);
    if (op == nullptr) return;
    ++convolutions;
    const ConvolutionCall call = call_of(*op, launch);
    EXPECT_TRUE(call.is_dense(target.layout));
    // These rows are whole, so columns that no window reaches can only be left out by staging.
    const bool has_spare_columns = call.x.box().w.end > call.columns.x_under(call.y.box().w).end;
    EXPECT_LE(kernels::cuda::staging_bytes(call, target.layout),
              has_spare_columns ? launch.scratch_bytes - kernels::cuda::kLeastWorkspace : 0);
  });
  return convolutions;
}

TEST(Layouts, EveryConvolutionOfARandomGraphIsDenseInOneLayoutWithNothingToStage) {
  int convolutions = 0;
  for (int seed = 0; seed < 200 && !HasFailure(); ++seed) {
    const GraphText graph = random_graph(seed, false);
    SCOPED_TRACE(graph.json());
    Target target = find_card("gtx950").target();
    if (seed % 4 == 0) target.layout = Layout::channels_last;
    std::shared_ptr<const TaskGraph> tasks;  // Null past the limit on a plan's size.
    for (Bytes tile_bytes = kKiB << (seed % 7); !tasks; tile_bytes *= 2)
      tasks = cut(step_of(graph, graph.least_batch_size + seed % 3), target, tile_bytes);
    convolutions += expect_nothing_to_stage(*tasks, target);
  }
  EXPECT_GT(convolutions, 1000);
}

TEST(Layouts, AConvolutionWritesAnOutputThroughATemporary) {
  Program program;
  const TensorId x = program.add_tensor({"x", {1, 8, 8, 4}, Role::input});
  const TensorId w = program.add_tensor({"w", {6, 1, 1, 4}, Role::state});
  const TensorId y =
      program.apply(Convolution(Convolution::Pass::forward, {}), {x, w}, {1, 8, 8, 6}, "y");
  program.tensors[y].role = Role::output;
  const Target target = find_card("gtx950").target();
  const PlanSet set = plan_programs({program}, target, {});
  EXPECT_EQ(expect_nothing_to_stage(*set.plans[0].graph, target), 1);
  EXPECT_EQ(set.plans[0].graph->tasks.size(), 2);
  EXPECT_EQ(cut(program, {}, kMiB)->tasks.size(), 1);
}

TEST(Layouts, AFilterIsTransposedOnceForEachPassHoweverManyBandsItMeets) {
  const GraphText graph{{4, 64, 16},
                        R"({"op": "prelu"},
      {"op": "conv2d", "out_channels": 8, "kernel_size": 3, "padding": 1, "bias": false},
      {"op": "tanh"}, {"op": "conv2d", "out_channels": 3, "kernel_size": 1})",
                        {64, 16}};
  const Target target = find_card("gtx950").target();
  const auto transposes = [&](const Program& program) {
    const auto tasks = cut(program, target, 2 * kKiB);
    EXPECT_GT(expect_nothing_to_stage(*tasks, target), 64);
    int count = 0;
    for_all_launches(*tasks, target, [&](const Task&, const Launch& launch) {
      count += static_cast<int>(op_cast<Copy>(*launch.op) != nullptr &&
                                launch.boxes[0].shape() == Shape{8, 3, 3, 4});
    });
    return count;
  };
  EXPECT_EQ(transposes(step_of(graph)), 2);
  EXPECT_EQ(transposes(with_recomputation(*fuse(step_of(graph)), 1024).value()), 3);
}

TEST(Padding, ZerosAndGatheredRowsFillEachElementOfABandOnce) {
  const GraphText graph{
      {4, 32, 12},
      R"({"op": "conv2d", "out_channels": 4, "kernel_size": 4, "padding": "same", "bias": false},
      {"op": "conv2d", "out_channels": 3, "kernel_size": 3, "stride": 2, "padding": 1, "bias": false})",
      {16, 6}};
  const Target target = find_card("gtx950").target();
  std::map<Bytes, int> writes;  // By place in the scratch.
  int fills = 0;
  const auto each_element = [](const Launch& launch, std::size_t operand, const auto& visit) {
    const Location& at = launch.locations[operand];
    const Shape shape = launch.boxes[operand].shape();
    if (at.tile != kScratch) return;
    for_each_position(Box::of(shape), [&](Point p) {
      visit(at.offset / sizeof(float) + p.n * at.strides.n + p.h * at.strides.h +
            p.w * at.strides.w + p.c * at.strides.c);
    });
  };
  const auto tasks = cut(step_of(graph), target, 2 * kKiB);
  for_all_launches(*tasks, target, [&](const Task& task, const Launch& launch) {
    if (!tasks->tiling.program->nodes[task.node].op->traits().dense_inputs) return;
    if (!launch.op->traits().dense_inputs) {
      const auto* fill = op_cast<Fill>(*launch.op);
      fills += static_cast<int>(fill != nullptr && fill->value == 0);
      each_element(launch, launch.operand_count - 1, [&](Bytes place) { ++writes[place]; });
      return;
    }
    for (const std::size_t input : {0, 1}) {
      each_element(launch, input, [&](Bytes place) { ASSERT_EQ(writes[place], 1); });
    }
    writes.clear();
  });
  EXPECT_GT(fills, 8);
}

TEST(Alignment, AReaderWithNoHaloGathersNoStoredResult) {
  const Target target = find_card("gtx950").target();
  const auto tasks = cut(step_of(small_unet()), target, 8 * kKiB);
  int checked = 0;
  for_all_launches(*tasks, target, [&](const Task& task, const Launch& launch) {
    const auto* op = op_cast<Convolution>(*launch.op);
    const std::string& layer = tasks->tiling.program->nodes[task.node].layer;
    if (op == nullptr || (layer != "up" && layer != "c")) return;
    // The gradient of a wide layer's result, and a part of the gradient of a concatenation.
    if (layer == "c" ? op->pass != Convolution::Pass::weight_gradient
                     : op->pass == Convolution::Pass::input_gradient) {
      return;
    }
    ++checked;
    EXPECT_NE(launch.locations[layer == "c" ? op->y() : op->x()].tile, kScratch) << layer;
  });
  EXPECT_GT(checked, 8);
  for (const Node& node : tasks->tiling.program->nodes) {
    EXPECT_FALSE(node.shapes.back().h > 1 && node.op->origin_of(0) &&
                 tasks->tiling.program->has_tasks(node));
  }
}

TEST(Workspace, InCoreEveryThreeByThreeConvolutionHasRoomForWinograd) {
  const Target target = find_card("gtx950").target();
  const PlanSet set = plan_programs({step_of(small_unet(), 64)}, target, {});
  int checked = 0;
  for_all_launches(*set.plans[0].graph, target, [&](const Task&, const Launch& launch) {
    const auto* op = op_cast<Convolution>(*launch.op);
    if (op == nullptr || op->geometry.rows.size != 3) return;
    ++checked;
    const Bytes images = launch.boxes[op->x()].bytes() + launch.boxes[op->y()].bytes();
    EXPECT_GE(launch.scratch_bytes, images * 9 / 4 + 4 * launch.boxes[op->w()].bytes());
  });
  EXPECT_EQ(checked, 8);
}

TEST(Workspace, CublasGetsMoreOnHopperWhereTheBudgetAllows) {
  const GraphText graph{{512}, R"({"op": "linear", "out_features": 3})", {}};
  const auto workspace = [&](const char* card, Bytes budget) {
    const Target target = find_card(card).target();
    const PlanSet set = plan_programs({step_of(graph, 64)}, target, {budget});
    Bytes least = kUnlimited;
    for_all_launches(*set.plans[0].graph, target, [&](const Task&, const Launch& launch) {
      if (launch.op->traits().dense_inputs) least = std::min(least, launch.scratch_bytes);
    });
    return least;
  };
  EXPECT_GE(workspace("h100", kGiB), 32 * kMiB);
  EXPECT_LE(workspace("h100", 16 * kMiB), 4 * kMiB);
  EXPECT_LE(workspace("rtx3060", kGiB), 4 * kMiB);
}

}  // namespace
}  // namespace ooc::test
