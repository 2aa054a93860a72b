#include "graph/ops/matmul.h"

#include <utility>

#include "graph/autodiff.h"

namespace ooc {

int MatMul::depth_of(const Shape& a) const {
  return a[static_cast<int>(std::ranges::find(geometry.a, kDepthLoop) - geometry.a.begin())];
}

LoopNest MatMul::loops(Shapes shapes) const {
  LoopNest nest = LoopNest::over(shapes[y()], depth_of(shapes[a()]));
  // Every band meets all of b, so b is cut as its own tiles are: last along its channels.
  if (geometry.b[Axis::c] == Axis::c) std::swap(nest.cuts[Axis::c], nest.cuts[kDepthLoop]);
  return nest;
}

Box MatMul::region(Shapes shapes, std::size_t operand, const Work& work) const {
  Box box = Box::of(shapes[operand]);
  for (int axis = 0; axis < kAxes; ++axis) {
    if (box[axis].size() > 1) box[axis] = work[loop_of(operand, axis)];
  }
  return box;
}

double MatMul::flops(Regions regions) const {
  return 2.0 * static_cast<double>(regions[y()].shape().elements()) *
         depth_of(regions[a()].shape());
}

void MatMul::differentiate(Backward& backward) const {
  const TensorId gradient = backward.output_gradient();
  backward.give(1, MatMul(Pass::b_gradient, geometry), {backward.input(0), gradient});
  backward.give(0, MatMul(Pass::a_gradient, geometry), {gradient, backward.input(1)});
}

}  // namespace ooc
