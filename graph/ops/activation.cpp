#include "graph/ops/activation.h"

#include "graph/autodiff.h"
#include "graph/ops/routing.h"

namespace ooc {

void Activation::differentiate(Backward& backward) const {
  if (curve.kind == Curve::Kind::line) {  // Its gradient need not keep x alive.
    backward.give(0, scale(curve.a), {backward.output_gradient()});
  } else {
    backward.give(0, ActivationGradient(curve), {backward.output_gradient(), backward.input(0)});
  }
}

void GatedProduct::differentiate(Backward& backward) const {
  backward.give_each(std::make_shared<GatedProductGradient>(curve),
                     {backward.output_gradient(), backward.input(0), backward.input(1)},
                     std::array<std::size_t, 2>{0, 1});
}

void Leak::differentiate(Backward& backward) const {
  const TensorId dy = backward.output_gradient();
  const TensorId x = backward.input(0);
  const Shape sums = sums_shape(1, backward.output_shape().c);
  backward.give(1, Slice::rounded_sum(0), {backward.apply(LeakSums(), {dy, x}, sums)});
  backward.give(0, Leak(), {dy, x, backward.input(1)});
}

void Dropout::differentiate(Backward& backward) const {
  backward.give(0, *this, {backward.output_gradient()});
}

}  // namespace ooc
