#include "graph/ops/reduction.h"
#include "graph/ops/activation.h"
#include "graph/ops/arithmetic.h"
#include "graph/ops/routing.h"
#include "model/layers/parts.h"
#include "model/layers/registry.h"

namespace ooc {

TensorId scaled_mean(Builder& builder, TensorId x, double factor) {
  const Shape shape = builder.network().program.shape(x);
  const TensorId by_channel = builder.apply(ChannelSum(), {x}, sums_shape(1, shape.c));
  const TensorId total = builder.apply(GroupSums(shape.c), {by_channel}, sums_shape(1, 1));
  return builder.apply(ScaledSum(factor / static_cast<double>(shape.elements())), {total}, Shape{});
}

TensorId mean_of(Builder& builder, TensorId x, Shape shape) {
  const Shape from = builder.network().program.shape(x);
  if (from == shape) return x;
  const double factor =
      static_cast<double>(shape.elements()) / static_cast<double>(from.elements());
  if (shape.pixels() == from.pixels() || shape.pixels() > shape.n) {
    return builder.apply(Activation::scale(factor), {builder.apply(AxisSum(), {x}, shape)}, shape);
  }
  TensorId sums = builder.apply(ChannelSum(), {x}, sums_shape(1, from.c, from.n));
  if (shape.c < from.c) sums = builder.apply(GroupSums(from.c), {sums}, sums_shape(1, 1, from.n));
  return builder.apply(ScaledSum(factor), {sums}, shape);
}

namespace {

/// The input's shape, with 1 on each axis that "dims" lists.
Shape read_reduced_shape(const Builder& layer) {
  const Value& x = layer.input();
  const std::vector<int> dims =
      layer.fields().integers("dims", {0, static_cast<double>(x.rank() - 1)});
  if (dims.empty()) {
    layer.fields().fail(
        R"("dims" is empty. List axes: 0 for channels, 1 for rows, 2 for columns.)");
  }
  Shape shape = x.shape;
  for (const int axis : dims) shape[x.axes[axis]] = 1;
  return shape;
}

Value build_mean(Builder& layer) {
  const Shape shape = read_reduced_shape(layer);
  return {mean_of(layer, layer.input().id, shape), shape, layer.input().axes};
}

Value build_amax(Builder& layer) {
  return layer.result(AxisMaximum(), {layer.input().id}, read_reduced_shape(layer));
}

Value build_global_avg_pool(Builder& layer) {
  static_cast<void>(layer.spatial_axes());
  const Shape x = layer.input().shape;
  const TensorId sums = layer.apply(ChannelSum(), {layer.input().id}, sums_shape(1, x.c, x.n));
  return layer.result(ScaledSum(1.0 / x.d / x.h / x.w), {sums}, {.n = x.n, .c = x.c});
}

}  // namespace

std::vector<LossDefinition> reduction_losses() {
  const auto build = [](Builder& loss, const std::string& /*target*/) {
    if (loss.fields().has("target")) loss.fields().fail(R"("mean" takes no "target". Remove it.)");
    return scaled_mean(loss, loss.inputs()[0].id, loss.fields().real("factor", {}, 1));
  };
  return {{.op = "mean", .build = build, .needs_target = false}};
}

std::vector<LayerDefinition> reduction_layers() {
  return {{"global_avg_pool", {}, build_global_avg_pool},
          in_any_arrangement({"mean", {"dims"}, build_mean}),
          in_any_arrangement({"amax", {"dims"}, build_amax})};
}

}  // namespace ooc
