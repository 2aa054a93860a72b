#include "graph/ops/pixel_shuffle.h"

#include "graph/autodiff.h"

namespace ooc {

Box PixelShuffle::region(Shapes shapes, std::size_t operand, const Work& work) const {
  Box box = Op::region(shapes, operand, work);
  if (operand > 0) return box;
  box.h = spreads ? work[Axis::h].coarsened(factor) : work[Axis::h].refined(factor);
  box.w = columns_read(spreads ? work[Axis::w].coarsened(factor) : work[Axis::w].refined(factor),
                       shapes[0].w, work[Axis::w], shapes.back().w);
  box.c =
      spreads ? work[Axis::c].refined(factor * factor) : work[Axis::c].coarsened(factor * factor);
  return box;
}

void PixelShuffle::differentiate(Backward& backward) const {
  backward.give(0, PixelShuffle(factor, !spreads), {backward.output_gradient()});
}

}  // namespace ooc
