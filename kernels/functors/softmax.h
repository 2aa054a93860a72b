#pragma once

#include "graph/ops/softmax.h"
#include "kernels/functors/exponential.h"
#include "kernels/functors/functor.h"

namespace ooc::kernels {

template <class Launcher>
void run(Launcher& launcher, const LargestChannel& /*op*/, const Call& call) {
  const View x = call.operands[0];
  const View y = call.output();
  const bool accumulates = call.accumulates;
  launcher.map(
      y.box(),
      [=] OOC_HOST_DEVICE(Pixel p, Range) {
        float largest = accumulates ? *y.at(p) : -FLT_MAX;
        for (int c = x.box().c.begin; c < x.box().c.end; ++c)
          largest = std::max(largest, x.at(p)[c]);
        *y.at(p) = largest;
      },
      x.shape().c);
}

template <class Launcher>
void run(Launcher& launcher, const ExponentialSum& /*op*/, const Call& call) {
  const View x = call.operands[0];
  const View largest = call.operands[1];
  const View y = call.output();
  const bool accumulates = call.accumulates;
  launcher.map(
      y.box(),
      [=] OOC_HOST_DEVICE(Pixel p, Range) {
        float sum = accumulates ? *y.at(p) : 0;
        for (int c = x.box().c.begin; c < x.box().c.end; ++c)
          sum += exponential(x.at(p)[c] - *largest.at(p));
        *y.at(p) = sum;
      },
      x.shape().c);
}

template <class Launcher>
void run(Launcher& launcher, const Softmax& /*op*/, const Call& call) {
  const View x = call.operands[0];
  const View largest = call.operands[1];
  const View sum = call.operands[2];
  const View y = call.output();
  launcher.map(y.box(), [=] OOC_HOST_DEVICE(Pixel p, Range channels) {
    each(channels,
         [&](int c) { y.at(p)[c] = exponential(x.at(p)[c] - *largest.at(p)) / *sum.at(p); });
  });
}

template <class Launcher>
void run(Launcher& launcher, const SoftmaxGradient& /*op*/, const Call& call) {
  const View dy = call.operands[0];
  const View y = call.operands[1];
  const View dot = call.operands[2];
  const View dx = call.output();
  launcher.map(dx.box(), [=] OOC_HOST_DEVICE(Pixel p, Range channels) {
    each(channels, [&](int c) { dx.at(p)[c] = y.at(p)[c] * (dy.at(p)[c] - *dot.at(p)); });
  });
}

}  // namespace ooc::kernels
