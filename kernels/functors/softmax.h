#pragma once

#include "graph/ops/softmax.h"
#include "kernels/functors/exponential.h"
#include "kernels/functors/sums.h"

namespace ooc::kernels {

/// Never minus infinity, which could not be subtracted from itself.
struct FiniteTerm {
  static constexpr int kTotals = 1;

  OOC_HOST_DEVICE void operator()(Largest& largest, float x) const {
    largest.add(x < -FLT_MAX ? -FLT_MAX : x);
  }
};

struct ExponentialTerm {
  static constexpr bool kIsCostly = true;
  static constexpr int kTotals = 1;

  template <class Sum>
  OOC_HOST_DEVICE void operator()(Sum& sum, float x, float largest) const {
    sum.add(exponential(x - largest));
  }
};

OOC_HOST_DEVICE inline float probability_of(float logit, float largest, float sum) {
  return exponential(logit - largest) / sum;
}

struct Raise {
  OOC_HOST_DEVICE void operator()(float of_block, float& largest, float& sum, float& copy) const {
    const float raised = larger(largest, of_block);
    sum *= exponential(largest - raised);
    largest = raised;
    copy = sum;
  }
};

struct ApplySoftmax {
  OOC_HOST_DEVICE void operator()(float x, float largest, float sum, float& y) const {
    y = probability_of(x, largest, sum);
  }
};

struct ApplySoftmaxDerivative {
  OOC_HOST_DEVICE void operator()(float dy, float y, float dot, float& dx) const {
    dx = y * (dy - dot);
  }
};

template <class Launcher>
void run(Launcher& launcher, const LargestChannel& /*op*/, const Call& call) {
  const View& x = call.operands[0];
  launcher.reduce(Largest{}, axes_of(x.shape()), results_of(call), FiniteTerm{}, Read(x));
}

template <class Launcher>
void run(Launcher& launcher, const ExponentialSum& /*op*/, const Call& call) {
  const View& x = call.operands[0];
  launcher.reduce(typename Launcher::Sum{}, axes_of(x.shape()), results_of(call), ExponentialTerm{},
                  Read(x), Parameter(call.operands[1]));
}

template <class Launcher>
void run(Launcher& launcher, const RaiseLargest& /*op*/, const Call& call) {
  const auto& views = call.operands;
  map_to(launcher, call, Raise{}, Read(views[0]), Update(views[1]), Update(views[2]));
}

template <class Launcher>
void run(Launcher& launcher, const Softmax& /*op*/, const Call& call) {
  const auto& views = call.operands;
  map_to(launcher, call, ApplySoftmax{}, Read(views[0]), Read(views[1]), Read(views[2]));
}

template <class Launcher>
void run(Launcher& launcher, const SoftmaxGradient& /*op*/, const Call& call) {
  const auto& views = call.operands;
  map_to(launcher, call, ApplySoftmaxDerivative{}, Read(views[0]), Read(views[1]), Read(views[2]));
}

using SoftmaxKernels =
    OpList<LargestChannel, ExponentialSum, RaiseLargest, Softmax, SoftmaxGradient>;

}  // namespace ooc::kernels
