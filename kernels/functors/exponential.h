// exp and its kin. A GPU has instructions for them. On a CPU the C library's are calls that keep a
// loop scalar, so these are polynomials with no branch, good to a few units in the last place.
#pragma once

#include <bit>

#include "kernels/functors/functor.h"

namespace ooc::kernels {

#ifdef OOC_FOR_GPU

OOC_HOST_DEVICE inline float exponential(float x) { return std::exp(x); }
OOC_HOST_DEVICE inline float exponential_less_one(float x) { return std::expm1(x); }
OOC_HOST_DEVICE inline float hyperbolic_tangent(float x) { return std::tanh(x); }
OOC_HOST_DEVICE inline float error_complement(float x) { return std::erfc(x); }

#else

/// exp(x) as power * (1 + rest). Below -87.6 it is 0, and above 88.3 infinite.
struct SplitExponential {
  explicit SplitExponential(float x) {
    constexpr float kRounder = 0x1.8p23F + 127;  // Adding it leaves the exponent in the last bits.
    const float raised = x < -88 ? -88 : x;      // In this form, NaN stays NaN.
    const float bounded = raised > 88.7F ? 88.7F : raised;
    const float rounded = bounded * 1.44269504F + kRounder;
    const float doublings = rounded - kRounder;
    // ln 2 in two parts, the first so short that its product is exact.
    const float r = (bounded - doublings * 0x1.62ep-1F) - doublings * 3.19461849e-5F;
    float series = 1.0F / 5040;
    series = series * r + 1.0F / 720;
    series = series * r + 1.0F / 120;
    series = series * r + 1.0F / 24;
    series = series * r + 1.0F / 6;
    series = series * r + 1.0F / 2;
    rest = r + r * r * series;
    power = std::bit_cast<float>(std::bit_cast<std::uint32_t>(rounded) << 23U);
  }

  float power;
  float rest;
};

inline float exponential(float x) {
  const SplitExponential split(x);
  return split.power * (1 + split.rest);
}

/// For x up to 88.
inline float exponential_less_one(float x) {
  const SplitExponential split(x);
  return split.power * split.rest + (split.power - 1);
}

inline float hyperbolic_tangent(float x) {
  const float less_one = exponential_less_one(-2 * std::fabs(x));
  return std::copysign(less_one / (less_one + 2), x);
}

/// erfc. The series is a least-squares fit of erfc(z) exp(z^2) / t, for z up to 10.
inline float error_complement(float x) {
  const float t = 2 / (2 + std::fabs(x));
  const float u = t - 0.5F;
  float series = 0.0120534201F;
  series = series * u - 0.0674794425F;
  series = series * u + 0.0462636971F;
  series = series * u + 0.0973505421F;
  series = series * u - 0.102922499F;
  series = series * u - 0.172023309F;
  series = series * u + 0.145741354F;
  series = series * u + 0.558943102F;
  series = series * u + 0.687160957F;
  series = series * u + 0.510791357F;
  const float tail = t * series * exponential(-x * x);
  return x < 0 ? 2 - tail : tail;
}

#endif

}  // namespace ooc::kernels
