// Stages, and what the search may vary by stage. tiling_test.cpp checks that no result changes.
#include <gmock/gmock.h>

#include "graph/ops/convolution.h"
#include "model/network.h"
#include "scheduler/ladder.h"
#include "scheduler/recompute.h"
#include "scheduler/stages.h"
#include "tests/support/graphs.h"

namespace ooc::test {
namespace {

using Pass = Convolution::Pass;
using testing::ElementsAre;

class Stages : public testing::Test {
 protected:
  /// The nodes of one pass of a layer's convolution.
  static std::vector<int> nodes_of(const Program& program, std::string_view layer, Pass pass) {
    std::vector<int> found;
    for (int index = 0; index < std::ssize(program.nodes); ++index) {
      const auto* op = op_cast<Convolution>(*program.nodes[index].op);
      if (op != nullptr && op->pass == pass && program.nodes[index].layer == layer) {
        found.push_back(index);
      }
    }
    return found;
  }
  static std::vector<int> stages_of(const FusedProgram& program, std::string_view layer,
                                    Pass pass) {
    std::vector<int> found = nodes_of(program, layer, pass);
    for (int& each : found) each = find_stages(program)[each];
    return found;
  }
  [[nodiscard]] TensorId result_of(std::string_view layer, Pass pass) const {
    return plain.nodes[nodes_of(plain, layer, pass).front()].outputs.front();
  }

  static constexpr Bytes kTileBytes = 8 * kKiB;
  const Target target{};
  const Ladder ladder{build_training_step(small_unet().model(), 1).program, target};
  const FusedProgram& plain = ladder.plain_program();
};

TEST_F(Stages, EachNormEndsOneInEachPass) {
  EXPECT_THAT(stages_of(plain, "a", Pass::forward), ElementsAre(0));
  EXPECT_THAT(stages_of(plain, "b", Pass::forward), ElementsAre(1));
  EXPECT_THAT(stages_of(plain, "c", Pass::forward), ElementsAre(2));
  EXPECT_THAT(stages_of(plain, "head", Pass::forward), ElementsAre(2));
  const int last = find_stages(plain).back();
  EXPECT_THAT(stages_of(plain, "c", Pass::weight_gradient), ElementsAre(last - 2));
  EXPECT_THAT(stages_of(plain, "b", Pass::weight_gradient), ElementsAre(last - 1));
  EXPECT_THAT(stages_of(plain, "a", Pass::weight_gradient), ElementsAre(last));
}

TEST_F(Stages, HaveTheirOwnTileSizeAndDirection) {
  const SharedGraph usual = ladder.cut_variant({kTileBytes});
  const SharedGraph varied = ladder.cut_variant({kTileBytes, {{kTileBytes * 3 / 2}, true}});
  const auto split_of = [](const SharedGraph& graph, std::string_view layer) {
    return graph->tiling.splits[nodes_of(*graph->tiling.program, layer, Pass::forward).front()];
  };
  const auto first_rows = [&](const SharedGraph& graph, const char* layer) {
    const auto node = nodes_of(*graph->tiling.program, layer, Pass::forward).front();
    return std::ranges::find(graph->tasks, static_cast<int>(node), &Task::node)->work[Axis::h];
  };
  EXPECT_EQ(2 * split_of(varied, "a").first[Axis::h].size(),
            3 * split_of(usual, "a").first[Axis::h].size());
  EXPECT_EQ(split_of(varied, "b").first[Axis::h], split_of(usual, "b").first[Axis::h]);
  EXPECT_EQ(first_rows(varied, "a").begin, 0);
  EXPECT_GT(first_rows(varied, "b").begin, 0);
}

TEST_F(Stages, AResultIsRepeatedInEachThatReadsItWhereTheLinkIsSlow) {
  const TensorId first = result_of("a", Pass::forward);
  EXPECT_THAT(cheaper_to_repeat(plain, {.link_rate = 1e6}), testing::Contains(first));
  EXPECT_THAT(cheaper_to_repeat(plain, {.flops = 1e6}), testing::Not(testing::Contains(first)));
  const SharedGraph graph =
      ladder.cut_variant({.tile_bytes = kTileBytes, .repeated_in_each_stage = {first}});
  const std::vector<int> stages = stages_of(*graph->tiling.program, "a", Pass::forward);
  EXPECT_GT(stages.size(), 3);
  EXPECT_EQ(std::ranges::adjacent_find(stages), stages.end());
}

TEST_F(Stages, AWeightGradientCanFillALaterWait) {
  const int last = find_stages(plain).back();
  const Deferral deferral{result_of("c", Pass::weight_gradient), last};
  EXPECT_THAT(fillers_for(plain, last, 1, {.flops = 1e6}), testing::Contains(deferral));
  EXPECT_THAT(fillers_for(plain, last, 1, {.link_rate = 1e3}), testing::IsEmpty());
  const SharedGraph graph = ladder.cut_variant({.tile_bytes = kTileBytes, .deferrals = {deferral}});
  EXPECT_THAT(stages_of(*graph->tiling.program, "c", Pass::weight_gradient), ElementsAre(last));
}

}  // namespace
}  // namespace ooc::test
