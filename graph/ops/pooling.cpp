#include "graph/ops/pooling.h"

#include "graph/autodiff.h"

namespace ooc {

Box Pool::region(Shapes shapes, std::size_t operand, const Work& work) const {
  Box box = Op::region(shapes, operand, work);
  if (operand > 0) return box;
  const int rows = geometry.rows_axis;
  box[rows] = clamp_nonempty(geometry.rows.x_under(work[rows]), shapes[0][rows]);
  box.w = columns_read(geometry.columns.x_under(work[Axis::w]), shapes[0].w, work[Axis::w],
                       shapes.back().w);
  return box;
}

std::shared_ptr<const Op> Pool::absorbing(const Op& producer, std::size_t /*input*/) const {
  const auto* normalize = op_cast<Normalize>(producer);
  // Where windows overlap much, each value would be normalised many times.
  const auto overlaps = [](const Window& window) { return window.size > window.stride + 1; };
  if (normalize == nullptr || norm || overlaps(geometry.rows) || overlaps(geometry.columns)) {
    return nullptr;
  }
  auto fused = std::make_shared<Pool>(*this);
  fused->norm = normalize->form;
  return fused;
}

void Pool::differentiate(Backward& backward) const {
  std::vector<TensorId> inputs{backward.output_gradient()};
  if (kind == Kind::maximum) {
    inputs.push_back(
        backward.apply(Pool(Kind::winner, geometry), {backward.input(0)}, backward.output_shape()));
  }
  backward.give(0, PoolGradient(geometry, kind == Kind::maximum), inputs);
}

Box PoolGradient::region(Shapes shapes, std::size_t operand, const Work& work) const {
  Box box = Op::region(shapes, operand, work);
  if (operand < windowed_inputs()) {
    const int rows = geometry.rows_axis;
    box[rows] = clamp_nonempty(geometry.rows.y_over(work[rows]), shapes[operand][rows]);
    box.w = columns_read(geometry.columns.y_over(work[Axis::w]), shapes[operand].w, work[Axis::w],
                         shapes.back().w);
  }
  return box;
}

std::shared_ptr<const Op> PoolGradient::with_addend() const {
  return adds ? nullptr : std::make_shared<PoolGradient>(geometry, has_winners, true);
}

}  // namespace ooc
