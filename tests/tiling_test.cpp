// The promise itself: any tiling under any budget gives the numbers of the whole, under any timing.
#include <gtest/gtest.h>

#include <atomic>
#include <chrono>
#include <cmath>
#include <cstdlib>
#include <iostream>
#include <thread>

#include "base/random.h"
#include "tests/support/backends.h"
#include "tests/support/graphs.h"
#include "tests/support/rig.h"

namespace ooc::test {
namespace {

constexpr int kSteps = 2;
constexpr double kLearningRate = 0.05;

/// Longer runs set OOC_RANDOM_GRAPHS.
int random_graph_count() {
  const char* text = std::getenv("OOC_RANDOM_GRAPHS");  // NOLINT(concurrency-mt-unsafe)
  return text == nullptr ? 200 : std::stoi(text);
}

struct Outcome {
  std::map<std::string, Values> start, end;
  Values losses;
};

Outcome two_steps(Rig& rig) {
  Outcome outcome{rig.all_state()};
  for (int step = 0; step < kSteps; ++step) outcome.losses.push_back(rig.step(kLearningRate));
  outcome.end = rig.all_state();
  return outcome;
}

/// The names of whatever is out of tolerance.
std::vector<std::string> differences(const Outcome& actual, const Outcome& expected,
                                     double share_of_change) {
  std::vector<std::string> names;
  for (int step = 0; step < kSteps; ++step) {
    const double error = std::abs(actual.losses[step] - expected.losses[step]);
    if (!(error <= 2e-5 * expected.losses[step])) names.emplace_back("the loss");
  }
  for (const auto& [name, values] : expected.end) {
    // The floor is for gradients that cancel to nothing, like that of a bias before a norm.
    const double allowed =
        share_of_change * distance(values, expected.start.at(name)) + 1e-6 * (1 + norm(values));
    if (!(distance(actual.end.at(name), values) <= allowed)) names.push_back(name);
  }
  return names;
}

/// Whether the untiled graph misses the tolerance against itself, once its weights start one unit
/// in the last place away. Such a graph has no one right answer to compare with.
bool is_ill_conditioned(const Model& model, const Conditions& untiled, const Outcome& expected,
                        double share_of_change) {
  constexpr int kTrials = 4;
  for (int trial = 0; trial < kTrials; ++trial) {
    Rig rig(model, untiled);
    for (const StateSpec& spec : rig.state()) {
      if (spec.kind != StateSpec::Kind::parameter) continue;
      Values values = rig.get(spec.name);
      const Values ways = random_values(values.size(), trial);
      for (std::size_t i = 0; i < values.size(); ++i) {
        values[i] = std::nextafter(values[i], values[i] + ways[i]);
      }
      rig.set(spec.name, values);
    }
    if (!differences(two_steps(rig), expected, share_of_change).empty()) return true;
  }
  return false;
}

struct Comparison {
  Simulation moved;  ///< By the tiled step.
  bool ill_conditioned = false;
};

Comparison expect_same_as_untiled(const GraphText& graph, const Conditions& conditions,
                                  double share_of_change) {
  SCOPED_TRACE(graph.json());
  const Model model = graph.model();
  const Conditions untiled{conditions.backend, conditions.batch_size};
  Rig whole(model, untiled);
  Rig tiled(model, conditions);
  const Outcome expected = two_steps(whole);
  const Outcome actual = two_steps(tiled);
  EXPECT_EQ(actual.start, expected.start);
  const std::vector<std::string> wrong = differences(actual, expected, share_of_change);
  if (!wrong.empty() && is_ill_conditioned(model, untiled, expected, share_of_change)) {
    return {tiled.simulation(), true};
  }
  EXPECT_EQ(wrong, std::vector<std::string>{});
  return {tiled.simulation()};
}

OOC_BACKEND_SUITE(Tiled);

TEST_P(Tiled, UnetMatchesUntiledThroughAllThreeTiers) {
  const Comparison result = expect_same_as_untiled(small_unet(), {GetParam(), 3, 4096, 0, 0}, 1e-3);
  EXPECT_FALSE(result.ill_conditioned);
  EXPECT_GT(result.moved.bytes[Stream::disk_write], 0);
  EXPECT_GT(result.moved.bytes[Stream::disk_read], 0);
}

TEST_P(Tiled, WeightsCutAlongBothAxesMatchUntiled) {
  GraphText graph{{24, 4, 3},
                  R"({"op": "conv2d", "out_channels": 40, "kernel_size": 3, "padding": 1},
                     {"op": "tanh"},
                     {"op": "conv_transpose2d", "out_channels": 70, "kernel_size": 2})",
                  {5, 4},
                  70};
  graph.optimizer = R"({"op": "adam", "eps": 1e-3})";
  EXPECT_FALSE(expect_same_as_untiled(graph, {GetParam(), 2, 1024, 0, 0}, 1e-4).ill_conditioned);
}

TEST_P(Tiled, CutColumnsMatchUntiled) {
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
    EXPECT_FALSE(expect_same_as_untiled(graph, conditions, 1e-3).ill_conditioned);
  }
}

/// `adjust(conditions, seed)` may change the random conditions.
template <class Adjust>
void expect_random_graphs_to_match(Backend backend, int count, const Adjust& adjust) {
  int ill_conditioned = 0;
  for (int seed = 0; seed < count; ++seed) {
    SCOPED_TRACE(seed);
    const Random random(seed);
    const bool smooth = seed % 3 != 0;
    const GraphText graph = random_graph(seed, smooth);
    Conditions conditions{backend, graph.least_batch_size + static_cast<int>(random.bits(0) % 3),
                          Bytes{1024} << (random.bits(1) % 7), random.uniform(2),
                          seed % 2 == 0 ? 1 : random.uniform(3)};
    if (random.bits(4) % 2 == 0) conditions.widest_whole_row = 4 << random.bits(5) % 2;
    adjust(conditions, seed);
    if (expect_same_as_untiled(graph, conditions, smooth ? 1e-4 : 2e-2).ill_conditioned) {
      ++ill_conditioned;
      std::cout << "Graph " << seed << " is too ill-conditioned to compare.\n";
    }
  }
  EXPECT_LE(ill_conditioned, count / 200);
}

TEST_P(Tiled, RandomGraphsAndBudgetsMatchUntiled) {
  expect_random_graphs_to_match(GetParam(), random_graph_count(), [](Conditions&, int) {});
}

TEST_P(Tiled, RandomVariantsOfTheSearchMatchUntiled) {
  expect_random_graphs_to_match(
      GetParam(), random_graph_count() / 4,
      [](Conditions& conditions, int seed) { conditions.variant_seed = seed; });
}

TEST_P(Tiled, VariantsOfAUnetMatchUntiled) {
  for (int seed = 0; seed < 6; ++seed) {
    SCOPED_TRACE(seed);
    const Conditions conditions{
        .backend = GetParam(), .tile_bytes = 4096, .device_room = 0.3, .variant_seed = seed};
    EXPECT_FALSE(expect_same_as_untiled(small_unet(), conditions, 1e-3).ill_conditioned);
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
  for (const Stream laggard : kStreams) {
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
    for (const Stream stream : kStreams) EXPECT_GT(calls[stream], 0);
  }
}

}  // namespace
}  // namespace ooc::test
