#pragma once

#include "base/random.h"
#include "graph/ops/activation.h"
#include "kernels/functors/curves.h"
#include "kernels/functors/sums.h"

namespace ooc::kernels {

template <class Function>
struct ApplyCurve {
  static constexpr bool kIsCostly = kIsGated<Function>;
  Function curve;

  OOC_HOST_DEVICE void operator()(float x, float& y) const { y = curve.value(x); }
};

template <class Function>
struct ApplyDerivative {
  static constexpr bool kIsCostly = kIsGated<Function>;
  Function curve;

  OOC_HOST_DEVICE void operator()(float dy, float x, float& dx) const {
    dx = dy * curve.derivative(x);
  }
};

template <class Function>
struct ApplyGate {
  static constexpr bool kIsCostly = true;
  OOC_HOST_DEVICE void operator()(float gate, float x, float& y) const {
    y = Function::value(gate) * x;
  }
};

template <class Function>
struct ApplyGateDerivative {
  static constexpr bool kIsCostly = true;
  OOC_HOST_DEVICE void operator()(float dy, float gate, float x, float& of_gate,
                                  float& of_x) const {
    of_gate = dy * x * Function::derivative(gate);
    of_x = dy * Function::value(gate);
  }
};

template <class Visit>
void with_gate(Curve::Kind curve, const Visit& visit) {
  if (curve == Curve::Kind::silu) return visit(Gated<Sigmoid>{});
  curve == Curve::Kind::gelu ? visit(Gated<Normal>{}) : visit(Gated<NearlyNormal>{});
}

struct ApplyLeak {
  OOC_HOST_DEVICE void operator()(float value, float x, float slope, float& y) const {
    y = value * Rectifier{slope}.derivative(x);
  }
};

struct LeakTerms {
  static constexpr int kTotals = 1;

  template <class Sum>
  OOC_HOST_DEVICE void operator()(Sum& sum, float dy, float x) const {
    sum.add(dy * std::min(x, 0.0F));
  }
};

/// Numbers the elements of one plane by their places in the whole tensor, which key random draws.
struct ElementNumbers {
  ElementNumbers(const Strides& whole, const Box& plane)
      : whole(whole), start(whole.offset({.d = plane.d.begin, .v = plane.v.begin})) {}

  [[nodiscard]] OOC_HOST_DEVICE std::int64_t first_of(Pixel p) const {
    return start + p.n * whole.n + p.h * whole.h + p.w * whole.w;
  }

  Strides whole;
  std::int64_t start;
};

/// The normal ones are by Box and Muller's method.
struct DrawNoise {
  View y;
  Random random;
  ElementNumbers numbers;
  bool is_normal;

  OOC_HOST_DEVICE auto operator()(Pixel p) const {
    constexpr float kPi = 3.14159265F;
    const std::int64_t first = numbers.first_of(p);
    return [=, this](const auto& run) {
      run.store(y, p, [&](int i) {
        const std::int64_t draw = 2 * (first + run.first + i);
        if (!is_normal) return random.uniform(draw);
        return std::sqrt(-2 * std::log(1 - random.uniform(draw))) *
               near_sine(kPi * (random.uniform(draw + 1) - 0.5F));
      });
    };
  }
};

struct DropOut {
  View x, y;
  Random random;
  ElementNumbers numbers;
  float share, gain;

  OOC_HOST_DEVICE auto operator()(Pixel p) const {
    const std::int64_t first = numbers.first_of(p);
    return [=, this](const auto& run) {
      const auto values = run.load(x, p);
      run.store(y, p, [&](int i) {
        return values[i] * (random.uniform(first + run.first + i) < share ? 0 : gain);
      });
    };
  }
};

template <class Launcher>
void run(Launcher& launcher, const Activation& op, const Call& call) {
  with_best_form(op.curve, [&](auto curve) {
    map_to(launcher, call, ApplyCurve<decltype(curve)>{curve}, Read(call.operands[0]));
  });
}

template <class Launcher>
void run(Launcher& launcher, const ActivationGradient& op, const Call& call) {
  with_best_form(op.curve, [&](auto curve) {
    map_to(launcher, call, ApplyDerivative<decltype(curve)>{curve}, Read(call.operands[0]),
           Read(call.operands[1]));
  });
}

template <class Launcher>
void run(Launcher& launcher, const GatedProduct& op, const Call& call) {
  with_gate(op.curve, [&]<class Function>(Function /*curve*/) {
    map_to(launcher, call, ApplyGate<Function>{}, Read(call.operands[0]), Read(call.operands[1]));
  });
}

template <class Launcher>
void run(Launcher& launcher, const GatedProductGradient& op, const Call& call) {
  const auto& views = call.operands;
  with_gate(op.curve, [&]<class Function>(Function /*curve*/) {
    map_to(launcher, call, ApplyGateDerivative<Function>{}, Read(views[0]), Read(views[1]),
           Read(views[2]), Write(views[3]));
  });
}

template <class Launcher>
void run(Launcher& launcher, const Leak& /*op*/, const Call& call) {
  const View& x = call.operands[call.operand_count - 3];
  const View& slopes = call.operands[call.operand_count - 2];
  map_to(launcher, call, ApplyLeak{}, Read(call.operands[0]), Read(x), Parameter(slopes));
}

template <class Launcher>
void run(Launcher& launcher, const LeakSums& /*op*/, const Call& call) {
  const View& dy = call.operands[0];
  sum_pixels(launcher, call, dy.shape(), LeakTerms{}, Read(dy), Read(call.operands[1]));
}

template <class Launcher>
void run(Launcher& launcher, const Dropout& op, const Call& call) {
  const Random random = Random(call.step.random_key).fork(op.layer_key).from(op.first_element);
  const float gain = op.share < 1 ? 1 / (1 - op.share) : 0;
  for_each_plane(call, [&](const Call& plane) {
    const View& x = plane.operands[0];
    const View& y = plane.output();
    launcher.gather(y, {&x, 1}, DropOut{x, y, random, {op.strides, y.box()}, op.share, gain});
  });
}

template <class Launcher>
void run(Launcher& launcher, const RandomNoise& op, const Call& call) {
  const Random random = Random(call.step.random_key).fork(op.layer_key).from(2 * op.first_element);
  for_each_plane(call, [&](const Call& plane) {
    const View& y = plane.output();
    launcher.gather(y, {}, DrawNoise{y, random, {op.strides, y.box()}, op.is_normal});
  });
}

using ActivationKernels = OpList<Activation, ActivationGradient, GatedProduct, GatedProductGradient,
                                 Leak, LeakSums, Dropout, RandomNoise>;

}  // namespace ooc::kernels
