#include <fmt/format.h>

#include "base/limits.h"
#include "graph/ops/activation.h"
#include "graph/ops/arithmetic.h"
#include "graph/ops/normalization.h"
#include "graph/ops/reduction.h"
#include "graph/ops/routing.h"
#include "model/layers/parts.h"
#include "model/layers/registry.h"

namespace ooc {
namespace {

double read_eps(const Fields& fields) { return fields.number("eps", kNonNegative, 1e-5); }

Value normalize(Builder& layer, NormForm form, TensorId statistics, bool affine_by_default) {
  const Value& x = layer.input();
  const bool affine = layer.fields().flag("affine", affine_by_default);
  const auto coefficient = [&](const char* suffix, float value) {
    return affine ? layer.parameter(suffix, {x.shape.c}, {{value}})
                  : layer.apply(Fill(value), {}, {.c = x.shape.c});
  };
  return layer.result(Normalize(form),
                      {x.id, statistics, coefficient("weight", 1), coefficient("bias", 0)},
                      x.shape);
}

Value build_batch_norm(Builder& layer) {
  const Fields& fields = layer.fields();
  const double eps = read_eps(fields);
  std::optional<double> momentum;
  if (fields.kind("momentum") != Fields::Kind::null)
    momentum = fields.number("momentum", kFraction, 0.1);
  const Value& x = layer.input();
  const int channels = x.shape.c;
  std::vector<TensorId> running{
      layer.state("running_mean", {channels}, StateSpec::Kind::buffer, {{0}}),
      layer.state("running_var", {channels}, StateSpec::Kind::buffer, {{1}})};
  const bool tracks = layer.trainable() && !layer.predicts();
  CounterSpec counter{layer.weight_name("num_batches_tracked"), tracks,
                      layer.given_count("num_batches_tracked")};
  if (tracks && !momentum) {
    counter.copy = counter.name + ":copy";
    running.push_back(layer.common_state(counter.copy, {channels}));
  }
  layer.network().counters.push_back(std::move(counter));

  const Shape statistics{.w = 2, .c = channels};
  if (!tracks) {
    return normalize(layer, {}, layer.apply(RunningStatistics(eps), running, statistics), true);
  }
  if (x.shape.pixels() == 1) {
    fields.fail(
        "a batch of one sample gives it one value per channel, which cannot be normalised. Choose "
        "a batch size that leaves no batch of one.");
  }
  const auto count = static_cast<double>(x.shape.pixels());
  const TensorId moments = layer.apply(Moments(), {x.id}, sums_shape(2, channels));
  layer.track(std::make_shared<TrackStatistics>(count, momentum), moments, running);
  return normalize(layer, {1 / count},
                   layer.apply(BatchStatistics(count, eps), {moments}, statistics), true);
}

Value normalize_each_sample(Builder& layer, int groups, bool affine_by_default) {
  const Shape x = layer.input().shape;
  const int size = x.c / groups;
  const double count = 1.0 * x.h * x.w * size;
  TensorId moments = layer.apply(Moments(), {layer.input().id}, sums_shape(2, x.c, x.n));
  if (size > 1) moments = layer.apply(GroupSums(size), {moments}, sums_shape(2, groups, x.n));
  TensorId statistics =
      layer.apply(BatchStatistics(count, read_eps(layer.fields())), {moments}, {x.n, 1, 2, groups});
  if (size > 1) statistics = layer.apply(Broadcast(size), {statistics}, {x.n, 1, 2, x.c});
  return normalize(layer, {1 / count, size}, statistics, affine_by_default);
}

Value build_group_norm(Builder& layer) {
  const int groups = layer.fields().integer("num_groups", {1, limits::kDimension});
  const int channels = layer.input().shape.c;
  if (channels % groups != 0) {
    layer.fields().fail(
        fmt::format("\"num_groups\" is {}, but must divide the {} channels.", groups, channels));
  }
  return normalize_each_sample(layer, groups, true);
}

Value build_instance_norm(Builder& layer) {
  const Shape x = layer.image_input().shape;
  if (x.h == 1 && x.w == 1) {
    layer.fields().fail("its input has one pixel, which cannot be normalised. Remove the layer.");
  }
  return normalize_each_sample(layer, x.c, false);
}

Value build_layer_norm(Builder& layer) {
  const Value& x = layer.input();
  const Shape pixels = x.shape.with_channels(1);
  const auto eps = static_cast<float>(read_eps(layer.fields()));
  const TensorId centred = difference_of(layer, x.id, mean_of(layer, x.id, pixels));
  const TensorId squares = layer.apply(Activation({Curve::Kind::power, 2}), {centred}, x.shape);
  const TensorId variance = layer.apply(Activation({Curve::Kind::line, 1, eps}),
                                        {mean_of(layer, squares, pixels)}, pixels);
  const TensorId gain = layer.apply(Activation({Curve::Kind::power, -0.5F}), {variance}, pixels);
  return {product_of(layer, centred, gain), x.shape, x.is_image};
}

}  // namespace

std::vector<LayerDefinition> normalization_layers() {
  return {{"batch_norm", {"eps", "momentum", "affine"}, build_batch_norm},
          {"group_norm", {"num_groups", "eps", "affine"}, build_group_norm},
          {"layer_norm", {"eps"}, build_layer_norm},
          // It keeps no running statistics, so "momentum" has no effect, as in PyTorch.
          {"instance_norm", {"eps", "momentum", "affine"}, build_instance_norm}};
}

}  // namespace ooc
