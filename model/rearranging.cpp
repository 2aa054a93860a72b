#include "model/rearranging.h"

#include <algorithm>
#include <utility>

#include "model/tensor_view.h"

namespace ooc {
namespace {

Dims with_batch(const Value& x, Dims dims) {
  dims.insert(dims.begin(), x.shape.n);
  return dims;
}

Dims sample_dims(const TensorView& view) {
  const Dims dims = view.dims();
  return {dims.begin() + 1, dims.end()};
}

/// Keeps on the channels whichever end of the axes lies there now, so that little has to move.
Arrangement arrangement_for(const Value& x, std::size_t rank) {
  return x.rank() > 1 && x.axes.back() == Axis::c ? row_major(rank) : standard_arrangement(rank);
}

/// `view` has the batch as its first axis, and `dims` are those of a sample.
TensorView viewed_as(Builder& builder, const Value& x, TensorView view, const Dims& dims) {
  if (!regrouped(view, with_batch(x, dims))) {
    const Dims between = common_merger(sample_dims(view), dims);
    view = TensorView::of(value_of(builder, regrouped(view, with_batch(x, between)).value(),
                                   arrangement_for(x, between.size())));
  }
  return regrouped(view, with_batch(x, dims)).value();
}

}  // namespace

Value value_of(Builder& builder, const TensorView& view, const Arrangement& axes) {
  Arrangement places = axes;
  places.insert(places.begin(), Axis::n);
  const TensorId id = stored_like(builder, view, TensorView::laid_out(view.dims(), places));
  return {id, builder.network().program.shape(id), axes};
}

Value permuted(Value x, std::span<const int> order) {
  const Arrangement before = x.axes;
  std::ranges::transform(order, x.axes.begin(), [&](int axis) { return before[axis]; });
  return x;
}

Value arranged(Builder& builder, const Value& x, const Arrangement& axes) {
  return x.axes == axes ? x : value_of(builder, TensorView::of(x), axes);
}

Value with_channels_along(Builder& builder, const Value& x, std::size_t axis) {
  // The others keep their order in memory.
  const Arrangement places = row_major(x.rank());
  Arrangement axes(x.rank(), Axis::c);
  for (std::size_t index = 0; index < x.rank(); ++index) {
    const auto outside = std::ranges::count_if(
        x.axes, [&](int other) { return other < x.axes[index] && other != x.axes[axis]; });
    if (index != axis) axes[index] = places[outside];
  }
  return arranged(builder, x, axes);
}

Value reshaped(Builder& builder, const Value& x, const Dims& dims) {
  if (dims == x.dims()) return x;
  return value_of(builder, viewed_as(builder, x, TensorView::of(x), dims),
                  arrangement_for(x, dims.size()));
}

Value reshaped(Builder& builder, const Value& x, const Dims& view, std::span<const int> order,
               const Dims& dims) {
  std::vector order_with_batch{0};
  for (const int axis : order) order_with_batch.push_back(axis + 1);
  const TensorView turned =
      permuted(viewed_as(builder, x, TensorView::of(x), view), order_with_batch);
  return value_of(builder, viewed_as(builder, x, turned, dims), arrangement_for(x, dims.size()));
}

}  // namespace ooc
