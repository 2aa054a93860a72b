#include "graph/ops/slicing.h"

#include "graph/autodiff.h"

namespace ooc {

Box StridedSlice::region(Shapes shapes, std::size_t operand, const Work& work) const {
  Box box = Op::region(shapes, operand, work);
  if (operand > 0) return box;
  const auto read = [&](const Steps& steps, Range written, int size) {
    return clamp_nonempty(spreads ? steps.y_over(written) : steps.x_under(written), size);
  };
  box.h = read(geometry.rows, work[Axis::h], shapes[0].h);
  box.w = columns_read(read(geometry.columns, work[Axis::w], shapes[0].w), shapes[0].w,
                       work[Axis::w], shapes.back().w);
  box.c = read(geometry.channels, work[Axis::c], shapes[0].c);
  return box;
}

void StridedSlice::differentiate(Backward& backward) const {
  backward.give(0, StridedSlice(geometry, !spreads), {backward.output_gradient()});
}

}  // namespace ooc
