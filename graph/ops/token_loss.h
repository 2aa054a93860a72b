// The parts of a cross-entropy for each row, with the projection that gives its logits. The logits
// then never exist whole: the backward pass computes each block of them again.
#pragma once

#include "graph/op.h"

namespace ooc {

/// (logits, labels) -> in place, the logit of each row's label, if these channels have it.
struct PickLabel final : NamedOp<PickLabel> {
  static constexpr std::string_view kName = "pick_label";
};

/// (logits, labels, largest, the gradients of the sum and of the picked logit) -> the logits'.
struct LogitGradient final : ElementwiseOp<LogitGradient> {
  static constexpr std::string_view kName = "logit_gradient";
};

/// Forward:  (labels, x, weight, bias) -> (largest, sum, picked)
/// Backward: (labels, x, weight, bias, largest, dsum, dpicked) -> (dx, dweight, dbias)
///
/// The logits are x @ weight' + bias, or with no weight x itself. `sum` is that of their
/// exponentials, less the largest, which counts as a constant. `picked` is the label's logit, or 0
/// if it has none. The channel loop runs over the classes.
struct LogitSums final : NamedOp<LogitSums> {
  static constexpr std::string_view kName = "logit_sums";
  /// `factors` counts x, and the weight and the bias if there are any. A backward pass lists the
  /// positions of those that get a gradient.
  explicit LogitSums(std::size_t factors, std::vector<std::size_t> receivers = {})
      : factors(factors), receivers(std::move(receivers)) {}

  static constexpr std::size_t kX = 1;
  static constexpr std::size_t kWeight = 2;
  static constexpr std::size_t kBias = 3;
  [[nodiscard]] bool projects() const { return factors >= kWeight; }

  [[nodiscard]] Traits traits() const override {
    return {.adjacent_channels = true, .has_parts = true};
  }
  [[nodiscard]] LoopNest loops(Shapes shapes) const override;
  [[nodiscard]] Box region(Shapes shapes, std::size_t operand, const Work& work) const override;
  void run_parts(Parts& parts) const override;
  void differentiate(Backward& backward) const override;

  std::size_t factors;
  std::vector<std::size_t> receivers;
};

}  // namespace ooc
