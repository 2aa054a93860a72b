#include <fmt/format.h>

#include "base/limits.h"
#include "graph/ops/activation.h"
#include "graph/ops/arithmetic.h"
#include "graph/ops/routing.h"
#include "graph/ops/slicing.h"
#include "model/layers/parts.h"
#include "model/layers/registry.h"

namespace ooc {
namespace {

struct SlicedAxis {
  Steps steps;
  int count = 1;
};

SlicedAxis read_sliced_axis(const Builder& layer, int stored_axis) {
  constexpr double kFarthest = 2.0 * limits::kDimension;
  const Fields& fields = layer.fields();
  const Value& x = layer.inputs().front();
  const std::size_t rank = x.rank();
  if (rank > 3) fields.fail(fmt::format("takes an input of up to 3 sizes, not {}.", x.describe()));
  const std::size_t axis = std::ranges::find(x.axes, stored_axis) - x.axes.begin();
  if (axis == rank) return {};
  const int size = x.shape[stored_axis];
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
  const SlicedAxis channels = read_sliced_axis(layer, Axis::c);
  const SlicedAxis rows = read_sliced_axis(layer, Axis::h);
  const SlicedAxis columns = read_sliced_axis(layer, Axis::w);
  const Shape y{x.shape.n, rows.count, columns.count, channels.count};
  // The scheduler routes a box with no kernel. A narrow tensor must keep its columns for that.
  if (y.w == x.shape.w && channels.steps.step == 1 && rows.steps.step == 1 &&
      columns.steps.step == 1) {
    if (y == x.shape) return x;
    return layer.result(Slice({.h = rows.steps.start, .c = channels.steps.start}), {x.id}, y);
  }
  return layer.result(StridedSlice({rows.steps, columns.steps, channels.steps}, false), {x.id}, y);
}

Value build_slice_scatter(Builder& layer) {
  if (layer.inputs().size() != 2)
    layer.fields().fail(R"(needs two "inputs": the whole, and its new part.)");
  const Value& whole = layer.inputs()[0];
  const Value& part = layer.inputs()[1];
  const SlicedAxis channels = read_sliced_axis(layer, Axis::c);
  const SlicedAxis rows = read_sliced_axis(layer, Axis::h);
  const SlicedAxis columns = read_sliced_axis(layer, Axis::w);
  const Value place{.shape = {part.shape.n, rows.count, columns.count, channels.count},
                    .axes = whole.axes};
  if (place.shape != part.shape || place.axes != part.axes) {
    layer.fields().fail(fmt::format("the slice is {}, but its new part is {}. Make the two equal.",
                                    place.describe(), part.describe()));
  }
  const auto spread = [&](TensorId values) {
    Shape shape = whole.shape;
    shape.n = layer.network().program.shape(values).n;
    return layer.apply(StridedSlice({rows.steps, columns.steps, channels.steps}, true), {values},
                       shape);
  };
  const TensorId inside =
      spread(layer.apply(Fill(1), {}, {1, rows.count, columns.count, channels.count}));
  const TensorId outside = layer.apply(Activation({Curve::Kind::line, -1, 1}), {inside},
                                       layer.network().program.shape(inside));
  const TensorId y = sum_of(layer, product_of(layer, whole.id, outside), spread(part.id));
  return {y, layer.network().program.shape(y), whole.axes};
}

}  // namespace

std::vector<LayerDefinition> slicing_layers() {
  return {in_any_arrangement({"slice", {"start", "stop", "step"}, build_slice}),
          {.op = "slice_scatter",
           .attributes = {"start", "stop", "step"},
           .build = build_slice_scatter,
           .broadcasts = true}};
}

}  // namespace ooc
