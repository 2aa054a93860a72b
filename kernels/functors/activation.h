#pragma once

#include "graph/ops/activation.h"
#include "graph/random.h"
#include "kernels/functors/curves.h"
#include "kernels/functors/sums.h"

namespace ooc::kernels {

template <class Function>
struct ApplyCurve {
  Function curve;

  OOC_HOST_DEVICE void operator()(float x, float& y) const { y = curve.value(x); }
};

template <class Function>
struct ApplyDerivative {
  Function curve;

  OOC_HOST_DEVICE void operator()(float dy, float x, float& dx) const {
    dx = dy * curve.derivative(x);
  }
};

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

struct DropOut {
  View x, y;
  Random random;
  Strides whole;
  float share, gain;

  OOC_HOST_DEVICE auto operator()(Pixel p) const {
    const std::int64_t first = p.n * whole.n + p.h * whole.h + p.w * whole.w;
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
  const View& x = call.operands[0];
  const Random random = Random(call.step.random_key).fork(op.layer_key);
  const float gain = op.share < 1 ? 1 / (1 - op.share) : 0;
  launcher.gather(call.output(), {&x, 1},
                  DropOut{x, call.output(), random, op.strides, op.share, gain});
}

}  // namespace ooc::kernels
