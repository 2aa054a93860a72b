// Softmax over the channels, in three passes, so that it is exact when they are split.
#pragma once

#include "graph/ops/sums.h"
#include "graph/parts.h"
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

/// (a block's largest) -> the largest so far and the sum so far, both in place, and a copy of that
/// sum. The sum is rescaled to the new largest.
struct RaiseLargest final : NamedOp<RaiseLargest> {
  static constexpr std::string_view kName = "raise_largest";
};

/// The largest of each row, and its sum of exponentials, over blocks of channels that come in turn.
struct RunningSoftmax {
  Place largest, sum;

  /// For rows that have had no block yet. The sum is not quite 0, so that it can divide.
  void start(Parts& parts) const;
  /// `spare` has the shape of `sum`. It receives the part of the new sum that is not the block's.
  void add(Parts& parts, const Place& block, const Place& spare) const;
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
