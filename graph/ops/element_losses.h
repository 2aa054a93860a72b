// Losses that compare a prediction with a target of the same shape, element by element.
#pragma once

#include "graph/op.h"

namespace ooc {

enum class Discrepancy { squared, absolute, binary_entropy, binary_entropy_of_logits };

/// (x, target, the weight of each channel's positives) -> the loss of each element.
struct ElementLoss final : ElementwiseOp<ElementLoss> {
  static constexpr std::string_view kName = "element_loss";
  explicit ElementLoss(Discrepancy kind) : kind(kind) {}
  void differentiate(Backward& backward) const override;

  Discrepancy kind;
};

/// (x, target, the weight of each channel's positives, dy) -> dx.
struct ElementLossGradient final : ElementwiseOp<ElementLossGradient> {
  static constexpr std::string_view kName = "element_loss_gradient";
  explicit ElementLossGradient(Discrepancy kind) : kind(kind) {}

  Discrepancy kind;
};

}  // namespace ooc
