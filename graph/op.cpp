#include "graph/op.h"

#include <string>

#include "ooc/error.h"

namespace ooc {

Work Op::work(Shapes shapes) const { return Work::of(Box::of(shapes.back())); }

Box Op::region(Shapes shapes, std::size_t operand, const Work& work) const {
  const Shape shape = shapes[operand];
  const auto follow = [](int size, Range range) { return size == 1 ? Range{0, 1} : range; };
  return {follow(shape.n, work.batch), follow(shape.h, work.rows),
          shape.w <= kNarrowColumns ? Range{0, shape.w} : work.columns,
          follow(shape.c, work.channels)};
}

void Op::differentiate(Backward& /*backward*/) const {
  throw InternalError("operator " + std::string(name()) + " has no gradient");
}

}  // namespace ooc
