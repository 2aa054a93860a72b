#include "graph/ops/cross_entropy.h"

#include "graph/autodiff.h"

namespace ooc {

void CrossEntropy::differentiate(Backward& backward) const {
  backward.give(0, CrossEntropyGradient(rule, smoothing),
                {backward.input(0), backward.input(1), backward.input(2), backward.input(3),
                 backward.input(4), backward.output_gradient()});
}

Box CrossEntropyGradient::region(Shapes shapes, std::size_t operand, const Work& work) const {
  constexpr std::size_t kClassWeights = 4;  // Any channel needs the weight of the pixel's label.
  return operand == kClassWeights ? Box::of(shapes[operand]) : Op::region(shapes, operand, work);
}

void Ratio::differentiate(Backward& backward) const {
  backward.give(0, backward.apply(RatioGradient(factor),
                                  {backward.output_gradient(), backward.input(0)}, Shape{}));
}

}  // namespace ooc
