#include "graph/ops/softmax.h"
#include "graph/ops/activation.h"
#include "graph/ops/arithmetic.h"
#include "graph/ops/reduction.h"
#include "model/layers/parts.h"
#include "model/layers/registry.h"
#include "model/rearranging.h"

namespace ooc {

SoftmaxScale softmax_scale_of(Builder& builder, TensorId x) {
  const Shape shape = builder.network().program.shape(x).with_channels(1);
  const TensorId largest = builder.apply(LargestChannel(), {x}, shape);
  return {largest, builder.apply(ExponentialSum(), {x, largest}, shape)};
}

TensorId softmax_of(Builder& builder, TensorId x) {
  const SoftmaxScale scale = softmax_scale_of(builder, x);
  const Shape shape = builder.network().program.shape(x);
  return builder.apply(Softmax(), {x, scale.largest, scale.sum}, shape);
}

namespace {

/// The input with the axis "dim" as its channels. As in PyTorch, that counts the batch.
Value along_dim(Builder& layer) {
  const auto rank = static_cast<int>(layer.input().rank());
  const int dim = layer.fields().integer("dim", {-1.0 * rank, 1.0 * rank}, 1);
  if (dim == 0)
    layer.fields().fail(
        R"("dim" is 0, which is the batch. Give 1 for the channels, or -1 for the last axis.)");
  return with_channels_along(layer, layer.input(), dim < 0 ? dim + rank : dim - 1);
}

Value build_softmax(Builder& layer) {
  const Value x = along_dim(layer);
  return {softmax_of(layer, x.id), x.shape, x.axes};
}

Value build_log_softmax(Builder& layer) {
  const Value x = along_dim(layer);
  return {log_softmax_of(layer, x.id), x.shape, x.axes};
}

}  // namespace

TensorId log_softmax_of(Builder& builder, TensorId x) {
  const Shape shape = builder.network().program.shape(x);
  const Shape pixels = shape.with_channels(1);
  const TensorId shifted = difference_of(builder, x, builder.apply(LargestChannel(), {x}, pixels));
  // The largest power is 1. Summed apart from it, the tiny ones are not rounded away.
  const TensorId peaks = builder.apply(Activation({Curve::Kind::is_zero}), {shifted}, shape);
  const TensorId powers = builder.apply(Activation({Curve::Kind::exp}), {shifted}, shape);
  const TensorId lower = builder.apply(AxisSum(), {difference_of(builder, powers, peaks)}, pixels);
  const TensorId ties = builder.apply(Activation({Curve::Kind::line, 1, -1}),
                                      {builder.apply(AxisSum(), {peaks}, pixels)}, pixels);
  const TensorId log_of_sum = builder.apply(Activation({Curve::Kind::log1p}),
                                            {builder.apply(Add(), {lower, ties}, pixels)}, pixels);
  return difference_of(builder, shifted, log_of_sum);
}

std::vector<LayerDefinition> softmax_layers() {
  return {in_any_arrangement({"softmax", {"dim"}, build_softmax}),
          in_any_arrangement({"log_softmax", {"dim"}, build_log_softmax})};
}

}  // namespace ooc
