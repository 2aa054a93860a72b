#include <fmt/format.h>

#include "base/limits.h"
#include "base/random.h"
#include "graph/ops/activation.h"
#include "graph/ops/arithmetic.h"
#include "graph/ops/routing.h"
#include "model/layers/parts.h"
#include "model/layers/registry.h"

namespace ooc {
namespace {

/// `read` gets the layer's fields, and returns its curve.
template <class Read>
auto curve_from(Read read) {
  return [read](Builder& layer) {
    return layer.result(Activation(read(layer.fields())), {layer.input().id}, layer.input().shape);
  };
}

auto fixed(Curve curve) {
  return curve_from([curve](const Fields&) { return curve; });
}

Curve read_leaky_relu(const Fields& fields) {
  return {Curve::Kind::rectifier, fields.real("negative_slope", {}, 0.01)};
}

Curve read_elu(const Fields& fields) { return {Curve::Kind::elu, fields.real("alpha", {}, 1)}; }

Curve read_gelu(const Fields& fields) {
  const bool exact = fields.choice("approximate", {"none", "tanh"}, "none") == 0;
  return {exact ? Curve::Kind::gelu : Curve::Kind::gelu_by_tanh};
}

Curve read_softplus(const Fields& fields) {
  const float beta = fields.real("beta", {}, 1);
  if (beta == 0) fields.fail("\"beta\" must not be 0.");
  return {Curve::Kind::softplus, beta, fields.real("threshold", {}, 20)};
}

Curve read_scale(const Fields& fields) {
  return {Curve::Kind::line, fields.real("factor", {}, 1), fields.real("offset", {}, 0)};
}

Curve read_hardsigmoid(const Fields& fields) {
  return {Curve::Kind::hardsigmoid, fields.real("alpha", {}, 1.0 / 6),
          fields.real("beta", {}, 0.5)};
}

Curve read_hardtanh(const Fields& fields) {
  const Curve curve{Curve::Kind::clamp, fields.real("min_val", {}, -1),
                    fields.real("max_val", {}, 1)};
  if (curve.a > curve.b) fields.fail(R"("min_val" must not be above "max_val".)");
  return curve;
}

Curve read_pow(const Fields& fields) {
  return {Curve::Kind::power, static_cast<float>(fields.number("exponent", {}))};
}

Value build_prelu(Builder& layer) {
  const Fields& fields = layer.fields();
  const Value& x = layer.input();
  const int count = fields.integer("num_parameters", {1, limits::kDimension}, 1);
  if (count != 1 && count != x.shape.c) {
    fields.fail(fmt::format("\"num_parameters\" is {}, but must be 1 or the input's {} channels.",
                            count, x.shape.c));
  }
  TensorId slopes = layer.parameter("weight", {count}, {{fields.real("init", {}, 0.25)}});
  if (count != x.shape.c) slopes = layer.apply(Broadcast(), {slopes}, {.c = x.shape.c});
  return layer.result(Leak(), {x.id, slopes}, x.shape);
}

/// Makes one draw for each element of `draws`, which is broadcast over the input.
Value drop(Builder& layer, Shape draws) {
  const float share = layer.fields().real("p", kFraction, 0.5);
  const Value& x = layer.input();
  if (share == 0 || layer.predicts()) return x;
  const Dropout dropout(share, Random(0).fork(layer.name()).bits(0), draws);
  if (draws == x.shape) return layer.result(dropout, {x.id}, x.shape);
  const TensorId gains = layer.apply(dropout, {layer.apply(Fill(1), {}, draws)}, draws);
  return {product_of(layer, x.id, gains), x.shape, x.axes};
}

Value build_dropout(Builder& layer) { return drop(layer, layer.input().shape); }

template <std::size_t kSpatialAxes>
Value build_channel_dropout(Builder& layer) {
  static_cast<void>(layer.spatial_axes(kSpatialAxes));
  const Shape x = layer.input().shape;
  return drop(layer, {.n = x.n, .c = x.c});
}

Value build_stochastic_depth(Builder& layer) { return drop(layer, {.n = layer.input().shape.n}); }

Value build_randn_like(Builder& layer) {
  Value noise = layer.input();
  if (layer.fields().has("shape")) {
    const int samples = noise.shape.n;
    noise = layer.read_sample_shape("shape");
    noise.shape.n = samples;
  }
  noise.id = layer.apply(
      RandomNoise(/*is_normal=*/true, Random(0).fork(layer.name()).bits(0), noise.shape), {},
      noise.shape);
  return noise;
}

}  // namespace

std::vector<LayerDefinition> activation_layers() {
  std::vector<LayerDefinition> layers{
      // "inplace" is PyTorch's memory hint, and changes no result.
      {"relu", {"inplace"}, fixed({Curve::Kind::rectifier})},
      {"relu6", {"inplace"}, fixed({Curve::Kind::clamp, 0, 6})},
      {"leaky_relu", {"negative_slope", "inplace"}, curve_from(read_leaky_relu)},
      {"elu", {"alpha", "inplace"}, curve_from(read_elu)},
      {"gelu", {"approximate"}, curve_from(read_gelu)},
      {"silu", {"inplace"}, fixed({Curve::Kind::silu})},
      {"tanh", {}, fixed({Curve::Kind::tanh})},
      {"sigmoid", {}, fixed({Curve::Kind::sigmoid})},
      {"softplus", {"beta", "threshold"}, curve_from(read_softplus)},
      {"scale", {"factor", "offset"}, curve_from(read_scale)},
      {"hardsigmoid", {"alpha", "beta", "inplace"}, curve_from(read_hardsigmoid)},
      {"hardswish", {"inplace"}, fixed({Curve::Kind::hardswish})},
      {"hardtanh", {"min_val", "max_val", "inplace"}, curve_from(read_hardtanh)},
      {"mish", {"inplace"}, fixed({Curve::Kind::mish})},
      {"exp", {}, fixed({Curve::Kind::exp})},
      {"log", {}, fixed({Curve::Kind::log})},
      {"abs", {}, fixed({Curve::Kind::abs})},
      {"erf", {}, fixed({Curve::Kind::erf})},
      {"pow", {"exponent"}, curve_from(read_pow)},
      {"dropout", {"p", "inplace"}, build_dropout},
      {"stochastic_depth", {"p"}, build_stochastic_depth},
      {"randn_like", {"shape"}, build_randn_like},
  };
  for (LayerDefinition& layer : layers) layer.takes_any_arrangement = true;
  layers.push_back({"prelu", {"num_parameters", "init"}, build_prelu});
  layers.push_back({"dropout1d", {"p", "inplace"}, build_channel_dropout<1>});
  layers.push_back({"dropout2d", {"p", "inplace"}, build_channel_dropout<2>});
  layers.push_back({"dropout3d", {"p", "inplace"}, build_channel_dropout<3>});
  return layers;
}

}  // namespace ooc
