#include "graph/ops/row_norm.h"

#include "graph/autodiff.h"
#include "graph/ops/arithmetic.h"
#include "graph/ops/reduction.h"

namespace ooc {

void NormalizeRows::differentiate(Backward& backward) const {
  constexpr std::size_t kWeight = 3;
  constexpr std::size_t kBias = 4;
  const Shape x = backward.output_shape();
  const Shape pixels = x.with_channels(1);
  const TensorId dy = backward.output_gradient();
  std::vector inputs{dy, backward.input(0), backward.input(1), backward.input(2),
                     backward.apply(Fill(1), {}, Shape{})};
  give_sum(backward, kBias, dy);
  backward.give(kWeight, RowNormSums(), inputs);

  inputs.back() = backward.input(kWeight);
  inputs.push_back(backward.apply(RowNormSums(), inputs, pixels));
  const TensorId weighted = backward.apply(Multiply(), {dy, backward.input(kWeight)}, x);
  inputs.push_back(centers ? backward.apply(AxisSum(), {weighted}, pixels)
                           : backward.apply(Fill(0), {}, Shape{}));
  backward.give(0, NormalizeRowsGradient(x.c), inputs);
}

}  // namespace ooc
