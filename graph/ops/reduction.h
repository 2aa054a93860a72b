// Sums and means. The gradient that a tensor of sums is given has one plain float for each sum.
#pragma once

#include "graph/ops/sums.h"
#include "graph/program.h"

namespace ooc {

/// (x) -> the sum of each channel, over the batch or in each sample.
struct ChannelSum final : SumOp<ChannelSum> {
  static constexpr std::string_view kName = "channel_sum";
  void differentiate(Backward& backward) const override;
};

/// (sums) -> their totals over each group of `size` consecutive channels. With a size of 1,
/// it totals the samples instead, if the output has only one.
struct GroupSums final : NamedOp<GroupSums> {
  static constexpr std::string_view kName = "group_sums";
  explicit GroupSums(int size) : size(size) {}
  [[nodiscard]] Traits traits() const override { return {.gives_sums = true}; }
  [[nodiscard]] LoopNest loops(Shapes shapes) const override;
  [[nodiscard]] Box region(Shapes shapes, std::size_t operand, const Work& work) const override;
  [[nodiscard]] Bytes scratch_bytes(Regions regions) const override {
    return partial_totals_bytes(regions.front().shape().elements() / 2,
                                regions.back().shape().elements() / 2);
  }
  void differentiate(Backward& backward) const override;

  int size;
};

/// (sums) -> factor * sum 0.
struct ScaledSum final : ElementwiseOp<ScaledSum> {
  static constexpr std::string_view kName = "scaled_sum";
  explicit ScaledSum(double factor) : factor(factor) {}
  void differentiate(Backward& backward) const override;

  double factor;
};

/// (x) -> its sums, as plain floats. This is for short sums, and ChannelSum for those over whole
/// images.
struct AxisSum final : ReductionOp<AxisSum> {
  static constexpr std::string_view kName = "axis_sum";
  void differentiate(Backward& backward) const override;
};

/// (x) -> its maxima. Equal elements share the gradient.
struct AxisMaximum final : ReductionOp<AxisMaximum> {
  static constexpr std::string_view kName = "axis_maximum";
  void differentiate(Backward& backward) const override;
};

/// Gives a broadcast input the sum of `gradient` along the axes that it was broadcast on.
void give_sum(Backward& backward, std::size_t input, TensorId gradient);

}  // namespace ooc
