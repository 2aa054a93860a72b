#include "graph/ops/reduction.h"

#include "graph/autodiff.h"
#include "graph/ops/activation.h"
#include "graph/ops/arithmetic.h"
#include "graph/ops/routing.h"

namespace ooc {

void ChannelSum::differentiate(Backward& backward) const {
  backward.give(0, Broadcast(), {backward.output_gradient()});
}

// A single group may be as large as any tensor, so its channels are the work's depth.
LoopNest GroupSums::loops(Shapes shapes) const {
  return LoopNest::over(shapes.back(), shapes.back().c == 1 ? size : 1);
}

Box GroupSums::region(Shapes shapes, std::size_t operand, const Work& work) const {
  Box box = Op::region(shapes, operand, work);
  if (operand == 0) box.c = shapes.back().c == 1 ? work[kDepthLoop] : work[Axis::c].refined(size);
  if (shapes.back().n == 1) box.n = {0, shapes[operand].n};
  return box;
}

void GroupSums::differentiate(Backward& backward) const {
  Shape shape = backward.input_shape(0);
  shape.w /= 2;
  backward.give(0, backward.apply(Broadcast(size), {backward.output_gradient()}, shape));
}

void ScaledSum::differentiate(Backward& backward) const {
  backward.give(0, backward.apply(Activation::scale(factor), {backward.output_gradient()},
                                  backward.output_shape()));
}

void AxisSum::differentiate(Backward& backward) const {
  backward.give(0, Broadcast(), {backward.output_gradient()});
}

void AxisMaximum::differentiate(Backward& backward) const {
  const Shape x = backward.input_shape(0);
  const Shape y = backward.output_shape();
  const auto with_all_channels = [&](TensorId reduced) {
    return y.c == x.c ? reduced : backward.apply(Broadcast(), {reduced}, y.with_channels(x.c));
  };
  const TensorId ties = backward.apply(
      ShareOfMaximum(), {backward.input(0), with_all_channels(backward.output())}, x);
  const TensorId inverse_count = backward.apply(Activation({Curve::Kind::power, -1}),
                                                {backward.apply(AxisSum(), {ties}, y)}, y);
  const TensorId each = backward.apply(Multiply(), {backward.output_gradient(), inverse_count}, y);
  backward.give(0, Multiply(), {ties, with_all_channels(each)});
}

void give_sum(Backward& backward, std::size_t input, TensorId gradient) {
  if (!backward.wants(input)) return;
  const Shape wanted = backward.input_shape(input);
  if (wanted.pixels() == wanted.n) {
    const Shape per_channel = wanted.with_channels(backward.shape(gradient).c);
    if (backward.shape(gradient) != per_channel) {
      const TensorId sums =
          backward.apply(ChannelSum(), {gradient}, sums_shape(1, per_channel.c, wanted.n));
      gradient = backward.apply(Slice::rounded_sum(0), {sums}, per_channel);
    }
  }
  if (backward.shape(gradient) != wanted) gradient = backward.apply(AxisSum(), {gradient}, wanted);
  backward.give(input, gradient);
}

}  // namespace ooc
