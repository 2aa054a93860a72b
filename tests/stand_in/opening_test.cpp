// Cards, drivers and builds that do not suit each other.
#include <gmock/gmock.h>

#include "ooc/error.h"
#include "runtime/backend.h"
#include "tests/stand_in/control.h"
#include "tests/support/graphs.h"
#include "tests/support/rig.h"

namespace ooc::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;

std::string refusal_with(const stand_in::Settings& settings, bool card_on_bus = true) {
  stand_in::reset(settings);
  try {
    return open_backend({}, card_on_bus).kind == Backend::cuda ? "opened" : "fell to the CPU";
  } catch (const RunError& error) {
    EXPECT_EQ(stand_in::report().live_objects, 0);
    return error.what();
  }
}

TEST(CudaOpening, ACardThatCannotBeServedGetsTheFixAndNeverTheCpu) {
  EXPECT_EQ(refusal_with({}), "opened");
  EXPECT_THAT(
      refusal_with({.oldest_card_of_build = 75}),
      AllOf(HasSubstr("no code for the Stand-in GTX 950 (sm_52)"), HasSubstr("make cuda12")));
  EXPECT_THAT(refusal_with({.oldest_card_of_cudnn = 75}),
              AllOf(HasSubstr("does not work on"), HasSubstr("CUDNN_STATUS_EXECUTION_FAILED")));
  EXPECT_THAT(refusal_with({.driver_is_too_old = true}),
              AllOf(HasSubstr("serves CUDA 11.4"), HasSubstr("Update the NVIDIA driver")));
  EXPECT_THAT(refusal_with({.driver_status = 803}), HasSubstr("restart"));
  EXPECT_THAT(refusal_with({.driver_status = 100}), HasSubstr("version 580"));
  EXPECT_EQ(refusal_with({.driver_status = 100}, false), "fell to the CPU");
}

TEST(CudaOpening, ACudnnThatCannotWorkIsNotTakenForALackOfWorkspace) {
  const std::map<int, std::string> causes{{3005, "the NVIDIA driver does not suit"},
                                          {3006, "another version of CUDA"},
                                          {3007, "no code for the card's architecture"},
                                          {3008, "a library that cuDNN needs"},
                                          {3009, "libcudnn_*.so"},
                                          {1008, "libcudnn_*.so"},
                                          {1002, "different versions"},
                                          {3002, "fits the workspace"}};
  for (const auto& card : {stand_in::gtx950(), stand_in::rtx3050()}) {
    for (const auto& [status, cause] : causes) {
      EXPECT_THAT(refusal_with({.cards = {card}, .legacy_status = status, .graph_status = status}),
                  HasSubstr(cause));
    }
  }
}

TEST(CudaOpening, OnlyNvidiasGraphicsDevicesCountAsCards) {
  const TemporaryFolder bus;
  const auto add = [&](const std::string& name, const std::string& vendor,
                       const std::string& kind) {
    std::filesystem::create_directory(bus.path() / name);
    write_text(bus.path() / name / "vendor", vendor + "\n");
    write_text(bus.path() / name / "class", kind + "\n");
  };
  add("other graphics", "0x8086", "0x030000");
  add("sound", "0x10de", "0x040300");
  EXPECT_FALSE(platform::has_nvidia_card(bus.path()));
  add("card", "0x10de", "0x030000");
  // NOLINTNEXTLINE(concurrency-mt-unsafe)
  EXPECT_EQ(platform::has_nvidia_card(bus.path()), std::getenv("CUDA_VISIBLE_DEVICES") == nullptr);
}

TEST(CudaOpening, AFullCardIsNamedAsSuchAtEveryStage) {
  stand_in::Settings settings;
  for (Bytes free = 10 * kMiB; free < settings.overhead_bytes; free += 50 * kMiB) {
    settings.cards.front().free_bytes = free;
    EXPECT_THAT(refusal_with(settings), HasSubstr("memory is full")) << free;
  }
}

TEST(CudaOpening, AutoIsSizedAfterTheWarmUpAndLeavesRoomForADesktop) {
  const auto budget_of = [](const stand_in::CardModel& card) {
    stand_in::reset({.cards = {card}});
    return *open_backend({}).device->free_bytes();
  };
  const Bytes warm = stand_in::gtx950().free_bytes - stand_in::Settings{}.overhead_bytes;
  EXPECT_EQ(budget_of(stand_in::gtx950()), warm - 320 * kMiB);
  EXPECT_EQ(budget_of(stand_in::rtx3050()), warm - 160 * kMiB);
  EXPECT_GT(stand_in::report().counts["cudaFuncGetAttributes"], 50);
  EXPECT_EQ(stand_in::report().kernels_not_loaded, 0);
}

TEST(CudaOpening, APlanLargerThanTheCardSaysWhatIsFree) {
  EXPECT_THAT([] { open_backend({}).device->reserve(2 * kGiB, kMiB); },
              testing::ThrowsMessage<RunError>(
                  AllOf(HasSubstr("only 1.51 GiB"), HasSubstr("Options::device_memory"))));
}

TEST(CudaOpening, EveryThreadUsesTheCardThatIsNamed) {
  stand_in::CardModel unusable = stand_in::gtx950();
  unusable.free_bytes = 0;
  stand_in::reset({.cards = {unusable, stand_in::rtx3050()}});
  EXPECT_THAT(open_backend({.device = 1}).reason, HasSubstr("RTX 3050"));
  Rig rig(small_unet().model(), {Backend::cuda, 2, 8192, 0.3, 0.3, {.device = 1}});
  EXPECT_GT(rig.step(0.1), 0);
  EXPECT_EQ(stand_in::report().failed_allocations, 0);

  EXPECT_THAT(input_error_of([] { open_backend({.device = 2}); }),
              HasSubstr("Options::device = 0 to 1"));
  EXPECT_THAT(input_error_of([] { open_backend({.backend = Backend::cpu, .device = 0}); }),
              HasSubstr("Options::device"));
}

}  // namespace
}  // namespace ooc::test
