#include "graph/ops/routing.h"

#include "graph/autodiff.h"
#include "graph/ops/arithmetic.h"

namespace ooc {

void Concat::differentiate(Backward& backward) const {
  for (std::size_t input = 0; input < backward.input_count(); ++input) {
    backward.give(input, Slice(*origin_of(input)), {backward.output_gradient()});
  }
}

void Slice::differentiate(Backward& backward) const {
  if (!backward.wants(0)) return;
  const Shape whole = backward.input_shape(0);
  TensorId gradient = backward.output_gradient();
  for (int axis = 0; axis < kAxes; ++axis) {
    const Shape part = backward.shape(gradient);
    if (part[axis] == whole[axis]) continue;
    std::vector<TensorId> pieces;
    std::vector<int> starts;
    const int end = start[axis] + part[axis];
    for (const Range piece : {Range{0, start[axis]}, {start[axis], end}, {end, whole[axis]}}) {
      if (piece.size() == 0) continue;
      starts.push_back(piece.begin);
      pieces.push_back(piece.begin == start[axis]
                           ? gradient
                           : backward.apply(Fill(0), {}, part.with(axis, piece.size())));
    }
    gradient = backward.apply(Concat(starts, axis), pieces, part.with(axis, whole[axis]));
  }
  backward.give(0, gradient);
}

}  // namespace ooc
