#include "graph/ops/softmax.h"

#include <cfloat>

#include "graph/autodiff.h"
#include "graph/ops/arithmetic.h"
#include "graph/ops/reduction.h"

namespace ooc {

void RunningSoftmax::start(Parts& parts) const {
  static const Fill lowest(-FLT_MAX);
  static const Fill tiny(1e-30F);
  parts.overwrite(lowest, {largest});
  parts.overwrite(tiny, {sum});
}

void RunningSoftmax::add(Parts& parts, const Place& block, const Place& spare) const {
  static const LargestChannel find_largest;
  static const RaiseLargest raise;
  static const ExponentialSum add_up;
  parts.overwrite(find_largest, {block, spare});
  parts.launch(raise, std::array{spare, largest, sum, spare}, 3, false);
  parts.accumulate(add_up, {block, largest, sum});
}

void Softmax::differentiate(Backward& backward) const {
  const TensorId dy = backward.output_gradient();
  const TensorId y = backward.output();
  const TensorId products = backward.apply(Multiply(), {dy, y}, backward.output_shape());
  const TensorId dot = backward.apply(AxisSum(), {products}, backward.input_shape(1));
  backward.give(0, SoftmaxGradient(), {dy, y, dot});
}

}  // namespace ooc
