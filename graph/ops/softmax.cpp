#include "graph/ops/softmax.h"

#include "graph/autodiff.h"
#include "graph/ops/arithmetic.h"
#include "graph/ops/reduction.h"

namespace ooc {

void Softmax::differentiate(Backward& backward) const {
  const TensorId dy = backward.output_gradient();
  const TensorId y = backward.output();
  const TensorId products = backward.apply(Multiply(), {dy, y}, backward.output_shape());
  const TensorId dot = backward.apply(AxisSum(), {products}, backward.input_shape(1));
  backward.give(0, SoftmaxGradient(), {dy, y, dot});
}

}  // namespace ooc
