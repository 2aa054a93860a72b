// The libraries load a kernel at its first launch, and take the card's memory for it.
#include <gmock/gmock.h>

#include "ooc/ooc.h"
#include "runtime/backend.h"
#include "tests/stand_in/control.h"
#include "tests/support/files.h"
#include "tests/support/graphs.h"

namespace ooc::test {
namespace {

/// A step of about 400 MiB, with convolutions for cuBLAS and for cuDNN.
class CudaRehearsal : public testing::Test {
 protected:
  CudaRehearsal() {
    write_text(folder / "graph.json",
               GraphText{{3, 384, 512},
                         R"({"op": "conv2d", "out_channels": 64, "kernel_size": 1}, {"op": "tanh"},
                            {"op": "conv2d", "out_channels": 64, "kernel_size": 3, "padding": 1},
                            {"op": "tanh"}, {"op": "conv2d", "out_channels": 64, "kernel_size": 1},
                            {"op": "tanh"}, {"op": "conv2d", "out_channels": 3, "kernel_size": 1})",
                         {384, 512}}
                   .json());
  }

  /// A card with `free` left after the warm-up.
  static void use_card(stand_in::CardModel card, Bytes free, Bytes library_kernel_bytes) {
    card.free_bytes = free + stand_in::Settings{}.overhead_bytes;
    stand_in::reset({.cards = {card},
                     .computes = false,
                     .library_kernel_bytes = library_kernel_bytes,
                     .refused_share = 0});
  }

  [[nodiscard]] Trainer start(Bytes device_bytes) const {
    return Trainer(
        Graph::load(folder / "graph.json"),
        {.device_memory = Budget(device_bytes), .spill_dir = folder.path(), .batch_size = 2});
  }

  /// The budget that the refusal of this one names.
  [[nodiscard]] Bytes advice_on(Bytes device_bytes) const {
    try {
      static_cast<void>(start(device_bytes));
    } catch (const RunError& error) {
      const std::string text = error.what();
      const std::string option = "Options::device_memory = ";
      EXPECT_THAT(text, testing::ContainsRegex(option + "[0-9]+MiB"));
      return std::stoull(text.substr(text.find(option) + option.size())) * kMiB;
    }
    ADD_FAILURE() << "a budget that leaves no headroom was accepted";
    return device_bytes;
  }

  TemporaryFolder folder;
};

TEST_F(CudaRehearsal, LeavesAStepNothingToLoadOrToPlan) {
  for (const auto& card : {stand_in::gtx950(), stand_in::rtx3050()}) {
    use_card(card, kGiB, kMiB);
    Trainer trainer = start(100 * kMiB);
    stand_in::Report before = stand_in::report();
    trainer.step();
    stand_in::Report after = stand_in::report();
    EXPECT_GT(before.counts["library kernel loaded"], 10);
    EXPECT_GT(after.counts["cublasSgemm_v2"], before.counts["cublasSgemm_v2"]);
    for (const char* name : {"library kernel loaded", "execution plan built", "cudaMalloc"}) {
      EXPECT_EQ(after.counts[name], before.counts[name]) << name;
    }
  }
}

TEST_F(CudaRehearsal, ABudgetWithNoHeadroomFailsBeforeTheFirstStepAndNamesOneThatWorks) {
  use_card(stand_in::gtx950(), kGiB, 0);
  const Bytes plan_bytes = start(kGiB).summary().device_bytes;
  // Too little to start with, and then too little only once the kernels are loaded.
  for (const Bytes spare : {2 * kMiB, 80 * kMiB}) {
    use_card(stand_in::gtx950(), plan_bytes + spare, 2 * kMiB);
    const Bytes advice = advice_on(kGiB);
    EXPECT_EQ(stand_in::report().counts["library kernel loaded"] > 0, spare > 64 * kMiB);
    use_card(stand_in::gtx950(), plan_bytes + spare, 2 * kMiB);
    start(advice).step();
    EXPECT_EQ(stand_in::report().failed_allocations, 0);
  }
}

TEST_F(CudaRehearsal, ACardThatFillsUpDuringItIsNamedAsTheCause) {
  use_card(stand_in::gtx950(), 200 * kMiB, 40 * kMiB);
  EXPECT_LT(advice_on(100 * kMiB), 100 * kMiB);
  EXPECT_GT(stand_in::report().failed_allocations, 0);
}

}  // namespace
}  // namespace ooc::test
