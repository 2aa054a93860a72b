#include "graph/op.h"

#include <string>

#include "ooc/error.h"

namespace ooc {

LoopNest Op::loops(Shapes shapes) const { return LoopNest::over(shapes.back()); }

Box Op::region(Shapes shapes, std::size_t operand, const Work& work) const {
  const Shape& shape = shapes[operand];
  const auto follow = [&](int axis) { return shape[axis] == 1 ? Range{0, 1} : work[axis]; };
  return {follow(Axis::n),
          follow(Axis::h),
          shape.w <= kNarrowColumns ? Range{0, shape.w} : work[Axis::w],
          follow(Axis::c),
          follow(Axis::d),
          follow(Axis::v),
          shape.type};
}

void Op::differentiate(Backward& /*backward*/) const {
  throw InternalError("operator " + std::string(name()) + " has no gradient");
}

}  // namespace ooc
