#pragma once

#include "graph/ops/arithmetic.h"
#include "kernels/functors/functor.h"

namespace ooc::kernels {

template <class Launcher>
void run(Launcher& launcher, const Fill& op, const Call& call) {
  const View y = call.output();
  const float value = op.value;
  launcher.map(y.box(), [=] OOC_HOST_DEVICE(Pixel p, Range channels) {
    each(channels, [&](int c) { y.at(p)[c] = value; });
  });
}

template <class Launcher>
void run(Launcher& launcher, const Copy& /*op*/, const Call& call) {
  const View x = call.operands[0];
  const View y = call.output();
  launcher.map(y.box(), [=] OOC_HOST_DEVICE(Pixel p, Range channels) {
    each(channels, [&](int c) { y.at(p)[c] = x.at(p)[c]; });
  });
}

template <class Launcher>
void run(Launcher& launcher, const Add& /*op*/, const Call& call) {
  const View a = call.operands[0];
  const View b = call.operands[1];
  const View y = call.output();
  launcher.map(y.box(), [=] OOC_HOST_DEVICE(Pixel p, Range channels) {
    each(channels, [&](int c) { y.at(p)[c] = a.at(p)[c] + b.at(p)[c]; });
  });
}

template <class Launcher>
void run(Launcher& launcher, const Multiply& /*op*/, const Call& call) {
  const View a = call.operands[0];
  const View b = call.operands[1];
  const View y = call.output();
  launcher.map(y.box(), [=] OOC_HOST_DEVICE(Pixel p, Range channels) {
    each(channels, [&](int c) { y.at(p)[c] = a.at(p)[c] * b.at(p)[c]; });
  });
}

template <class Launcher>
void run(Launcher& launcher, const Maximum& /*op*/, const Call& call) {
  const View a = call.operands[0];
  const View b = call.operands[1];
  const View y = call.output();
  launcher.map(y.box(), [=] OOC_HOST_DEVICE(Pixel p, Range channels) {
    each(channels, [&](int c) { y.at(p)[c] = larger(a.at(p)[c], b.at(p)[c]); });
  });
}

template <class Launcher>
void run(Launcher& launcher, const ShareOfMaximum& /*op*/, const Call& call) {
  const View a = call.operands[0];
  const View b = call.operands[1];
  const View y = call.output();
  launcher.map(y.box(), [=] OOC_HOST_DEVICE(Pixel p, Range channels) {
    each(channels, [&](int c) {
      const float unless_equal = a.at(p)[c] < b.at(p)[c] ? 0 : 1;
      y.at(p)[c] = a.at(p)[c] == b.at(p)[c] ? 0.5F : unless_equal;
    });
  });
}

template <class Launcher>
void run(Launcher& launcher, const Broadcast& op, const Call& call) {
  const View x = call.operands[0];
  const View y = call.output();
  const int repeats = op.repeats;
  launcher.map(y.box(), [=] OOC_HOST_DEVICE(Pixel p, Range channels) {
    if (x.box().c.size() == 1) {
      each(channels, [&](int c) { y.at(p)[c] = x.at(p)[x.box().c.begin]; });
    } else if (repeats == 1) {
      each(channels, [&](int c) { y.at(p)[c] = x.at(p)[c]; });
    } else {
      each(channels, [&](int c) { y.at(p)[c] = x.at(p)[c / repeats]; });
    }
  });
}

}  // namespace ooc::kernels
