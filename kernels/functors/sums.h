// Reading and writing tensors of `sums_shape`.
#pragma once

#include "graph/ops/sums.h"
#include "kernels/functors/totals.h"

namespace ooc::kernels {

/// In double precision, so only for the kernels that run once per channel.
OOC_HOST_DEVICE inline double read_sum(const View& sums, int index, int channel, int sample = 0) {
  return static_cast<double>(get(sums, {sample, 0, 2 * index}, channel)) +
         get(sums, {sample, 0, 2 * index + 1}, channel);
}

/// Plain floats, in the call's output.
inline Results results_of(const Call& call) {
  return {.data = call.output().data(),
          .strides = strides_of(call.output()),
          .accumulates = call.accumulates,
          .scratch = {call.scratch, call.scratch_bytes}};
}

/// Runs a SumOp. The first operand has the shape `terms`.
template <class Launcher, class Functor, class... Operands>
void sum_pixels(Launcher& launcher, const Call& call, Shape terms, const Functor& functor,
                const Operands&... operands) {
  Results results = results_of(call);
  results.strides = strides_of(call.output().column(0));
  results.to_remainder = call.output().strides().w;
  results.to_second = 2 * results.to_remainder;
  launcher.reduce(typename Launcher::Sum{}, axes_of(terms), results, functor, operands...);
}

struct EachTerm {
  static constexpr int kTotals = 1;

  template <class Total, class T>
  OOC_HOST_DEVICE void operator()(Total& total, T term) const {
    total.add(static_cast<float>(term));
  }
};

}  // namespace ooc::kernels
