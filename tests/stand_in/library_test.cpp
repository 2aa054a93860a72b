// Single convolutions through cuDNN's two interfaces and cuBLAS.
#include <gmock/gmock.h>

#include "doctor/trials.h"
#include "kernels/convolution_call.h"
#include "ooc/error.h"
#include "ooc/trainer.h"
#include "platform/system.h"
#include "runtime/backend.h"
#include "tests/stand_in/control.h"
#include "tests/support/graphs.h"
#include "tests/support/rig.h"

namespace ooc::test {
namespace {

using Pass = Convolution::Pass;
using testing::ElementsAre;
using testing::HasSubstr;

struct LoneCall {
  Pass pass = Pass::forward;
  Layout layout = Layout::channels_last;
  int filter_size = 3;
  bool accumulates = false;
  Bytes scratch_bytes = 4 * kMiB;
  bool allow_tf32 = false;
  int groups = 1;
};

struct Served {
  std::vector<std::string> work;  ///< The libraries' convolutions and our own kernels.
  std::string notices;
};

/// Rehearses one convolution that is worth timing, and tells what its launch then does.
Served serve(const stand_in::Settings& settings, const LoneCall& lone) {
  constexpr Bytes kOperandBytes = kMiB;
  constexpr Shape kImage{1, 48, 48, 48};
  stand_in::reset(settings);
  Served served;
  const auto device =
      open_backend({.on_notice = [&](std::string_view text) { served.notices += text; },
                    .allow_tf32 = lone.allow_tf32})
          .device;
  const Window window{lone.filter_size, 1, 1, lone.filter_size / 2};
  const Convolution op(lone.pass, {window, window, lone.groups});
  std::byte* const arena = device->reserve(3 * kOperandBytes + lone.scratch_bytes, kMiB).device;
  Call call{&op, 3, {}, lone.accumulates, arena + 3 * kOperandBytes, lone.scratch_bytes};
  for (std::size_t i = 0; i < 3; ++i) {
    const Shape filter{kImage.c, window.size, window.size, kImage.c / lone.groups};
    call.operands[i] = View::dense(reinterpret_cast<float*>(arena + i * kOperandBytes),
                                   Box::of(i == op.w() ? filter : kImage), lone.layout);
  }
  device->rehearse([&](const CallVisitor& visit) { visit(call); });
  auto before = stand_in::report().counts;
  device->launch(call);
  device->drain(Stream::compute);
  for (const auto& [name, count] : stand_in::report().counts) {
    const bool is_work = name.find(" nchw ") != std::string::npos ||
                         name.find(" nhwc ") != std::string::npos || name.starts_with("kernel ") ||
                         name == "cublasSgemm_v2" || name == "execution plan built";
    if (is_work && count > before[name]) served.work.push_back(name);
  }
  return served;
}

stand_in::Settings willing(const stand_in::CardModel& card) {
  return {.cards = {card}, .refused_share = 0};
}

TEST(CudaLayouts, CudnnWorksInPlaceAndIsOfferedTheOtherLayoutOnlyWhereThatFits) {
  const auto old = willing(stand_in::gtx950());
  EXPECT_THAT(serve(old, {.layout = Layout::channels_first}).work, ElementsAre("forward nchw 6"));
  EXPECT_THAT(serve(old, {}).work, ElementsAre("forward nchw 6", "kernel copy"));
  EXPECT_THAT(serve(old, {.scratch_bytes = 16 * kKiB}).work, ElementsAre("forward nhwc 0"));
  EXPECT_THAT(serve(old, {.layout = Layout::channels_first, .scratch_bytes = 16 * kKiB}).work,
              ElementsAre("forward nchw 0"));
}

TEST(CudaLayouts, EachIsTimedForItself) {
  const auto old = willing(stand_in::gtx950());
  for (const bool is_first : {true, false}) {
    for (const Layout layout : {Layout::channels_last, Layout::channels_first}) {
      EXPECT_EQ(serve(old, {.layout = layout}).notices.starts_with("Timing"), is_first);
    }
  }
}

TEST(CudaLayouts, CublasTakesBothInPlace) {
  for (const Pass pass : {Pass::forward, Pass::input_gradient, Pass::weight_gradient}) {
    for (const Layout layout : {Layout::channels_last, Layout::channels_first}) {
      EXPECT_THAT(serve({}, {pass, layout, 1}).work, ElementsAre("cublasSgemm_v2"));
    }
  }
}

TEST(CudaSpotCheck, PassesEveryKindOfSoundConvolutionAndNoWrongOne) {
  stand_in::Settings wrong = willing(stand_in::gtx950());
  wrong.is_wrong = [](const auto&) { return true; };
  for (const Pass pass : {Pass::forward, Pass::input_gradient, Pass::weight_gradient}) {
    for (const LoneCall& lone : {LoneCall{pass, Layout::channels_first, 3, true, 256 * kKiB},
                                 LoneCall{pass, Layout::channels_last, 5, false, kMiB, false, 3}}) {
      EXPECT_THAT(serve(wrong, lone).notices, HasSubstr("gives wrong numbers"));
      std::filesystem::remove_all(*platform::cache_folder() / "ooc");
      EXPECT_THAT(serve(willing(stand_in::gtx950()), lone).notices,
                  testing::Not(HasSubstr("Warning")));
    }
  }
}

class CudaGraphApi : public testing::Test {
 protected:
  void SetUp() override {
    stand_in::reset(ampere);
    for (const Fact& fact : open_backend({}).device->facts()) {
      if (fact.text == "by cuDNN's graph API") return;
    }
    ASSERT_FALSE(OOC_EXPECTS_CUDNN_FRONTEND);
    GTEST_SKIP() << "CUDA test skipped: ooc was built without cudnn-frontend";
  }

  stand_in::Settings ampere = willing(stand_in::rtx3050());
};

TEST_F(CudaGraphApi, ServesAmpereWithPlansFromTheRehearsalAndNoOlderCard) {
  EXPECT_THAT(serve(ampere, {}).work, ElementsAre("forward nhwc eng0"));
  EXPECT_THAT(serve(ampere, {Pass::input_gradient}).work, ElementsAre("input gradient nhwc eng1"));
  EXPECT_THAT(serve(ampere, {Pass::weight_gradient}).work,
              ElementsAre("weight gradient nhwc eng1"));
  EXPECT_THAT(serve(ampere, {.layout = Layout::channels_first, .scratch_bytes = 256 * kKiB}).work,
              ElementsAre("forward nchw eng6"));

  ampere.cards.front().architecture = 75;
  EXPECT_THAT(serve(ampere, {}).work, ElementsAre("forward nhwc 0"));
  EXPECT_EQ(stand_in::report().counts["cudnnBackendCreateDescriptor"], 0);
}

TEST_F(CudaGraphApi, UsesTensorCoresOnlyForTf32) {
  EXPECT_THAT(serve(ampere, {.allow_tf32 = true}).work, ElementsAre("forward nhwc eng20"));
}

TEST_F(CudaGraphApi, GivesTensorCoresBf16FactorsInThatPrecision) {
  const Graph graph = Graph::parse(R"({
    "inputs": {"x": {"shape": [2, 9, 12]}, "y": {"shape": [2, 9, 9]}},
    "layers": [{"name": "a", "op": "linear", "out_features": 20}, {"op": "permute", "dims": [0, 2, 1]},
               {"op": "matmul", "inputs": ["a", "1"]}],
    "loss": {"op": "mse", "target": "y"}, "optimizer": {"op": "sgd"}, "train": {"precision": "bf16"}})");
  const auto second_loss = [&](Backend backend) {
    Trainer trainer(graph, {.backend = backend});
    trainer.step();
    return trainer.step().loss;
  };
  const double expected = second_loss(Backend::cpu);
  for (const int architecture : {86, 75}) {
    ampere.cards.front().architecture = architecture;
    stand_in::reset(ampere);
    EXPECT_NEAR(second_loss(Backend::cuda), expected, 0.01 * expected);
    EXPECT_EQ(stand_in::report().counts["cublasGemmStridedBatchedEx"] > 0, architecture >= 80);
  }
}

TEST_F(CudaGraphApi, AddsInPlaceByTheLegacyCallsOrElseThroughTheScratch) {
  EXPECT_THAT(serve(ampere, {.accumulates = true}).work, ElementsAre("forward nhwc 0"));

  std::filesystem::remove_all(*platform::cache_folder() / "ooc");
  ampere.is_wrong = [](const auto& run) { return run.name.find("eng") == std::string::npos; };
  EXPECT_THAT(serve(ampere, {.accumulates = true}).work,
              ElementsAre("forward nhwc eng0", "kernel add"));
}

TEST_F(CudaGraphApi, FallsBackToTheLegacyCallsAndNamesABrokenInstallation) {
  stand_in::Settings settings = ampere;
  settings.graph_status = 3001;
  const Served refused = serve(settings, {});
  EXPECT_THAT(refused.work, ElementsAre("forward nhwc 0"));
  EXPECT_THAT(refused.notices, testing::Not(HasSubstr("Warning")));

  settings.graph_status = 3009;
  EXPECT_THAT(serve(settings, {}).notices, HasSubstr("libcudnn_*.so"));

  std::filesystem::remove_all(*platform::cache_folder() / "ooc");
  ampere.is_wrong = [](const auto& run) { return run.name.find("eng") != std::string::npos; };
  EXPECT_THAT(serve(ampere, {}).work, ElementsAre("forward nhwc 0"));
}

TEST_F(CudaGraphApi, AnyOfItsCallsMayFail) {
  serve(ampere, {});
  int failures = 0;
  for (const auto& [name, count] : stand_in::report().counts) {
    if (!name.starts_with("cudnnBackend")) continue;
    for (std::int64_t which = count; which > 0; which -= count / 12 + 1) {
      SCOPED_TRACE(name + " " + std::to_string(which));
      stand_in::Settings settings = ampere;
      settings.computes = false;
      settings.failing_function = name;
      settings.failing_call = which;
      std::filesystem::remove_all(*platform::cache_folder() / "ooc");
      try {
        EXPECT_THAT(serve(settings, {}).work, testing::Contains(HasSubstr("forward n")));
      } catch (const RunError&) {
        ++failures;
      }
      ASSERT_EQ(stand_in::report().violations, std::vector<std::string>{});
      ASSERT_EQ(stand_in::report().live_objects, 0);
    }
  }
  EXPECT_GT(failures, 0);
}

TEST(CudaDoctor, FindsAnAlgorithmThatIsWrongOnlyWhenAWideBandAddsToItsResult) {
  stand_in::reset({.refused_share = 0, .is_wrong = [](const stand_in::ConvolutionRun& run) {
                     return run.name == "weight gradient nchw 1" && run.least_channels >= 256 &&
                            run.accumulates && run.row_padding == 0;
                   }});
  for (const auto& [name, deviation] : doctor::compare_kernels({Backend::cuda})) {
    EXPECT_EQ(deviation.relative() > 1e-4, name == Convolution::kName) << name;
  }
}

}  // namespace
}  // namespace ooc::test
