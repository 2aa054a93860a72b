#pragma once

#include "graph/ops/arithmetic.h"
#include "kernels/functors/functor.h"

namespace ooc::kernels {

struct Constant {
  float value;

  OOC_HOST_DEVICE void operator()(float& y) const { y = value; }
};

struct Plus {
  OOC_HOST_DEVICE void operator()(float a, float b, float& y) const { y = a + b; }
};

struct Times {
  OOC_HOST_DEVICE void operator()(float a, float b, float& y) const { y = a * b; }
};

struct Larger {
  OOC_HOST_DEVICE void operator()(float a, float b, float& y) const { y = larger(a, b); }
};

struct ShareOfLarger {
  OOC_HOST_DEVICE void operator()(float a, float b, float& y) const {
    const float unless_equal = a < b ? 0 : 1;
    y = a == b ? 0.5F : unless_equal;
  }
};

struct RepeatChannels {
  View x, y;
  int repeats;

  OOC_HOST_DEVICE void operator()(Pixel p, Range channels) const {
    each(channels, [&](int c) { put(y, p, c, get(x, p, c / repeats)); });
  }
};

template <class Launcher>
void run(Launcher& launcher, const Fill& op, const Call& call) {
  map_to(launcher, call, Constant{op.value});
}

template <class Launcher>
void run(Launcher& launcher, const Copy& /*op*/, const Call& call) {
  launcher.copy(call.operands[0], call.output());
}

template <class Launcher>
void run(Launcher& launcher, const Add& /*op*/, const Call& call) {
  map_to(launcher, call, Plus{}, Read(call.operands[0]), Read(call.operands[1]));
}

template <class Launcher>
void run(Launcher& launcher, const Multiply& /*op*/, const Call& call) {
  map_to(launcher, call, Times{}, Read(call.operands[0]), Read(call.operands[1]));
}

template <class Launcher>
void run(Launcher& launcher, const Maximum& /*op*/, const Call& call) {
  map_to(launcher, call, Larger{}, Read(call.operands[0]), Read(call.operands[1]));
}

template <class Launcher>
void run(Launcher& launcher, const ShareOfMaximum& /*op*/, const Call& call) {
  map_to(launcher, call, ShareOfLarger{}, Read(call.operands[0]), Read(call.operands[1]));
}

template <class Launcher>
void run(Launcher& launcher, const Broadcast& op, const Call& call) {
  const View& x = call.operands[0];
  if (op.repeats == 1 || x.shape().c == 1) return launcher.copy(x, call.output());
  launcher.for_each(call.output(), RepeatChannels{x, call.output(), op.repeats});
}

}  // namespace ooc::kernels
