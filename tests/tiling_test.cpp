// The promise itself: any tiling under any budget gives the right numbers, under any timing.
#include <gtest/gtest.h>

#include <atomic>
#include <chrono>
#include <cmath>
#include <cstdlib>
#include <thread>

#include "base/random.h"
#include "tests/reference/reference.h"
#include "tests/support/backends.h"
#include "tests/support/graphs.h"
#include "tests/support/rig.h"
#include "tests/support/thread_group.h"

namespace ooc::test {
namespace {

constexpr int kSteps = 2;
constexpr double kLearningRate = 0.05;

/// Longer runs set OOC_RANDOM_GRAPHS.
int random_graph_count() {
  const char* text = std::getenv("OOC_RANDOM_GRAPHS");  // NOLINT(concurrency-mt-unsafe)
  return text == nullptr ? 200 : std::stoi(text);
}

constexpr double kShareOfChange = 1e-4;
constexpr double kShareOfLoss = 2e-5;

Tensors as_doubles(const std::map<std::string, Values>& tensors) {
  Tensors result;
  for (const auto& [name, values] : tensors) result[name].assign(values.begin(), values.end());
  return result;
}

double gap(const Doubles& a, const Doubles& b) {
  double sum = 0;
  for (std::size_t i = 0; i < a.size(); ++i) sum += std::pow(a[i] - b.at(i), 2);
  return std::sqrt(sum);
}

/// The losses, and the weights and moments after the last step.
template <class Trainer>
Tensors two_steps(Trainer&& trainer, const std::vector<StateSpec>& state) {
  Tensors outcome;
  for (int step = 0; step < kSteps; ++step)
    outcome["the loss"].push_back(trainer.step(kLearningRate));
  for (const StateSpec& spec : state) {
    if (!spec.is_weight() && !spec.is_optimizers(false)) continue;
    const auto& values = trainer.get(spec.name);
    outcome[spec.name].assign(values.begin(), values.end());
  }
  return outcome;
}

struct Comparison {
  Simulation moved;
  bool is_sensitive = false;  ///< Whether it needed the allowance for the reference's own spread.
};

/// A graph that magnifies rounding, or that has a value right at a kink, is allowed twice as much
/// more as the reference itself strays under a float's rounding.
Comparison expect_same_as_reference(const GraphText& graph, const Conditions& conditions) {
  SCOPED_TRACE(graph.json());
  const Model model = graph.model();
  Rig rig(model, conditions);
  std::map<std::string, Values> given = rig.all_state();
  for (const InputSpec& input : model.inputs)
    given[input.name] = random_input(input, conditions.batch_size);
  const Tensors start = as_doubles(given);
  const Tensors actual = two_steps(rig, rig.state());
  const Tensors expected = two_steps(Reference(model, conditions.batch_size, start), rig.state());
  std::vector<Tensors> rounded;
  for (const auto& [name, values] : expected) {
    const double size = gap(values, Doubles(values.size()));
    // The floor is for gradients that cancel to nothing, like that of a bias before a norm.
    const double allowed = start.contains(name)
                               ? kShareOfChange * gap(values, start.at(name)) + 1e-6 * (1 + size)
                               : kShareOfLoss * size;
    if (gap(actual.at(name), values) <= allowed) continue;
    while (rounded.size() < 3) {
      rounded.push_back(
          two_steps(Reference(model, conditions.batch_size, start, rounded.size()), rig.state()));
    }
    double spread = 0;
    for (const Tensors& other : rounded) spread = std::max(spread, gap(other.at(name), values));
    EXPECT_LE(gap(actual.at(name), values), allowed + 2 * spread) << name;
  }
  return {rig.simulation(), !rounded.empty()};
}

OOC_BACKEND_SUITE(Tiled);

TEST_P(Tiled, UnetMatchesTheReferenceThroughAllThreeTiers) {
  const Comparison result = expect_same_as_reference(small_unet(), {GetParam(), 3, 4096, 0, 0});
  EXPECT_FALSE(result.is_sensitive);
  EXPECT_GT(result.moved.bytes[Stream::disk_write], 0);
  EXPECT_GT(result.moved.bytes[Stream::disk_read], 0);
}

TEST_P(Tiled, WeightsCutAlongBothAxesMatchTheReference) {
  GraphText graph{{24, 4, 3},
                  R"({"op": "conv2d", "out_channels": 40, "kernel_size": 3, "padding": 1},
                     {"op": "tanh"},
                     {"op": "conv_transpose2d", "out_channels": 70, "kernel_size": 2})",
                  {5, 4},
                  70};
  graph.optimizer = R"({"op": "adam", "eps": 1e-3})";
  EXPECT_FALSE(expect_same_as_reference(graph, {GetParam(), 2, 1024, 0, 0}).is_sensitive);
}

TEST_P(Tiled, CutColumnsMatchTheReference) {
  for (const Dims& size : {Dims{32, 24}, Dims{4, 200}}) {
    GraphText graph = small_unet();
    graph.image = {3, size[0], size[1]};
    graph.mask = size;
    const Conditions conditions{.backend = GetParam(),
                                .tile_bytes = 2048,
                                .device_room = 0,
                                .host_room = 0,
                                .widest_whole_row = 8};
    const auto is_cut = [](const Grid& grid) { return grid.tile.w < grid.whole.w; };
    EXPECT_GT(std::ranges::count_if(
                  make_plans(graph.model(), conditions).plans[0].graph->tiling.grids, is_cut),
              10);
    EXPECT_FALSE(expect_same_as_reference(graph, conditions).is_sensitive);
  }
}

// The CPU's kernel has blocks of 64 queries and 128 keys, and shares out a head from 1,024 keys on.
TEST_P(Tiled, LongAttentionMatchesTheReference) {
  for (const Bytes tile_bytes : {kGiB, 4 * kKiB}) {
    const GraphText graph{{1030, 4},
                          R"({"name": "q", "op": "linear", "out_features": 4},
                             {"name": "k", "op": "linear", "out_features": 2},
                             {"name": "bias", "op": "parameter", "shape": [1030], "init": -1, "trainable": false},
                             {"op": "attention", "inputs": ["q", "k", "k", "bias"], "num_heads": 2,
                              "is_causal": true, "window": 150, "dropout_p": 0.1},
                             {"op": "permute", "dims": [1, 0]})",
                          {1030},
                          4};
    EXPECT_FALSE(expect_same_as_reference(graph, {GetParam(), 1, tile_bytes, 0.5}).is_sensitive);
  }
}

bool is_smooth(int seed) { return seed % 3 != 0; }

Conditions random_conditions(Backend backend, const GraphText& graph, int seed) {
  const Random random(seed);
  const int tile_sizes = seed % 4 == 3 ? 3 : 7;  // Graphs of other ranks have smaller tensors.
  Conditions conditions{backend, graph.least_batch_size + static_cast<int>(random.bits(0) % 3),
                        Bytes{1024} << (random.bits(1) % tile_sizes), random.uniform(2),
                        seed % 2 == 0 ? 1 : random.uniform(3)};
  if (random.bits(4) % 2 == 0) conditions.widest_whole_row = 4 << random.bits(5) % 2;
  return conditions;
}

/// `adjust(conditions, seed)` may change the random conditions.
template <class Adjust>
void expect_random_graphs_to_match(Backend backend, int count, const Adjust& adjust,
                                   GraphText (*make)(std::uint64_t, bool) = random_graph) {
  int sensitive = 0;
  for (int seed = 0; seed < count; ++seed) {
    SCOPED_TRACE(seed);
    const GraphText graph = make(seed, is_smooth(seed));
    Conditions conditions = random_conditions(backend, graph, seed);
    adjust(conditions, seed);
    sensitive += static_cast<int>(expect_same_as_reference(graph, conditions).is_sensitive);
  }
  EXPECT_LE(sensitive, count / 20) << "The allowance must stay the exception.";
}

TEST_P(Tiled, RandomGraphsAndBudgetsMatchTheReference) {
  expect_random_graphs_to_match(GetParam(), random_graph_count(), [](Conditions&, int) {});
}

TEST_P(Tiled, RandomVolumesAndSequencesMatchTheReference) {
  const auto vary_some = [](Conditions& conditions, int seed) {
    conditions.tile_bytes = std::min(conditions.tile_bytes, 16 * kKiB);
    if (seed % 5 == 0) conditions.variant_seed = seed;
  };
  expect_random_graphs_to_match(GetParam(), random_graph_count() / 4, vary_some,
                                random_volume_graph);
}

// On the CPU, the first two tile sizes leave room for Winograd's algorithm on volumes.
TEST_P(Tiled, DenseVolumeFiltersMatchTheReference) {
  for (const Bytes tile_bytes : {kGiB, 128 * kKiB, 4 * kKiB}) {
    const GraphText graph{{9, 13, 10, 34},
                          R"({"op": "conv3d", "out_channels": 8, "kernel_size": 1},
                             {"op": "conv3d", "out_channels": 9, "kernel_size": 3, "padding": [3, 1, 0]},
                             {"op": "tanh"}, {"op": "conv3d", "out_channels": 3, "kernel_size": 1})",
                          {17, 10, 32}};
    EXPECT_FALSE(expect_same_as_reference(graph, {GetParam(), 1, tile_bytes, 0.5}).is_sensitive);
  }
}

TEST(RandomGraphs, CutEachAxisOfAVolume) {
  std::map<std::string_view, std::set<int>> cut;
  for (int seed = 0; seed < 50; ++seed) {
    const Tiling tiling =
        tile(fuse(build_training_step(random_volume_graph(seed, false).model(), 2).program), 1024,
             {}, 4);
    for (std::size_t node = 0; node < tiling.splits.size(); ++node) {
      for (const int axis : {Axis::d, Axis::h, Axis::w}) {
        if (tiling.splits[node].cuts(axis))
          cut[tiling.program->nodes[node].op->name()].insert(axis);
      }
    }
  }
  for (const std::string_view op : {"convolution", "pool", "resample_gradient"})
    EXPECT_EQ(cut[op].size(), 3) << op;
}

TEST(RandomGraphs, CutEveryAxisAndEveryLoopOfEachMatrixOperator) {
  std::map<std::string_view, std::set<int>> cut;
  for (int seed = 0; seed < 200; ++seed) {
    const GraphText graph = random_graph(seed, is_smooth(seed));
    const Conditions conditions = random_conditions(Backend::cpu, graph, seed);
    const Tiling tiling =
        tile(fuse(build_training_step(graph.model(), conditions.batch_size).program),
             conditions.tile_bytes, {}, conditions.widest_whole_row);
    for (std::size_t node = 0; node < tiling.splits.size(); ++node) {
      for (int loop = 0; loop <= kDepthLoop; ++loop) {
        if (tiling.splits[node].cuts(loop))
          cut[tiling.program->nodes[node].op->name()].insert(loop);
      }
    }
  }
  for (const std::string_view op : {"matmul", "reshape"})
    EXPECT_EQ(cut[op], (std::set{0, 1, 2, 3, 4, 5, kDepthLoop})) << op;
  for (const std::string_view op : {"embedding", "embedding_gradient"})
    EXPECT_TRUE(cut[op].contains(kDepthLoop) && cut[op].contains(Axis::h)) << op;
  EXPECT_EQ(cut["attention"], (std::set<int>{Axis::n, Axis::h, Axis::c, kDepthLoop}));
  EXPECT_TRUE(cut["logit_sums"].contains(Axis::c));
}

TEST_P(Tiled, RandomVariantsOfTheSearchMatchTheReference) {
  expect_random_graphs_to_match(
      GetParam(), random_graph_count() / 4,
      [](Conditions& conditions, int seed) { conditions.variant_seed = seed; });
}

// Each process has a share, a tile size and budgets of its own. Some get no sample.
TEST_P(Tiled, RandomGraphsOnSeveralProcessesMatchTheReference) {
  const int count = random_graph_count() / (GetParam() == Backend::cuda ? 10 : 2);
  std::atomic<int> sensitive = 0;
  for (int seed = 0; seed < count; ++seed) {
    const GraphText graph =
        (seed % 7 == 6 ? random_volume_graph : random_graph)(seed, is_smooth(seed));
    const Random random = Random(seed).fork("processes");
    std::vector<double> speeds(2 + random.bits(0) % 3);
    for (std::size_t rank = 0; rank < speeds.size(); ++rank)
      speeds[rank] = 1 + 2 * random.uniform(2 + rank);
    run_as_processes(static_cast<int>(speeds.size()), [&](int rank) {
      SCOPED_TRACE(testing::Message() << "seed " << seed << ", process " << rank);
      Conditions conditions = random_conditions(GetParam(), graph, seed + 1000 * rank);
      conditions.batch_size = graph.least_batch_size + static_cast<int>(random.bits(1) % 5);
      conditions.division = {rank, speeds, 64};
      if ((seed + rank) % 5 == 0) conditions.variant_seed = seed;
      if (expect_same_as_reference(graph, conditions).is_sensitive && rank == 0) ++sensitive;
    });
  }
  EXPECT_LE(sensitive, count / 20) << "The allowance must stay the exception.";
}

TEST_P(Tiled, VariantsOfAUnetMatchTheReference) {
  for (int seed = 0; seed < 6; ++seed) {
    SCOPED_TRACE(seed);
    const Conditions conditions{
        .backend = GetParam(), .tile_bytes = 4096, .device_room = 0.3, .variant_seed = seed};
    EXPECT_FALSE(expect_same_as_reference(small_unet(), conditions).is_sensitive);
  }
}

OOC_BACKEND_SUITE(Timing);

TEST_P(Timing, RandomDelaysInEveryStreamChangeNoBit) {
  GraphText graph = small_unet();
  graph.optimizer = R"({"op": "adam"})";
  const auto train = [&](const StreamHooks& hooks) {
    Rig rig(graph.model(), {GetParam(), 2, 8192, 0.4, 0.4});
    rig.engine().set_hooks(hooks);
    const Values losses{rig.step(0.01), rig.step(0.01), rig.step(0.01)};
    return std::pair(losses, rig.all_state());
  };
  const auto expected = train({});

  // Each run makes another stream the laggard, on top of delays in all.
  for (const Stream laggard : kLocalStreams) {
    const Random random(static_cast<std::uint64_t>(laggard));
    PerStream<std::atomic<int>> calls;
    const auto delay = [&](Stream stream, Bytes) {
      const std::uint64_t draw =
          random.fork(static_cast<std::uint64_t>(stream)).bits(calls[stream]++);
      if (draw % 4 != 0) return;
      std::this_thread::sleep_for(
          std::chrono::microseconds(draw / 4 % (stream == laggard ? 2000 : 100)));
    };
    EXPECT_EQ(train({delay, delay}), expected);
    for (const Stream stream : kLocalStreams) EXPECT_GT(calls[stream], 0);
  }
}

}  // namespace
}  // namespace ooc::test
