// Softmax over the channels, in three passes, so that it is exact when they are split.
#pragma once

#include "graph/ops/sums.h"
#include "graph/program.h"

namespace ooc {

class Builder;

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

/// The two stay apart, since beside a large value a float has no room for the log of the sum.
struct SoftmaxScale {
  TensorId largest;
  TensorId sum;
};

SoftmaxScale softmax_scale_of(Builder& builder, TensorId x);
TensorId softmax_of(Builder& builder, TensorId x);

}  // namespace ooc
