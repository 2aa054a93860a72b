// What the simulator charges for a launch on a card.
#include "scheduler/cost.h"

#include <gtest/gtest.h>

#include "graph/ops/arithmetic.h"
#include "graph/ops/softmax.h"
#include "kernels/cpu/kernels.h"
#include "kernels/cuda/effort.h"
#include "runtime/cards.h"

namespace ooc::test {
namespace {

using enum Layout;

Call call_of(const Op& op, const std::vector<std::pair<Shape, Layout>>& operands) {
  Call call{&op};
  for (const auto& [shape, layout] : operands) {
    call.operands[call.operand_count++] = View::dense(nullptr, Box::of(shape), layout);
  }
  return call;
}

/// As a multiple of the time in which the card could read and write the operands.
double slowdown(const Call& call) {
  Target target = find_card("gtx950").target();
  target.launch_seconds = target.half_speed_elements = 0;
  double bytes = 0;
  for (std::size_t i = 0; i < call.operand_count; ++i) {
    bytes += static_cast<double>(call.operands[i].box().bytes());
  }
  return compute_seconds(target, launch_effort(target, call)) / (bytes / target.memory_rate);
}

TEST(CardCosts, AVectorPathRunsAtMemorySpeedAndTheGeneralPathByItsInstructions) {
  const Softmax softmax;
  const auto slowdown_at = [&](Shape shape) {
    return slowdown(call_of(softmax, {{shape, channels_last}, {shape, channels_last}}));
  };
  EXPECT_DOUBLE_EQ(slowdown_at({1, 64, 64, 64}), 1);
  const double instruction_seconds =
      kernels::cuda::instruction_ceiling("softmax").general_path / 0.6e12;
  EXPECT_NEAR(slowdown_at({1, 63, 63, 63}), instruction_seconds / (8 / 80e9), 1e-9);
  EXPECT_GT(slowdown_at({1, 63, 63, 63}), 1);
}

TEST(CardCosts, ATransposeCostsMoreThanACopy) {
  const Shape shape{1, 64, 64, 64};
  EXPECT_GE(slowdown(call_of(Copy(), {{shape, channels_last}, {shape, channels_first}})), 1.5);
}

TEST(CardCosts, StagingForCudnnIsCounted) {
  const Target target = find_card("gtx950").target();
  const Convolution op(Convolution::Pass::forward, {{3, 1, 1, 1}, {3, 1, 1, 1}});
  const Shape image{1, 32, 32, 16};
  const auto bytes_with_filter = [&](Layout layout) {
    const Call call =
        call_of(op, {{image, channels_first}, {{16, 3, 3, 16}, layout}, {image, channels_first}});
    return launch_effort(target, call).bytes;
  };
  EXPECT_EQ(bytes_with_filter(channels_last) - bytes_with_filter(channels_first),
            2 * 16 * 3 * 3 * 16 * sizeof(float));
}

TEST(CardCosts, EachCeilingNamesAnOperator) {
  for (const kernels::cuda::InstructionCeiling& ceiling : kernels::cuda::kInstructionCeilings) {
    EXPECT_EQ(std::ranges::count(kernels::cpu::kernel_names(), ceiling.op), 1) << ceiling.op;
  }
}

}  // namespace
}  // namespace ooc::test
