// The search, its forecast, the card profiles and the timelines. All times here are simulated.
#include "scheduler/forecast.h"

#include <fmt/format.h>
#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

#include "scheduler/recompute.h"
#include "tests/support/command_line.h"
#include "tests/support/graphs.h"
#include "tests/support/rig.h"

namespace ooc::test {
namespace {

Program unet_step() { return build_training_step(small_unet().model(), 2).program; }

TEST(Forecast, NamesTheBottleneckAndNeverBeatsItsBound) {
  const PlanSet roomy = plan_programs({unet_step()}, {}, {});
  const Budgets budgets{roomy.minimum_device_bytes, roomy.minimum_host_bytes};
  const PlanSet plans = plan_programs({unet_step()}, {}, budgets);
  for (const auto& [target, bottleneck] :
       {std::pair(Target{.flops = 1e3}, Bottleneck::compute),
        std::pair(Target{.link_rate = 1e3}, Bottleneck::link),
        std::pair(Target{.disk_read_rate = 1e3}, Bottleneck::disk)}) {
    const Forecast expected = forecast(plans, std::array{1}, budgets, target);
    EXPECT_EQ(expected.bottleneck, bottleneck);
    EXPECT_GT(expected.least_seconds, 0);
    EXPECT_LE(expected.least_seconds, expected.step.seconds);
  }
}

TEST(Search, RecomputesConvolutionsOnlyOverASlowLink) {
  // With no norm, a repeated result is used up band by band and is never moved.
  const GraphText graph{{3, 256, 24},
                        R"({"op": "conv2d", "out_channels": 32, "kernel_size": 1}, {"op": "relu"},
      {"op": "conv2d", "out_channels": 3, "kernel_size": 1})",
                        {256, 24}};
  const Program program = build_training_step(graph.model(), 2).program;
  const auto nodes_at = [&](double flops, double link_rate) {
    const Target target{
        .flops = flops, .link_rate = link_rate, .launch_seconds = 0, .copy_seconds = 0};
    return plan_programs({program}, target, {512 * kKiB})
        .plans[0]
        .graph->tiling.program->nodes.size();
  };
  EXPECT_EQ(nodes_at(1e6, 1e12), fuse(program)->nodes.size());
  EXPECT_GT(nodes_at(1e12, 1e6), fuse(program)->nodes.size());
}

TEST(Search, CountsTheStateThatPlansExchangeWhenTheyTakeTurns) {
  const GraphText graph{
      {512},
      R"({"op": "linear", "out_features": 512}, {"op": "linear", "out_features": 512},
      {"op": "linear", "out_features": 512}, {"op": "linear", "out_features": 3})",
      {}};
  const Program program = build_training_step(graph.model(), 64).program;
  const Budgets budgets{plan_programs({program}, {}, {}).in_core_bytes * 9 / 10};
  const std::array runs{1, 1};
  const auto seconds_when_planned_for = [&](std::span<const int> planned) {
    const PlanSet plans = plan_programs({program, program}, {}, budgets, {}, planned);
    return forecast(plans, runs, budgets, {}).step.seconds;
  };
  EXPECT_LT(seconds_when_planned_for(runs), seconds_when_planned_for({}));
}

TEST(Recomputation, ChangesNoResult) {
  const Model model = restless_unet().model();
  const Network network = build_training_step(model, 2);
  const std::optional<Program> repeating = with_recomputation(*fuse(network.program), 1024);
  ASSERT_TRUE(repeating);
  Rig usual(model, {});
  Rig other(model, {.flops_per_recomputed_byte = 1024});
  for (int step = 0; step < 2; ++step) EXPECT_EQ(other.step(0.1), usual.step(0.1));
  EXPECT_EQ(other.all_state(), usual.all_state());
}

TEST(Recomputation, KeepsAPlanWithinItsDiskSpace) {
  GraphText graph{{2, 128, 64}, "", {128, 64}};
  for (int layer = 0; layer < 24; ++layer)
    graph.layers +=
        R"({"op": "conv2d", "out_channels": 8, "kernel_size": 3, "padding": 1}, {"op": "batch_norm"}, {"op": "relu"},)";
  graph.layers += R"({"op": "conv2d", "out_channels": 3, "kernel_size": 1})";
  const Program program = build_training_step(graph.model(), 1).program;
  const auto disk_bytes_within = [&](Bytes aim) {
    return plan_programs({program}, {},
                         {.device_bytes = 512 * kKiB, .host_bytes = 512 * kKiB, .disk_bytes = aim})
        .disk_bytes;
  };
  const Bytes usual = disk_bytes_within(kUnlimited);
  EXPECT_EQ(disk_bytes_within(usual), usual);
  EXPECT_THAT(disk_bytes_within(usual * 3 / 4),
              testing::AllOf(testing::Gt(usual / 3), testing::Le(usual * 3 / 4)));
  EXPECT_LE(disk_bytes_within(usual / 2), usual / 2);
}

TEST(Timelines, MemoryInUseStaysWithinEachReservation) {
  const Plan plan = make_plans(small_unet().model(), {.device_room = 0.2, .host_room = 0}).plans[0];
  Timeline timeline;
  const double seconds = simulate(plan, plan.body, {}, &timeline).seconds;
  EXPECT_EQ(length_of(timeline), seconds);
  for (const auto& [tier, reserved] :
       {std::pair(Tier::device, plan.device_bytes), std::pair(Tier::host, plan.host_bytes),
        std::pair(Tier::disk, plan.disk_bytes)}) {
    const Bytes peak =
        std::ranges::max(memory_levels(plan, timeline, tier), {}, &MemoryLevel::bytes).bytes;
    EXPECT_LE(peak, reserved);
    EXPECT_GT(peak, reserved / 20);
  }
}

using Planning = CommandLine;

TEST_F(Planning, ACardsProfileTakesThePlaceOfThisMachine) {
  const auto plan_for = [&](const std::string& card) {
    EXPECT_EQ(run("plan net.json --json --batch-size 4096 --card " + card), 0) << err;
    return nlohmann::json::parse(out);
  };
  const nlohmann::json slow = plan_for("gtx950");
  EXPECT_EQ(slow["backend"], "cuda");
  EXPECT_EQ(slow["rates"], "assumed");
  EXPECT_LT(plan_for("'GTX 1080 Ti'")["lower_bound_seconds"], slow["lower_bound_seconds"]);
  plan_for("gtx950 --batch-size 32768 --device-memory 8GiB");
  EXPECT_THAT(err, testing::HasSubstr("a gtx950 has only about"));
  EXPECT_EQ(run("plan net.json --card gtx9"), 2);
  EXPECT_THAT(err, testing::HasSubstr("Choose from: gtx950"));
  EXPECT_EQ(run("plan net.json --card gtx950 --backend cpu"), 2);
}

TEST_F(Planning, DoctorsRatesTimeAPlanButDoNotChooseIt) {
  const std::string plan = "plan net.json --json --device-memory 64KiB";
  ASSERT_EQ(run(plan), 0) << err;
  const auto before = nlohmann::json::parse(out);
  ASSERT_EQ(run("doctor"), 0) << out;
  ASSERT_EQ(run(plan), 0) << err;
  const auto after = nlohmann::json::parse(out);
  EXPECT_EQ(before["rates"], "assumed");
  EXPECT_EQ(after["rates"], "measured");
  EXPECT_EQ(after["traffic"], before["traffic"]);
  EXPECT_NE(after["predicted_step_seconds"], before["predicted_step_seconds"]);
  ASSERT_EQ(run(fmt::format("{} --host-memory {} --spill-dir not/yet", plan,
                            before["minimum_host_bytes"].dump())),
            0)
      << err;
  EXPECT_GT(nlohmann::json::parse(out)["disk_bytes"], 0);
  EXPECT_EQ(nlohmann::json::parse(out)["rates"], "measured");
  auto cached = nlohmann::json::parse(read_text(folder / ".cache/ooc/rates-2.json"));
  for (auto& rates : cached) rates.back() = rates.back().get<double>() - 8 * 24 * 3600;
  write_text(folder / ".cache/ooc/rates-2.json", cached.dump());
  ASSERT_EQ(run(plan), 0) << err;
  EXPECT_EQ(nlohmann::json::parse(out), before) << "rates of over a week ago have expired";
  write_text(folder / ".cache/ooc/rates-2.json", "{\"cut");
  ASSERT_EQ(run(plan), 0) << err;
  EXPECT_EQ(nlohmann::json::parse(out), before);
}

TEST_F(Planning, ATraceHoldsEachTaskAsSimulatedAndAsMeasured) {
  ASSERT_EQ(run("net.json --steps 2 --device-memory 64KiB --json --trace t.json"), 0) << err;
  const auto trace = nlohmann::json::parse(read_text(folder / "t.json"));
  std::map<int, int> tasks;
  std::map<int, std::int64_t> free_at;
  for (const auto& event : trace["traceEvents"]) {
    if (event["ph"] != "X") continue;
    tasks[event["pid"]] += static_cast<int>(event["args"].contains("operator"));
    const std::int64_t start = event["ts"];
    ASSERT_GE(start + 1,
              std::exchange(free_at[event["tid"]], start + event["dur"].get<std::int64_t>()));
  }
  const int planned = nlohmann::json::parse(out)["tasks"];
  EXPECT_EQ(tasks, (std::map<int, int>{{1, planned}, {2, planned}}));

  for (const char* name : {"t.json", "t.svg", "t.svg"})
    EXPECT_EQ(run(fmt::format("plan net.json --trace {}", name)), 0) << err;
  EXPECT_THAT(read_text(folder / "t.svg"), testing::HasSubstr("Simulated: "));
  for (const char* name : {"net.json", "out/weights.safetensors", "traces/"})
    EXPECT_EQ(run(fmt::format("net.json --out out --trace {}", name)), 2) << name;
  EXPECT_EQ(read_text(folder / "net.json"), small_unet().json());
}

}  // namespace
}  // namespace ooc::test
