#include "graph/ops/normalization.h"

#include "graph/autodiff.h"
#include "graph/ops/activation.h"
#include "graph/ops/arithmetic.h"
#include "graph/ops/reduction.h"
#include "graph/ops/routing.h"

namespace ooc {

std::shared_ptr<const Op> Normalize::merged_with(const Op& next) const {
  const auto* activation = op_cast<Activation>(next);
  if (activation == nullptr || activation->curve.kind != Curve::Kind::rectifier) return nullptr;
  return std::make_shared<Normalize>(
      NormForm{form.inverse_count, form.group_size, activation->curve.a});
}

void Normalize::differentiate(Backward& backward) const {
  std::vector<TensorId> inputs{backward.input(0), backward.input(1), backward.input(2),
                               backward.input(3), backward.output_gradient()};
  const Shape statistics = backward.input_shape(1);
  const Shape shape = sums_shape(2, statistics.c, statistics.n);
  TensorId sums = backward.apply(NormalizeSums(form), inputs, shape);
  const Shape one_sum{.n = shape.n, .c = shape.c};
  give_sum(backward, 3, backward.apply(Slice::rounded_sum(0), {sums}, one_sum));
  give_sum(backward, 2, backward.apply(Slice::rounded_sum(1), {sums}, one_sum));

  sums = backward.apply(Multiply(), {sums, backward.input(2)}, shape);
  if (form.group_size > 1) {
    sums = backward.apply(GroupSums(form.group_size), {sums},
                          shape.with_channels(shape.c / form.group_size));
    sums = backward.apply(Broadcast(form.group_size), {sums}, shape);
  }
  inputs.push_back(sums);
  backward.give(0, NormalizeGradient(form), inputs);
}

}  // namespace ooc
