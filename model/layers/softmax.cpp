#include "graph/ops/softmax.h"
#include "graph/ops/activation.h"
#include "graph/ops/arithmetic.h"
#include "graph/ops/reduction.h"
#include "model/layers/parts.h"
#include "model/layers/registry.h"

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

Value build_softmax(Builder& layer) {
  const Value& x = layer.input();
  return {softmax_of(layer, x.id), x.shape, x.is_image};
}

Value build_log_softmax(Builder& layer) {
  const Value& x = layer.input();
  const Shape pixels = x.shape.with_channels(1);
  const TensorId shifted =
      difference_of(layer, x.id, layer.apply(LargestChannel(), {x.id}, pixels));
  // The largest power is 1. Summed apart from it, the tiny ones are not rounded away.
  const TensorId peaks = layer.apply(Activation({Curve::Kind::is_zero}), {shifted}, x.shape);
  const TensorId powers = layer.apply(Activation({Curve::Kind::exp}), {shifted}, x.shape);
  const TensorId lower = layer.apply(AxisSum(), {difference_of(layer, powers, peaks)}, pixels);
  const TensorId ties = layer.apply(Activation({Curve::Kind::line, 1, -1}),
                                    {layer.apply(AxisSum(), {peaks}, pixels)}, pixels);
  const TensorId log_of_sum = layer.apply(Activation({Curve::Kind::log1p}),
                                          {layer.apply(Add(), {lower, ties}, pixels)}, pixels);
  return {difference_of(layer, shifted, log_of_sum), x.shape, x.is_image};
}

}  // namespace

std::vector<LayerDefinition> softmax_layers() {
  return {{"softmax", {}, build_softmax}, {"log_softmax", {}, build_log_softmax}};
}

}  // namespace ooc
