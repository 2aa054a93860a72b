#include "graph/ops/element_losses.h"

#include "graph/autodiff.h"

namespace ooc {

void ElementLoss::differentiate(Backward& backward) const {
  backward.give(
      0, ElementLossGradient(kind),
      {backward.input(0), backward.input(1), backward.input(2), backward.output_gradient()});
}

}  // namespace ooc
