#pragma once

#include "graph/ops/sums.h"

namespace ooc {

/// A function of one number.
struct Curve {
  enum class Kind {
    line,       ///< a * x + b
    rectifier,  ///< With the slope a below zero.
    clamp,      ///< To [a, b].
    elu,        ///< With alpha = a.
    gelu,
    gelu_by_tanh,
    silu,
    tanh,
    sigmoid,
    softplus,     ///< With beta = a, and a straight line where a * x > b.
    hardsigmoid,  ///< a * x + b, clamped to [0, 1].
    hardswish,
    mish,
    exp,
    log,
    log1p,
    is_zero,  ///< 1 or 0.
    abs,
    erf,
    floor,
    sin,    ///< Of x plus a quarter turn, `a` times.
    power,  ///< With the exponent a.
  };

  Kind kind = Kind::rectifier;
  float a = 0;
  float b = 0;
};

/// (x) -> curve(x).
struct Activation final : ElementwiseOp<Activation> {
  static constexpr std::string_view kName = "activation";
  explicit Activation(Curve curve) : curve(curve) {}
  static Activation scale(double factor) {
    return Activation({Curve::Kind::line, static_cast<float>(factor)});
  }
  void differentiate(Backward& backward) const override;

  Curve curve;
};

/// (dy, x) -> dy * curve'(x).
struct ActivationGradient final : ElementwiseOp<ActivationGradient> {
  static constexpr std::string_view kName = "activation_gradient";
  explicit ActivationGradient(Curve curve) : curve(curve) {}

  Curve curve;
};

/// (gate, x) -> curve(gate) * x, as in a gated MLP. The curve is SiLU or a GELU.
struct GatedProduct final : ElementwiseOp<GatedProduct> {
  static constexpr std::string_view kName = "gated_product";
  explicit GatedProduct(Curve::Kind curve) : curve(curve) {}

  [[nodiscard]] Traits traits() const override {
    return {.pointwise = true, .recomputable = true, .keeps_inputs = true};
  }
  void differentiate(Backward& backward) const override;

  Curve::Kind curve;
};

/// (dy, gate, x) -> the gradients of the gate and of x.
struct GatedProductGradient final : NamedOp<GatedProductGradient> {
  static constexpr std::string_view kName = "gated_product_gradient";
  explicit GatedProductGradient(Curve::Kind curve) : curve(curve) {}

  [[nodiscard]] Traits traits() const override { return {.pointwise = true}; }

  Curve::Kind curve;
};

/// (x, slopes) -> PReLU, and (dy, x, slopes) -> its gradient: the first input, times its channel's
/// slope where x is not positive.
struct Leak final : ElementwiseOp<Leak> {
  static constexpr std::string_view kName = "leak";
  void differentiate(Backward& backward) const override;
};

/// (dy, x) -> the sum of dy * x where x is not positive: the gradient of PReLU's slopes.
struct LeakSums final : SumOp<LeakSums> {
  static constexpr std::string_view kName = "leak_sums";
};

/// (x) -> x with a share of its elements zeroed and the rest scaled up. The draw depends only on
/// the batch, the layer and the element's place, so a split or a recomputation repeats it.
struct Dropout final : ElementwiseOp<Dropout> {
  static constexpr std::string_view kName = "dropout";
  Dropout(float share, std::uint64_t layer_key, Shape shape)
      : share(share), layer_key(layer_key), strides(Strides::dense(shape)) {}
  void differentiate(Backward& backward) const override;

  float share;
  std::uint64_t layer_key;
  Strides strides;                 ///< Of the whole tensor.
  std::int64_t first_element = 0;  ///< Where this process's share starts in that.
};

/// () -> draws from [0, 1) or from the standard normal distribution, which repeat as those of
/// Dropout do.
struct RandomNoise final : ElementwiseOp<RandomNoise> {
  static constexpr std::string_view kName = "noise";
  RandomNoise(bool is_normal, std::uint64_t layer_key, Shape shape)
      : is_normal(is_normal), layer_key(layer_key), strides(Strides::dense(shape)) {}

  bool is_normal;
  std::uint64_t layer_key;
  Strides strides;                 ///< Of the whole tensor.
  std::int64_t first_element = 0;  ///< Where this process's share starts in that.
};

}  // namespace ooc
