#pragma once

#include "graph/ops/reduction.h"
#include "kernels/functors/sums.h"

namespace ooc::kernels {

struct BothParts {
  static constexpr int kTotals = 1;

  template <class Sum>
  OOC_HOST_DEVICE void operator()(Sum& total, float rounded, float remainder) const {
    total.add(rounded);
    total.add(remainder);
  }
};

struct ScaleSum {
  View sums, y;
  double factor;

  OOC_HOST_DEVICE void operator()(Pixel p, Range channels) const {
    each(channels,
         [&](int c) { put(y, p, c, static_cast<float>(factor * read_sum(sums, 0, c, p.n))); });
  }
};

template <class Launcher>
void run(Launcher& launcher, const ChannelSum& /*op*/, const Call& call) {
  const View& x = call.operands[0];
  sum_pixels(launcher, call, x.shape(), EachTerm{}, Read(x));
}

// The axes are samples, sums, groups and members. The input is whole groups, or a part of one.
template <class Launcher>
void run(Launcher& launcher, const GroupSums& /*op*/, const Call& call) {
  const View& sums = call.operands[0];
  const Shape totals = call.output().shape();
  const bool totals_samples = sums.shape().n > totals.n;
  const int channels = sums.shape().c / totals.c;
  const int members = totals_samples ? sums.shape().n : channels;
  const Strides from = sums.strides();
  const Strides to = call.output().strides();
  const AxisStrides strides{
      0, 0, from.n, 2 * from.w, channels * from.c, totals_samples ? from.n : from.c};
  Results results = results_of(call);
  results.strides = {0, 0, to.n, 2 * to.w, to.c, 0};
  results.to_remainder = to.w;
  launcher.reduce(typename Launcher::Sum{}, {1, 1, totals.n, totals.w / 2, totals.c, members},
                  results, BothParts{}, Read(sums.data(), strides),
                  Read(sums.data() + from.w, strides));
}

template <class Launcher>
void run(Launcher& launcher, const ScaledSum& op, const Call& call) {
  launcher.for_each(call.output(), ScaleSum{call.operands[0], call.output(), op.factor});
}

template <class Launcher>
void run(Launcher& launcher, const AxisSum& /*op*/, const Call& call) {
  const View& x = call.operands[0];
  launcher.reduce(typename Launcher::Sum{}, axes_of(x.shape()), results_of(call), EachTerm{},
                  Read(x));
}

template <class Launcher>
void run(Launcher& launcher, const AxisMaximum& /*op*/, const Call& call) {
  const View& x = call.operands[0];
  launcher.reduce(Largest{}, axes_of(x.shape()), results_of(call), EachTerm{}, Read(x));
}

using ReductionKernels = OpList<ChannelSum, GroupSums, ScaledSum, AxisSum, AxisMaximum>;

}  // namespace ooc::kernels
