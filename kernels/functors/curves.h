// Each kind of Curve as a type of its own, so that no inner loop has a switch.
#pragma once

#include "graph/ops/activation.h"
#include "kernels/functors/exponential.h"
#include "kernels/functors/functor.h"

namespace ooc::kernels {

struct Line {
  float factor = 1;
  float offset = 0;

  [[nodiscard]] OOC_HOST_DEVICE float value(float x) const { return x * factor + offset; }
  [[nodiscard]] OOC_HOST_DEVICE float derivative(float /*x*/) const { return factor; }
};

struct Rectifier {
  float slope = 0;

  [[nodiscard]] OOC_HOST_DEVICE float value(float x) const { return x * derivative(x); }
  [[nodiscard]] OOC_HOST_DEVICE float derivative(float x) const { return x > 0 ? 1 : slope; }
};

struct Clamp {
  float least = 0;
  float most = 0;

  [[nodiscard]] OOC_HOST_DEVICE float value(float x) const {
    const float raised = x < least ? least : x;  // In this form, NaN stays NaN.
    return raised > most ? most : raised;
  }
  [[nodiscard]] OOC_HOST_DEVICE float derivative(float x) const {
    return x > least && x < most ? 1 : 0;
  }
};

struct Elu {
  float alpha = 1;

  [[nodiscard]] OOC_HOST_DEVICE float value(float x) const {
    return x > 0 ? x : alpha * exponential_less_one(x);
  }
  [[nodiscard]] OOC_HOST_DEVICE float derivative(float x) const {
    return x > 0 ? 1 : alpha * exponential(x);
  }
};

struct Sigmoid {
  OOC_HOST_DEVICE static float value(float x) { return 1 / (1 + exponential(-x)); }
  OOC_HOST_DEVICE static float derivative(float x) {
    const float y = value(x);
    return y * (1 - y);
  }
};

struct Tanh {
  OOC_HOST_DEVICE static float value(float x) { return hyperbolic_tangent(x); }
  OOC_HOST_DEVICE static float derivative(float x) {
    const float y = value(x);
    return 1 - y * y;
  }
};

/// The standard normal distribution function.
struct Normal {
  OOC_HOST_DEVICE static float value(float x) { return 0.5F * error_complement(-0.70710678F * x); }
  OOC_HOST_DEVICE static float derivative(float x) {
    return 0.39894228F * exponential(-0.5F * x * x);
  }
};

/// Its usual approximation, (1 + tanh(u)) / 2, which is sigmoid(2u).
struct NearlyNormal {
  static constexpr float kLinear = 1.5957691F;  // 2 sqrt(2 / pi)
  static constexpr float kCubic = 0.044715F * kLinear;

  OOC_HOST_DEVICE static float value(float x) {
    return Sigmoid::value(x * (kLinear + kCubic * x * x));
  }
  OOC_HOST_DEVICE static float derivative(float x) {
    const float y = value(x);
    return y * (1 - y) * (kLinear + 3 * kCubic * x * x);
  }
};

/// x * gate(x).
template <class Gate>
struct Gated {
  OOC_HOST_DEVICE static float value(float x) { return x * Gate::value(x); }
  OOC_HOST_DEVICE static float derivative(float x) {
    return Gate::value(x) + x * Gate::derivative(x);
  }
};

template <class Function>
inline constexpr bool kIsGated = false;
template <class Gate>
inline constexpr bool kIsGated<Gated<Gate>> = true;

/// log(1 + exp(x)), without overflow.
OOC_HOST_DEVICE inline float log_one_plus_exp(float x) {
  return (x > 0 ? x : 0) + std::log1p(std::exp(-std::fabs(x)));
}

struct Softplus {
  float beta = 1;
  float threshold = 0;

  [[nodiscard]] OOC_HOST_DEVICE float value(float x) const {
    return beta * x > threshold ? x : log_one_plus_exp(beta * x) / beta;
  }
  [[nodiscard]] OOC_HOST_DEVICE float derivative(float x) const {
    return beta * x > threshold ? 1 : Sigmoid::value(beta * x);
  }
};

struct HardSigmoid {
  float slope = 1.0F / 6;
  float offset = 0.5F;

  [[nodiscard]] OOC_HOST_DEVICE float value(float x) const {
    return Clamp{0, 1}.value(slope * x + offset);
  }
  [[nodiscard]] OOC_HOST_DEVICE float derivative(float x) const {
    return slope * Clamp{0, 1}.derivative(slope * x + offset);
  }
};

struct HardSwish {
  OOC_HOST_DEVICE static float value(float x) { return x * (Clamp{0, 6}.value(x + 3) / 6); }
  OOC_HOST_DEVICE static float derivative(float x) {
    const float rising = x <= -3 ? 0 : x / 3 + 0.5F;
    return x >= 3 ? 1 : rising;
  }
};

/// tanh(softplus(x)), which is n / (n + 2) with n = exp(x) (exp(x) + 2).
struct MishGate {
  static constexpr float kFlat = 20;  // From here on it is 1, and n would soon overflow.

  OOC_HOST_DEVICE static float value(float x) {
    const float e = exponential(x);
    const float n = e * (e + 2);
    return x > kFlat ? 1 : n / (n + 2);
  }
  OOC_HOST_DEVICE static float derivative(float x) {
    const float e = exponential(x);
    const float divisor = e * (e + 2) + 2;
    return x > kFlat ? 0 : 4 * e * (e + 1) / (divisor * divisor);
  }
};

struct Exp {
  OOC_HOST_DEVICE static float value(float x) { return exponential(x); }
  OOC_HOST_DEVICE static float derivative(float x) { return exponential(x); }
};

struct Log {
  OOC_HOST_DEVICE static float value(float x) { return std::log(x); }
  OOC_HOST_DEVICE static float derivative(float x) { return 1 / x; }
};

struct LogOfOnePlus {
  OOC_HOST_DEVICE static float value(float x) { return std::log1p(x); }
  OOC_HOST_DEVICE static float derivative(float x) { return 1 / (1 + x); }
};

struct IsZero {
  OOC_HOST_DEVICE static float value(float x) { return x == 0 ? 1 : 0; }
  OOC_HOST_DEVICE static float derivative(float /*x*/) { return 0; }
};

struct Abs {
  OOC_HOST_DEVICE static float value(float x) { return std::fabs(x); }
  OOC_HOST_DEVICE static float derivative(float x) { return x == 0 ? 0 : std::copysign(1.0F, x); }
};

struct Erf {
  OOC_HOST_DEVICE static float value(float x) { return std::erf(x); }
  OOC_HOST_DEVICE static float derivative(float x) { return 1.1283792F * exponential(-x * x); }
};

struct Floor {
  OOC_HOST_DEVICE static float value(float x) { return std::floor(x); }
  OOC_HOST_DEVICE static float derivative(float /*x*/) { return 0; }
};

/// For at most a quarter turn either way.
OOC_HOST_DEVICE inline float near_sine(float x) {
  const float s = x * x;
  return x * (1 - s * (1.0F / 6 -
                       s * (1.0F / 120 -
                            s * (1.0F / 5040 - s * (1.0F / 362880 - s * (1.0F / 39916800.0F))))));
}

/// Right to 2e-7 for angles of up to a million. The library's takes any, at a GPU's expense.
struct Sine {
  float quarter_turns = 0;

  [[nodiscard]] OOC_HOST_DEVICE float value(float x) const {
    const float half_turns = std::rint(x * 0.318309886F + 0.5F * quarter_turns);
    const float taken = half_turns - 0.5F * quarter_turns;
    const float rest = std::fma(taken, 8.74227766e-8F, std::fma(taken, -3.14159274F, x));
    return half_turns == 2 * std::rint(0.5F * half_turns) ? near_sine(rest) : -near_sine(rest);
  }
  [[nodiscard]] OOC_HOST_DEVICE float derivative(float x) const {
    return Sine{quarter_turns + 1}.value(x);
  }
};

struct Power {
  float exponent = 1;

  [[nodiscard]] OOC_HOST_DEVICE float value(float x) const { return std::pow(x, exponent); }
  [[nodiscard]] OOC_HOST_DEVICE float derivative(float x) const {
    return exponent == 0 ? 0 : exponent * std::pow(x, exponent - 1);
  }
};

// The usual powers, which vectorise.
struct Squaring {
  OOC_HOST_DEVICE static float value(float x) { return x * x; }
  OOC_HOST_DEVICE static float derivative(float x) { return 2 * x; }
};

struct Reciprocal {
  OOC_HOST_DEVICE static float value(float x) { return 1 / x; }
  OOC_HOST_DEVICE static float derivative(float x) { return -1 / (x * x); }
};

template <class Visit>
OOC_HOST_DEVICE void with_curve(Curve curve, const Visit& visit) {
  switch (curve.kind) {
    case Curve::Kind::line:
      return visit(Line{curve.a, curve.b});
    case Curve::Kind::rectifier:
      return visit(Rectifier{curve.a});
    case Curve::Kind::clamp:
      return visit(Clamp{curve.a, curve.b});
    case Curve::Kind::elu:
      return visit(Elu{curve.a});
    case Curve::Kind::gelu:
      return visit(Gated<Normal>{});
    case Curve::Kind::gelu_by_tanh:
      return visit(Gated<NearlyNormal>{});
    case Curve::Kind::silu:
      return visit(Gated<Sigmoid>{});
    case Curve::Kind::tanh:
      return visit(Tanh{});
    case Curve::Kind::sigmoid:
      return visit(Sigmoid{});
    case Curve::Kind::softplus:
      return visit(Softplus{curve.a, curve.b});
    case Curve::Kind::hardsigmoid:
      return visit(HardSigmoid{curve.a, curve.b});
    case Curve::Kind::hardswish:
      return visit(HardSwish{});
    case Curve::Kind::mish:
      return visit(Gated<MishGate>{});
    case Curve::Kind::exp:
      return visit(Exp{});
    case Curve::Kind::log:
      return visit(Log{});
    case Curve::Kind::log1p:
      return visit(LogOfOnePlus{});
    case Curve::Kind::is_zero:
      return visit(IsZero{});
    case Curve::Kind::abs:
      return visit(Abs{});
    case Curve::Kind::erf:
      return visit(Erf{});
    case Curve::Kind::floor:
      return visit(Floor{});
    case Curve::Kind::sin:
      return visit(Sine{curve.a});
    case Curve::Kind::power:
      if (curve.a == 2) return visit(Squaring{});
      if (curve.a == -1) return visit(Reciprocal{});
      return visit(Power{curve.a});
  }
}

/// A switch costs a GPU little, since all threads take one branch. So one kernel serves all curves.
struct AnyCurve {
  Curve curve;

  [[nodiscard]] OOC_HOST_DEVICE float value(float x) const {
    with_curve(curve, [&](auto known) { x = known.value(x); });
    return x;
  }
  [[nodiscard]] OOC_HOST_DEVICE float derivative(float x) const {
    with_curve(curve, [&](auto known) { x = known.derivative(x); });
    return x;
  }
};

/// Visits the curve as the type that suits the backend.
template <class Visit>
void with_best_form(Curve curve, const Visit& visit) {
#ifdef OOC_FOR_GPU
  if (curve.kind == Curve::Kind::line) return visit(Line{curve.a, curve.b});
  if (curve.kind == Curve::Kind::rectifier) return visit(Rectifier{curve.a});
  visit(AnyCurve{curve});
#else
  with_curve(curve, visit);
#endif
}

}  // namespace ooc::kernels
