#include "graph/ops/rearrange.h"

#include "graph/autodiff.h"

namespace ooc {

bool Reshape::keeps_pixels() const {
  return Extent::of(from) == Extent::of(to) && order.keeps_runs(std::int64_t{to.h} * to.w);
}

Work Reshape::work(Shapes shapes) const {
  Work whole = Op::work(shapes);
  whole.depth = {0, from.h > 1 && !keeps_pixels() ? from.h : from.c};
  return whole;
}

Box Reshape::region(Shapes shapes, std::size_t operand, const Work& work) const {
  if (operand > 0) return Op::region(shapes, operand, work);
  Box box = Box::of(from);
  box.n = work.batch;
  if (keeps_pixels()) {
    box.h = work.rows;
    box.w = work.columns;
  }
  (from.h > 1 && !keeps_pixels() ? box.h : box.c) = work.depth;
  return box;
}

void Reshape::differentiate(Backward& backward) const {
  backward.give(0, Reshape(to, from, order.inverse()), {backward.output_gradient()});
}

Box PixelShuffle::region(Shapes shapes, std::size_t operand, const Work& work) const {
  Box box = Op::region(shapes, operand, work);
  if (operand > 0) return box;
  box.h = spreads ? work.rows.coarsened(factor) : work.rows.refined(factor);
  box.w = columns_read(spreads ? work.columns.coarsened(factor) : work.columns.refined(factor),
                       shapes[0].w, work.columns, shapes.back().w);
  box.c =
      spreads ? work.channels.refined(factor * factor) : work.channels.coarsened(factor * factor);
  return box;
}

void PixelShuffle::differentiate(Backward& backward) const {
  backward.give(0, PixelShuffle(factor, !spreads), {backward.output_gradient()});
}

}  // namespace ooc
