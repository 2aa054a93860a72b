// Convolution by its definition. It needs no scratch and no library, so it is every backend's last
// resort, and the reference that the fast algorithms are tested against.
#pragma once

#include "kernels/convolution_call.h"
#include "kernels/functors/totals.h"
#include "kernels/functors/windows.h"

namespace ooc::kernels {

struct DirectForward : ConvolutionCall {
  OOC_HOST_DEVICE void operator()(Pixel p, Range channels) const {
    for (int c = channels.begin; c < channels.end; ++c) {
      const int shift = x_channel_shift(c);
      float sum = 0;
      each_tap(rows, columns, p, x.box(), [&](Pixel tap, int i, int j) {
        for (int k = w.box().c.begin; k < w.box().c.end; ++k) {
          sum += get(x, tap, k + shift) * get(w, {c, i, j}, k);
        }
      });
      put(y, p, c, accumulates ? get(y, p, c) + sum : sum);
    }
  }
};

struct DirectInputGradient : ConvolutionCall {
  OOC_HOST_DEVICE void operator()(Pixel p, Range channels) const {
    const WindowsOver windows(rows, columns, p, y.box());
    for (int c = channels.begin; c < channels.end; ++c) {
      const int group = (c - x.box().c.begin) / x_group_size();
      const Range sources =
          Range{0, y_group_size()}.shifted(y.box().c.begin + group * y_group_size());
      const int k = c - x_channel_shift(sources.begin);
      float sum = 0;
      windows.each([&](Pixel window, int i, int j) {
        for (int source = sources.begin; source < sources.end; ++source) {
          sum += get(y, window, source) * get(w, {source, i, j}, k);
        }
      });
      put(x, p, c, accumulates ? get(x, p, c) + sum : sum);
    }
  }
};

struct DirectWeightGradient : ConvolutionCall {
  OOC_HOST_DEVICE void operator()(Pixel tap, Range channels) const {
    const Range tap_rows = rows.y_with_tap_in(x.box().h, tap.h).within(y.box().h);
    const Range tap_columns = columns.y_with_tap_in(x.box().w, tap.w).within(y.box().w);
    const int shift = x_channel_shift(tap.n);
    for (int k = channels.begin; k < channels.end; ++k) {
      CompensatedSum sum;
      for (int n = y.box().n.begin; n < y.box().n.end; ++n) {
        for (int h = tap_rows.begin; h < tap_rows.end; ++h) {
          for (int first = tap_columns.begin; first < tap_columns.end; first += kShortSumTerms) {
            const Range part = Range{first, first + kShortSumTerms}.within(tap_columns);
            float part_sum = 0;
            for (int column = part.begin; column < part.end; ++column) {
              const Pixel source{n, rows.x_at(h, tap.h), columns.x_at(column, tap.w)};
              part_sum += get(y, {n, h, column}, tap.n) * get(x, source, k + shift);
            }
            sum.add(part_sum);
          }
        }
      }
      deliver(sum, address_of(w, tap, k), 0, accumulates);
    }
  }
};

template <class Launcher>
void convolve_directly(Launcher& launcher, const ConvolutionCall& call) {
  switch (call.pass) {
    case Convolution::Pass::forward:
      return launcher.for_each(call.y, DirectForward{call}, call.taps() * call.x_group_size());
    case Convolution::Pass::input_gradient:
      return launcher.for_each(call.x, DirectInputGradient{call},
                               call.taps() * call.y_group_size());
    case Convolution::Pass::weight_gradient:
      return launcher.for_each(call.w, DirectWeightGradient{call},
                               static_cast<int>(call.y.shape().pixels()));
  }
}

template <class Launcher>
void run(Launcher& launcher, const Convolution& op, const Call& call) {
  launcher.convolve(op, call);
}

using ConvolutionKernels = OpList<Convolution>;

}  // namespace ooc::kernels
