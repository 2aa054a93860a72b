#pragma once

#include "graph/ops/row_norm.h"
#include "kernels/functors/sums.h"

namespace ooc::kernels {

struct VarianceTerm {
  static constexpr int kTotals = 1;
  float share, eps;

  template <class Sum>
  OOC_HOST_DEVICE void operator()(Sum& variance, float x, float mean) const {
    variance.add(((x - mean) * (x - mean) + eps) * share);
  }
};

struct ApplyRowNorm {
  OOC_HOST_DEVICE void operator()(float x, float mean, float inverse_deviation, float weight,
                                  float bias, float& y) const {
    y = (x - mean) * inverse_deviation * weight + bias;
  }
};

struct RowNormTerm {
  static constexpr int kTotals = 1;

  template <class Sum>
  OOC_HOST_DEVICE void operator()(Sum& sum, float dy, float x, float mean, float inverse_deviation,
                                  float weight) const {
    sum.add(dy * weight * ((x - mean) * inverse_deviation));
  }
};

struct ApplyRowNormDerivative {
  float share;

  OOC_HOST_DEVICE void operator()(float dy, float x, float mean, float inverse_deviation,
                                  float weight, float along_x, float level, float& dx) const {
    const float through_statistics = level + (x - mean) * inverse_deviation * along_x;
    dx = inverse_deviation * (dy * weight - through_statistics * share);
  }
};

template <class Launcher>
void run(Launcher& launcher, const RowVariance& op, const Call& call) {
  const View& x = call.operands[0];
  launcher.reduce(typename Launcher::Sum{}, axes_of(x.shape()), results_of(call),
                  VarianceTerm{1 / static_cast<float>(op.count), static_cast<float>(op.eps)},
                  Read(x), Parameter(call.operands[1]));
}

template <class Launcher>
void run(Launcher& launcher, const NormalizeRows& /*op*/, const Call& call) {
  const auto& views = call.operands;
  map_to(launcher, call, ApplyRowNorm{}, Read(views[0]), Read(views[1]), Read(views[2]),
         Read(views[3]), Read(views[4]));
}

template <class Launcher>
void run(Launcher& launcher, const RowNormSums& /*op*/, const Call& call) {
  const auto& views = call.operands;
  launcher.reduce(typename Launcher::Sum{}, axes_of(views[0].shape()), results_of(call),
                  RowNormTerm{}, Read(views[0]), Read(views[1]), Read(views[2]), Read(views[3]),
                  Read(views[4]));
}

template <class Launcher>
void run(Launcher& launcher, const NormalizeRowsGradient& op, const Call& call) {
  const auto& views = call.operands;
  map_to(launcher, call, ApplyRowNormDerivative{1 / static_cast<float>(op.count)}, Read(views[0]),
         Read(views[1]), Read(views[2]), Read(views[3]), Read(views[4]), Read(views[5]),
         Read(views[6]));
}

using RowNormKernels = OpList<RowVariance, NormalizeRows, RowNormSums, NormalizeRowsGradient>;

}  // namespace ooc::kernels
