// The choice of each convolution's algorithm and layout.
#include <gmock/gmock.h>

#include "platform/system.h"
#include "tests/stand_in/control.h"
#include "tests/support/graphs.h"
#include "tests/support/rig.h"

namespace ooc::test {
namespace {

namespace fs = std::filesystem;

struct Tuned {
  std::string notices;
  std::int64_t timings = 0;
  std::map<std::string, std::int64_t> counts;  ///< Of one step.
  Values weight;
};

Tuned tune(const stand_in::Settings& settings, bool allow_tf32 = false) {
  const GraphText graph{{3, 48, 48},
                        R"({"op": "conv2d", "out_channels": 24, "kernel_size": 1},
                           {"op": "conv2d", "out_channels": 24, "kernel_size": 3, "padding": 1},
                           {"op": "conv2d", "out_channels": 3, "kernel_size": 1})",
                        {48, 48}};
  stand_in::reset(settings);
  Tuned tuned;
  const Options options{.on_notice = [&](std::string_view text) { tuned.notices += text; },
                        .allow_tf32 = allow_tf32};
  Rig rig(graph.model(), {.backend = Backend::cuda, .batch_size = 1, .options = options});
  const Values start = rig.get("1.weight");
  auto before = stand_in::report().counts;
  tuned.timings = before["cudaEventElapsedTime"];
  rig.step(1);
  for (const auto& [name, count] : stand_in::report().counts) {
    if (count > before[name]) tuned.counts[name] = count - before[name];
  }
  tuned.weight = rig.get("1.weight");
  std::ranges::transform(tuned.weight, start, tuned.weight.begin(), std::minus<>());
  return tuned;
}

TEST(CudaTuning, EachCardGetsItsFastestDeterministicMethod) {
  Tuned old = tune({.refused_share = 0});
  EXPECT_EQ(old.counts["forward nchw 6"], 1);
  EXPECT_EQ(old.counts["input gradient nchw 4"], 1);
  EXPECT_EQ(old.counts["weight gradient nchw 1"] + old.counts["weight gradient nchw 5"], 1);

  Tuned current = tune({.cards = {stand_in::rtx3050()}, .refused_share = 0});
  // Channels last is timed too, but its copies cost more than it gains.
  EXPECT_GT(stand_in::report().counts["input gradient nhwc eng1"], 0);
  EXPECT_EQ(current.counts["input gradient nchw eng4"], 1);
  EXPECT_LE(distance(current.weight, old.weight), 1e-5 * norm(old.weight));
}

TEST(CudaTuning, TheChoiceIsKeptAndADamagedCacheIsReplaced) {
  const Tuned first = tune({});
  EXPECT_THAT(first.notices, testing::HasSubstr("Timing"));
  const Tuned second = tune({});
  EXPECT_EQ(second.notices, "");
  EXPECT_LT(second.timings, first.timings);
  EXPECT_EQ(second.weight, first.weight);

  const fs::path file = fs::directory_iterator(*platform::cache_folder() / "ooc")->path();
  const std::string text = read_text(file);
  for (const std::string& damaged : {text.substr(0, text.size() / 2), std::string("[1]")}) {
    write_text(file, damaged);
    EXPECT_EQ(tune({}).weight, first.weight);
    EXPECT_EQ(read_text(file), text);
  }
}

TEST(CudaTuning, ACacheThatCannotBeWrittenCostsOnlyTime) {
  write_text(*platform::cache_folder() / "ooc", "a file where the folder should be");
  EXPECT_THAT(tune({}).notices, testing::HasSubstr("cannot be kept"));
}

TEST(CudaTuning, WithNoAlgorithmItWarnsAndStaysRight) {
  const Tuned expected = tune({.refused_share = 0});
  Tuned loops = tune({.refused_share = 2, .spared_elements = 1024});
  EXPECT_THAT(loops.notices, testing::HasSubstr("plain loops"));
  EXPECT_EQ(loops.counts["kernel convolution"], 3);
  EXPECT_LE(distance(loops.weight, expected.weight), 1e-5 * norm(expected.weight));
}

TEST(CudaTuning, AWinnerWithOneWrongCornerIsDroppedForGood) {
  Tuned sound = tune({.refused_share = 0});
  int winners = 0;
  for (const auto& [winner, count] : sound.counts) {
    const auto layout = winner.find("nchw");
    if (layout == std::string::npos || count == 0) continue;
    ++winners;
    fs::remove_all(*platform::cache_folder() / "ooc");
    const stand_in::Settings settings{
        .refused_share = 0,
        .is_wrong = [name = winner](const auto& run) { return run.name == name; }};
    for (const bool is_first : {true, false}) {
      Tuned tuned = tune(settings);
      const std::string warning = '"' + winner.substr(layout) + "\" gives wrong numbers";
      EXPECT_EQ(tuned.notices.find(warning) != std::string::npos, is_first) << tuned.notices;
      EXPECT_EQ(tuned.counts[winner], 0);
      EXPECT_EQ(tuned.counts["kernel convolution"], 0);
      EXPECT_LE(distance(tuned.weight, sound.weight), 1e-5 * norm(sound.weight));
    }
  }
  EXPECT_EQ(winners, 3);
}

TEST(CudaTuning, WithOnlyWrongAlgorithmsItStaysRight) {
  Tuned loops = tune({.is_wrong = [](const auto&) { return true; }});
  EXPECT_THAT(loops.notices, testing::HasSubstr("plain loops"));
  EXPECT_EQ(loops.counts["kernel convolution"], 3);
}

TEST(CudaTuning, Tf32IsOffUnlessAskedFor) {
  const Values exact = tune({}).weight;
  const stand_in::Settings ampere{.cards = {stand_in::rtx3050()}};
  EXPECT_LE(distance(tune(ampere).weight, exact), 1e-5 * norm(exact));
  EXPECT_GT(distance(tune(ampere, true).weight, exact), 1e-4 * norm(exact));
}

}  // namespace
}  // namespace ooc::test
