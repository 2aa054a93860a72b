#include "graph/ops/dice.h"

#include "graph/autodiff.h"

namespace ooc {

void DiceSums::differentiate(Backward& backward) const {
  backward.give(0, DiceSumsGradient(rule), {backward.input(1), backward.output_gradient()});
}

void Dice::differentiate(Backward& backward) const {
  backward.give(
      0, backward.apply(DiceGradient(smooth), {backward.input(0), backward.output_gradient()},
                        {.w = 2, .c = backward.output_shape().c}));
}

}  // namespace ooc
