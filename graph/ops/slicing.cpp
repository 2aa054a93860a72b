#include "graph/ops/slicing.h"

#include <fmt/format.h>

#include "graph/autodiff.h"
#include "graph/limits.h"
#include "graph/ops/registry.h"
#include "graph/ops/routing.h"
#include "graph/ops/window.h"

namespace ooc {

Box StridedSlice::region(Shapes shapes, std::size_t operand, const Work& work) const {
  Box box = Op::region(shapes, operand, work);
  if (operand > 0) return box;
  const auto read = [&](const Steps& steps, Range written, int size) {
    return clamp_nonempty(spreads ? steps.y_over(written) : steps.x_under(written), size);
  };
  box.h = read(geometry.rows, work.rows, shapes[0].h);
  box.c = read(geometry.channels, work.channels, shapes[0].c);
  return box;
}

void StridedSlice::differentiate(Backward& backward) const {
  backward.give(0, StridedSlice(geometry, !spreads), {backward.output_gradient()});
}

namespace {

struct SlicedAxis {
  Steps steps;
  int count = 1;
};

/// `axis` counts channels, rows, columns.
SlicedAxis read_sliced_axis(const Builder& layer, std::size_t axis, int size) {
  constexpr double kFarthest = 2.0 * limits::kDimension;
  const Fields& fields = layer.fields();
  const Value& x = layer.input();
  const std::size_t rank = x.is_image ? 3 : 1;
  if (axis >= rank) return {};
  const auto read = [&](const char* key, double least) {
    const std::vector<int> entries = fields.integers(key, {least, kFarthest});
    if (entries.size() != rank) {
      fields.fail(fmt::format(R"("{}" must have one entry for each size of its input {}.)", key,
                              x.describe()));
    }
    return entries[axis];
  };
  const int start = read("start", 0);
  const int stop = std::clamp(read("stop", -kFarthest), -1, size);
  const int step = fields.has("step") ? read("step", -kFarthest) : 1;
  if (step == 0) fields.fail(R"("step" must not be 0.)");
  const int distance = step > 0 ? stop - start : start - stop;
  if (start >= size || distance < 1) {
    fields.fail(fmt::format(
        R"(takes nothing along axis {} of its input {}. "start" must lie inside it, and "step" lead from there towards "stop".)",
        axis, x.describe()));
  }
  const int count = ceil_div(distance, std::abs(step));
  return {{start, count == 1 ? 1 : step}, count};
}

Value build_slice(Builder& layer) {
  const Value& x = layer.input();
  const SlicedAxis channels = read_sliced_axis(layer, 0, x.shape.c);
  const SlicedAxis rows = read_sliced_axis(layer, 1, x.shape.h);
  const SlicedAxis columns = read_sliced_axis(layer, 2, x.shape.w);
  const Shape y{x.shape.n, rows.count, columns.count, channels.count};
  // The scheduler routes a box with no kernel, but it never cuts columns.
  if (y.w == x.shape.w && channels.steps.step == 1 && rows.steps.step == 1 &&
      columns.steps.step == 1) {
    if (y == x.shape) return x;
    return layer.result(Slice({.h = rows.steps.start, .c = channels.steps.start}), {x.id}, y);
  }
  return layer.result(StridedSlice({rows.steps, columns.steps, channels.steps}, false), {x.id}, y);
}

}  // namespace

std::vector<LayerDefinition> slicing_layers() {
  return {{"slice", {"start", "stop", "step"}, build_slice}};
}

}  // namespace ooc
