// Several cards joined by NCCL, with the processes as threads.
#include <gmock/gmock.h>

#include "ooc/ooc.h"
#include "runtime/backend.h"
#include "runtime/launch.h"
#include "tests/stand_in/control.h"
#include "tests/support/files.h"
#include "tests/support/graphs.h"
#include "tests/support/thread_group.h"

namespace ooc::test {
namespace {

void install_cards(int count) {
  stand_in::Settings settings;
  settings.cards.assign(count, stand_in::gtx950());
  stand_in::reset(settings);
}

TEST(StandInNccl, CardsTrainAsOneDoes) {
  const TemporaryFolder folder;
  GraphText text = small_unet();
  text.optimizer = R"({"op": "sgd", "lr": 0.05, "momentum": 0.9})";
  text.more_keys = R"(, "train": {"batch_size": 3})";
  write_text(folder / "graph.json", text.json());
  const Graph graph = Graph::load(folder / "graph.json");
  const auto losses_on = [&](Backend backend, const char* transport) {
    Trainer trainer(graph, {backend, Budget(128 * kKiB), {}, folder.path()});
    EXPECT_EQ(trainer.summary().transport, transport);
    return std::vector{trainer.step().loss, trainer.step().loss, trainer.step().loss};
  };
  const std::vector<double> expected = losses_on(Backend::cpu, "");
  for (const auto& [processes, cards] : {std::pair(2, 2), {3, 3}, {4, 4}, {3, 2}}) {
    install_cards(cards);
    run_as_processes(processes, [&, shares_a_card = cards < processes](int /*rank*/) {
      EXPECT_THAT(losses_on(Backend::cuda, shares_a_card ? "threads" : "NCCL"),
                  testing::Pointwise(testing::DoubleNear(1e-5), expected));
    });
    stand_in::Report report = stand_in::report();
    EXPECT_EQ(report.violations, std::vector<std::string>{});
    EXPECT_EQ(report.counts["ncclCommInitRank"], cards < processes ? 0 : processes);
  }
}

TEST(StandInNccl, RanksThatIssueCollectivesInDifferentOrdersFail) {
  install_cards(2);
  const std::vector<std::string> failures = failures_as_processes(2, [](int rank) {
    const std::unique_ptr<Device> device = open_backend({Backend::cuda}, false, rank).device;
    device->connect_by_nccl(current_processes());
    auto* const data = reinterpret_cast<float*>(device->reserve(kMiB, kMiB).device);
    std::array order{Collective::all_reduce, Collective::all_gather};
    if (rank == 1) std::ranges::reverse(order);
    for (const Collective collective : order)
      device->exchange({collective, data, 2, 8}, current_processes());
  });
  EXPECT_THAT(failures, testing::Each(testing::HasSubstr("failed")));
  EXPECT_THAT(stand_in::report().violations,
              testing::Contains(testing::HasSubstr("in different orders")));
  install_cards(1);
}

}  // namespace
}  // namespace ooc::test
