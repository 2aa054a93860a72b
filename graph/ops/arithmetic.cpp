#include "graph/ops/arithmetic.h"

#include "graph/autodiff.h"
#include "graph/ops/activation.h"
#include "graph/ops/reduction.h"

namespace ooc {

Box Broadcast::region(Shapes shapes, std::size_t operand, const Work& work) const {
  Box box = Op::region(shapes, operand, work);
  if (operand == 0) box.c = box.c.coarsened(repeats);
  return box;
}

void Broadcast::differentiate(Backward& backward) const {
  if (repeats > 1) return Op::differentiate(backward);
  give_sum(backward, 0, backward.output_gradient());
}

void Copy::differentiate(Backward& backward) const {
  if (backward.output_shape().type != ElementType::i32)
    backward.give(0, backward.output_gradient());
}

void Add::differentiate(Backward& backward) const {
  give_sum(backward, 0, backward.output_gradient());
  give_sum(backward, 1, backward.output_gradient());
}

void Multiply::differentiate(Backward& backward) const {
  for (const std::size_t input : {0, 1}) {
    if (!backward.wants(input)) continue;
    give_sum(backward, input,
             backward.apply(Multiply(), {backward.output_gradient(), backward.input(1 - input)},
                            backward.output_shape()));
  }
}

void Divide::differentiate(Backward& backward) const {
  const Shape shape = backward.output_shape();
  const TensorId share =
      backward.apply(Divide(), {backward.output_gradient(), backward.input(1)}, shape);
  give_sum(backward, 0, share);
  const TensorId product = backward.apply(Multiply(), {share, backward.output()}, shape);
  give_sum(backward, 1, backward.apply(Activation::scale(-1), {product}, shape));
}

void Select::differentiate(Backward& backward) const {
  for (const std::size_t input : {1, 2}) {
    std::vector<TensorId> operands(3, backward.apply(Fill(0), {}, Shape{}));
    operands[0] = backward.input(0);
    operands[input] = backward.output_gradient();
    give_sum(backward, input, backward.apply(Select(), operands, backward.output_shape()));
  }
}

void Maximum::differentiate(Backward& backward) const {
  const Shape shape = backward.output_shape();
  for (const std::size_t input : {0, 1}) {
    if (!backward.wants(input)) continue;
    const TensorId shares =
        backward.apply(ShareOfMaximum(), {backward.input(input), backward.input(1 - input)}, shape);
    give_sum(backward, input,
             backward.apply(Multiply(), {backward.output_gradient(), shares}, shape));
  }
}

}  // namespace ooc
