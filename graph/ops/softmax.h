// Softmax over the channels, in three passes, so that it is exact when they are split.
#pragma once

#include "graph/ops/sums.h"
#include "graph/program.h"

namespace ooc {

/// (x) -> its largest channel, as a shift that cancels out and so passes no gradient on.
struct LargestChannel final : ReductionOp<LargestChannel> {
  static constexpr std::string_view kName = "largest_channel";
  void differentiate(Backward& /*backward*/) const override {}
};

/// (x, largest) -> the sum of exp(x - largest).
struct ExponentialSum final : ReductionOp<ExponentialSum> {
  static constexpr std::string_view kName = "exponential_sum";
};

/// (x, largest, sum) -> y. Its gradient includes the paths through the other two.
struct Softmax final : ElementwiseOp<Softmax> {
  static constexpr std::string_view kName = "softmax";
  void differentiate(Backward& backward) const override;
};

/// (dy, y, the sum of dy * y per pixel) -> dx.
struct SoftmaxGradient final : ElementwiseOp<SoftmaxGradient> {
  static constexpr std::string_view kName = "softmax_gradient";
};

}  // namespace ooc
