#include <fmt/format.h>

#include <numeric>

#include "base/limits.h"
#include "graph/ops/activation.h"
#include "graph/ops/arithmetic.h"
#include "graph/ops/normalization.h"
#include "graph/ops/reduction.h"
#include "graph/ops/routing.h"
#include "graph/ops/row_norm.h"
#include "model/layers/parts.h"
#include "model/layers/registry.h"
#include "model/rearranging.h"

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
  const double count = static_cast<double>(x.with(Axis::n, size).pixels());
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
  static_cast<void>(layer.spatial_axes());
  const Shape x = layer.input().shape;
  if (x.pixels() == x.n) {
    layer.fields().fail("its input has one pixel, which cannot be normalised. Remove the layer.");
  }
  return normalize_each_sample(layer, x.c, false);
}

/// With the axes of "normalized_shape" as the channels.
Value normalize_last_axes(Builder& layer, RowNorm norm, bool has_bias) {
  const Fields& fields = layer.fields();
  const Dims dims = layer.input().dims();
  const std::vector<int> sizes = fields.integers("normalized_shape", {1, limits::kDimension});
  if (sizes.empty() || sizes.size() > dims.size() ||
      !std::equal(sizes.rbegin(), sizes.rend(), dims.rbegin())) {
    fields.fail(
        fmt::format(R"("normalized_shape" must be the last sizes of its input {}, such as {}.)",
                    layer.input().describe(), dims.back()));
  }
  const Dims last(sizes.begin(), sizes.end());
  Dims merged(dims.begin(), dims.end() - std::ssize(last));
  merged.push_back(layer.dimension(
      std::accumulate(last.begin(), last.end(), std::int64_t{1}, std::multiplies<>())));
  Value y = with_channels_along(layer, reshaped(layer, layer.input(), merged), merged.size() - 1);
  if (fields.flag("elementwise_affine", true)) {
    norm.weight = layer.flat_parameter("weight", last, {{1}});
    if (has_bias) norm.bias = layer.flat_parameter("bias", last, {});
  }
  y.id = norm.applied(layer, y.id);
  return reshaped(layer, y, dims);
}

Value build_layer_norm(Builder& layer) {
  const Fields& fields = layer.fields();
  const bool can_be_over_channels = (layer.input().rank() == 1 || layer.input().is_image()) &&
                                    !fields.has("elementwise_affine") && !fields.has("bias");
  const RowNorm norm{.eps = read_eps(fields)};
  if (fields.has("normalized_shape") || !can_be_over_channels)
    return normalize_last_axes(layer, norm, fields.flag("bias", true));
  Value y = with_channels_along(layer, layer.input(), 0);
  y.id = norm.applied(layer, y.id);
  return y;
}

Value build_rms_norm(Builder& layer) {
  const double eps =
      layer.fields().number("eps", kNonNegative, std::numeric_limits<float>::epsilon());
  return normalize_last_axes(layer, {.centers = false, .eps = eps}, false);
}

}  // namespace

TensorId RowNorm::applied(Builder& layer, TensorId x) const {
  const auto constant = [&](float value) { return layer.apply(Fill(value), {}, Shape{}); };
  const Shape shape = layer.network().program.shape(x);
  const Shape pixels = shape.with_channels(1);
  const TensorId mean = centers ? mean_of(layer, x, pixels) : constant(0);
  const TensorId variance = layer.apply(RowVariance(shape.c, eps), {x, mean}, pixels);
  const TensorId inverse_deviation =
      layer.apply(Activation({Curve::Kind::power, -0.5F}), {variance}, pixels);
  return layer.apply(
      NormalizeRows(centers),
      {x, mean, inverse_deviation, weight ? *weight : constant(1), bias ? *bias : constant(0)},
      shape);
}

std::vector<LayerDefinition> normalization_layers() {
  return {{"batch_norm", {"eps", "momentum", "affine"}, build_batch_norm},
          {"group_norm", {"num_groups", "eps", "affine"}, build_group_norm},
          in_any_arrangement({"layer_norm",
                              {"normalized_shape", "eps", "elementwise_affine", "bias"},
                              build_layer_norm}),
          in_any_arrangement(
              {"rms_norm", {"normalized_shape", "eps", "elementwise_affine"}, build_rms_norm}),
          // It keeps no running statistics, so "momentum" has no effect, as in PyTorch.
          {"instance_norm", {"eps", "momentum", "affine"}, build_instance_norm}};
}

}  // namespace ooc
