// What real cards do to a run: little pinned memory, one copy engine, a watchdog, and faults.
#include <gmock/gmock.h>

#include <numeric>
#include <set>

#include "graph/ops/arithmetic.h"
#include "ooc/ooc.h"
#include "runtime/backend.h"
#include "tests/stand_in/control.h"
#include "tests/support/graphs.h"
#include "tests/support/rig.h"

namespace ooc::test {
namespace {

std::map<std::string, Values> train_unet(const stand_in::Settings& settings,
                                         const Options& options = {}) {
  stand_in::reset(settings);
  Rig rig(small_unet().model(), {Backend::cuda, 2, 8192, 0.3, 0.3, options});
  rig.step(0.1);
  rig.step(0.1);
  return rig.all_state();
}

/// Trains one step with automatic budgets, on a machine that skips the arithmetic.
PlanSummary step_through(const std::filesystem::path& graph) {
  const TemporaryFolder spill;
  Trainer trainer(Graph::load(graph), {.spill_dir = spill.path()});
  trainer.step();
  return trainer.summary();
}

TEST(CudaRunning, TheOrderOfStreamsChangesNoBit) {
  const auto expected = train_unet({});
  for (std::uint64_t seed = 1; seed < 6; ++seed) EXPECT_EQ(train_unet({.seed = seed}), expected);
}

TEST(CudaRunning, OneCopyEngineIsNeverHeldUp) {
  stand_in::Settings settings;
  settings.cards.front().copy_engines = 1;
  train_unet(settings);
  EXPECT_GT(stand_in::report().counts["cudaMemcpyAsync"], 100);
  EXPECT_EQ(stand_in::report().engine_holdups, 0);
}

TEST(CudaRunning, MemoryThatCannotBePinnedGivesTheSameBits) {
  const auto expected = train_unet({});
  stand_in::reset({.pinnable_bytes = 0});
  EXPECT_THROW(open_backend({}).device->reserve(kMiB, kMiB), RunError);

  std::string notices;
  const Options options{.on_notice = [&](std::string_view text) { notices += text; }};
  EXPECT_EQ(train_unet({.largest_registration_bytes = 0}, options), expected);
  EXPECT_THAT(notices, testing::HasSubstr("Cannot pin"));
}

TEST(CudaRunning, StridedCopiesSurviveTheRingAndTheLargestPitch) {
  constexpr Runs kRuns{5, 700'004, 900'000};
  constexpr Bytes kHostBytes = kRuns.count * kRuns.pitch;
  stand_in::Settings narrow;
  narrow.cards.front().largest_pitch = 800'000;
  for (const auto& settings : {stand_in::Settings{}, narrow, {.largest_registration_bytes = 0}}) {
    stand_in::reset(settings);
    const auto device = open_backend({}).device;
    const Arenas arenas = device->reserve(kRuns.count * kRuns.bytes, 2 * kHostBytes);
    const std::span words(reinterpret_cast<std::uint32_t*>(arenas.host), 2 * kHostBytes / 4);
    std::iota(words.begin(), words.begin() + kHostBytes / 4, 1);
    device->copy(Stream::upload, arenas.device, arenas.host, kRuns);
    device->record({Stream::upload, 1});
    device->wait(Stream::download, {Stream::upload, 1});
    device->copy(Stream::download, arenas.device, arenas.host + kHostBytes, kRuns);
    device->drain(Stream::download);
    for (Bytes i = 0; i < kHostBytes / 4; ++i) {
      ASSERT_EQ(words[kHostBytes / 4 + i], 4 * i % kRuns.pitch < kRuns.bytes ? i + 1 : 0) << i;
    }
  }
}

TEST(CudaRunning, ALongRunOfLaunchesNeverFillsTheQueue) {
  const auto device = open_backend({}).device;
  const Arenas arenas = device->reserve(kMiB, kMiB);
  const Fill fill(1);
  const Call call{&fill, 1, {View::dense(reinterpret_cast<float*>(arenas.device), Box::of({}))}};
  const std::int64_t before = stand_in::report().counts["a kernel launch"];
  for (int i = 0; i < 3000; ++i) device->launch(call);
  device->drain(Stream::compute);
  EXPECT_EQ(stand_in::report().counts["a kernel launch"] - before, 3000);
}

TEST(CudaRunning, Unet720pRunsOnAGtx950WithAutomaticBudgets) {
  stand_in::reset({.computes = false, .refused_share = 0});
  const PlanSummary summary = step_through(OOC_EXAMPLES "/unet-720p.json");
  EXPECT_EQ(summary.backend, Backend::cuda);
  EXPECT_GT(summary.device_bytes, kGiB);
  EXPECT_GT(summary.traffic.to_host, kGiB);
  stand_in::Report report = stand_in::report();
  EXPECT_EQ(report.failed_allocations, 0);
  EXPECT_GE(report.least_free_bytes, 256 * kMiB);
  EXPECT_EQ(report.counts["kernel convolution"], 0);
  EXPECT_GT(report.counts["range down0.conv1"], 0);
  EXPECT_EQ(report.counts["nvtxRangePushA"], report.counts["nvtxRangePop"]);
}

TEST(CudaRunning, HeavyConvolutionsStayUnderTheWatchdog) {
  const TemporaryFolder folder;
  write_text(folder / "heavy.json",
             GraphText{{256, 256, 256},
                       R"({"op": "conv2d", "out_channels": 256, "kernel_size": 11, "padding": 5},
                          {"op": "conv2d", "out_channels": 3, "kernel_size": 1})",
                       {256, 256}}
                 .json());
  for (const double refused_share : {0.0, 2.0}) {  // The second leaves only the plain loops.
    stand_in::reset({.computes = false, .refused_share = refused_share, .spared_elements = 1024});
    EXPECT_NO_THROW(step_through(folder / "heavy.json"));
  }
}

TEST(CudaRunning, ADeviceErrorAtAnyPointEndsTheStepAndHangsNothing) {
  train_unet({.computes = false});
  const std::int64_t operations = stand_in::report().operations;
  for (std::int64_t last = operations; last > 0; last -= operations / 24) {
    const stand_in::Settings settings{.seed = static_cast<std::uint64_t>(last),
                                      .computes = false,
                                      .faulting_operation = last,
                                      .fault = 702};
    EXPECT_THAT([&] { train_unet(settings); },
                testing::ThrowsMessage<RunError>(testing::HasSubstr("watchdog")))
        << last;
    EXPECT_EQ(stand_in::report().live_objects, 0);
  }
}

TEST(CudaRunning, AnyCallMayFail) {
  const auto expected = train_unet({});
  const auto counts = stand_in::report().counts;
  int failures = 0;
  for (const auto& [name, count] : counts) {
    const bool is_a_call = name.find(' ') == std::string::npos || name == "a kernel launch";
    if (!is_a_call) continue;
    for (const std::int64_t which : std::set<std::int64_t>{1, (count + 1) / 2, count}) {
      SCOPED_TRACE(name + " " + std::to_string(which));
      try {
        for (const auto& [tensor, values] :
             train_unet({.failing_function = name, .failing_call = which})) {
          EXPECT_LE(distance(values, expected.at(tensor)), 1e-4 * (1 + norm(values))) << tensor;
        }
      } catch (const RunError&) {
        ++failures;
      }
      ASSERT_EQ(stand_in::report().violations, std::vector<std::string>{});
      ASSERT_EQ(stand_in::report().live_objects, 0);
    }
  }
  EXPECT_GT(failures, 60);
}

}  // namespace
}  // namespace ooc::test
