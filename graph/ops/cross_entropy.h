#pragma once

#include "graph/ops/labels.h"
#include "graph/ops/sums.h"

namespace ooc {

/// The target is `label_share` at the label, plus `class_share` at every class.
struct Smoothing {
  float label_share = 1;
  float class_share = 0;
  float all_weights = 0;  ///< The sum of the class weights.
};

/// (logits, their largest, class weights) -> the weighted sum of each logit's distance below the
/// largest.
struct LogitGaps final : ReductionOp<LogitGaps> {
  static constexpr std::string_view kName = "logit_gaps";
  void differentiate(Backward& /*backward*/) const override {}
};

/// (logits, their largest and sum, labels, class weights, and with smoothing the gaps) -> the sums
/// of weighted losses and of weights. Its gradient includes the paths through all that comes from
/// the logits.
struct CrossEntropy final : SumOp<CrossEntropy> {
  static constexpr std::string_view kName = "cross_entropy";
  explicit CrossEntropy(LabelRule rule, Smoothing smoothing = {})
      : rule(rule), smoothing(smoothing) {}
  void differentiate(Backward& backward) const override;

  LabelRule rule;
  Smoothing smoothing;
};

/// (its first five inputs, scalar gradient) -> the logits' gradient.
struct CrossEntropyGradient final : NamedOp<CrossEntropyGradient> {
  static constexpr std::string_view kName = "cross_entropy_gradient";
  explicit CrossEntropyGradient(LabelRule rule, Smoothing smoothing = {})
      : rule(rule), smoothing(smoothing) {}
  [[nodiscard]] Traits traits() const override { return {.recomputable = true}; }
  [[nodiscard]] Box region(Shapes shapes, std::size_t operand, const Work& work) const override;

  LabelRule rule;
  Smoothing smoothing;
};

/// (sums) -> factor * sum 0 / sum 1, or 0 where sum 1 is 0. Sum 1 counts as a constant, and the
/// gradient given to the sums is the scalar that belongs to sum 0.
struct Ratio final : ElementwiseOp<Ratio> {
  static constexpr std::string_view kName = "ratio";
  explicit Ratio(float factor) : factor(factor) {}
  void differentiate(Backward& backward) const override;

  float factor;
};

/// (gradient, sums) -> gradient * factor / sum 1.
struct RatioGradient final : ElementwiseOp<RatioGradient> {
  static constexpr std::string_view kName = "ratio_gradient";
  explicit RatioGradient(float factor) : factor(factor) {}

  float factor;
};

}  // namespace ooc
