#pragma once

#include "graph/ops/element_losses.h"
#include "kernels/functors/curves.h"

namespace ooc::kernels {

struct SquaredError {
  OOC_HOST_DEVICE static float value(float x, float t, float) { return (x - t) * (x - t); }
  OOC_HOST_DEVICE static float derivative(float x, float t, float) { return 2 * (x - t); }
};

struct AbsoluteError {
  OOC_HOST_DEVICE static float value(float x, float t, float) { return std::fabs(x - t); }
  OOC_HOST_DEVICE static float derivative(float x, float t, float) {
    return static_cast<float>(x > t) - static_cast<float>(x < t);
  }
};

/// With PyTorch's floors, which keep it finite at 0 and 1. Outside them it is NaN.
struct BinaryEntropy {
  OOC_HOST_DEVICE static float value(float x, float t, float) {
    return -t * std::max(std::log(x), -100.0F) - (1 - t) * std::max(std::log1p(-x), -100.0F);
  }
  OOC_HOST_DEVICE static float derivative(float x, float t, float) {
    return (x - t) / std::max(x * (1 - x), 1e-12F);
  }
};

struct BinaryEntropyOfLogits {
  OOC_HOST_DEVICE static float value(float x, float t, float weight) {
    return weight * t * log_one_plus_exp(-x) + (1 - t) * log_one_plus_exp(x);
  }
  OOC_HOST_DEVICE static float derivative(float x, float t, float weight) {
    return (1 - t) * Sigmoid::value(x) - weight * t * Sigmoid::value(-x);
  }
};

template <class Visit>
void with_discrepancy(Discrepancy kind, const Visit& visit) {
  switch (kind) {
    case Discrepancy::squared:
      return visit(SquaredError{});
    case Discrepancy::absolute:
      return visit(AbsoluteError{});
    case Discrepancy::binary_entropy:
      return visit(BinaryEntropy{});
    case Discrepancy::binary_entropy_of_logits:
      return visit(BinaryEntropyOfLogits{});
  }
}

template <class Loss>
struct ApplyLoss {
  OOC_HOST_DEVICE void operator()(float x, float target, float weight, float& y) const {
    y = Loss::value(x, target, weight);
  }
};

template <class Loss>
struct ApplyLossDerivative {
  OOC_HOST_DEVICE void operator()(float x, float target, float weight, float dy, float& dx) const {
    dx = dy * Loss::derivative(x, target, weight);
  }
};

template <class Launcher>
void run(Launcher& launcher, const ElementLoss& op, const Call& call) {
  const auto& views = call.operands;
  with_discrepancy(op.kind, [&](auto loss) {
    map_to(launcher, call, ApplyLoss<decltype(loss)>{}, Read(views[0]), Read(views[1]),
           Parameter(views[2]));
  });
}

template <class Launcher>
void run(Launcher& launcher, const ElementLossGradient& op, const Call& call) {
  const auto& views = call.operands;
  with_discrepancy(op.kind, [&](auto loss) {
    map_to(launcher, call, ApplyLossDerivative<decltype(loss)>{}, Read(views[0]), Read(views[1]),
           Parameter(views[2]), Read(views[3]));
  });
}

using ElementLossesKernels = OpList<ElementLoss, ElementLossGradient>;

}  // namespace ooc::kernels
