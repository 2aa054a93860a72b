#include "graph/ops/resample.h"

#include "graph/autodiff.h"

namespace ooc {
namespace {

using Kind = Sampling::Kind;

/// A consumer's tiles are sized by y alone, so a result is recomputed only if what it reads is at
/// most this much larger.
constexpr double kMostShrinking = 2;

}  // namespace

Sampling Sampling::scaling(Kind kind, int x_size, int y_size, std::optional<double> factor) {
  Sampling sampling{kind, x_size, y_size, 0, Spacing(1.0 * x_size / y_size)};
  const bool copies = x_size == y_size && (kind == Kind::nearest || kind == Kind::linear);
  if (factor && !copies) sampling.step = Spacing(1 / *factor);
  if (sampling.is_by_corners())
    sampling.step = Spacing(y_size == 1 ? 0 : (x_size - 1.0) / (y_size - 1));
  return sampling;
}

Traits Resample::traits() const {
  return {.recomputable = geometry.growth() >= 1 / kMostShrinking};
}

Box Resample::region(Shapes shapes, std::size_t operand, const Work& work) const {
  Box box = Op::region(shapes, operand, work);
  if (operand > 0) return box;
  const int rows = geometry.rows_axis;
  box[rows] = clamp_nonempty(geometry.rows.x_under(work[rows]), shapes[0][rows]);
  box.w = columns_read(geometry.columns.x_under(work[Axis::w]), shapes[0].w, work[Axis::w],
                       shapes.back().w);
  return box;
}

void Resample::differentiate(Backward& backward) const {
  backward.give(0, ResampleGradient(geometry), {backward.output_gradient()});
}

// At most half the rows that read one row of x, so that no part is empty.
int ResampleGradient::parts() const {
  const Sampling& rows = geometry.rows;
  return rows.kind < Kind::nearest ? 1 : std::max(rows.y_size / rows.x_size / 2, 1);
}

Traits ResampleGradient::traits() const {
  return {.recomputable = parts() == 1 && geometry.growth() <= kMostShrinking};
}

LoopNest ResampleGradient::loops(Shapes shapes) const {
  return LoopNest::over(shapes.back(), parts());
}

Box ResampleGradient::region(Shapes shapes, std::size_t operand, const Work& work) const {
  Box box = Op::region(shapes, operand, work);
  if (operand > 0) return box;
  const int rows = geometry.rows_axis;
  const Range all = clamp_nonempty(geometry.rows.y_over(work[rows]), shapes[0][rows]);
  const auto start_of = [&](std::int64_t part) {
    return all.begin + static_cast<int>(all.size() * part / parts());
  };
  box[rows] = {start_of(work[kDepthLoop].begin), start_of(work[kDepthLoop].end)};
  box.w = columns_read(geometry.columns.y_over(work[Axis::w]), shapes[0].w, work[Axis::w],
                       shapes.back().w);
  return box;
}

}  // namespace ooc
