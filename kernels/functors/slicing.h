#pragma once

#include "graph/ops/slicing.h"
#include "kernels/functors/functor.h"

namespace ooc::kernels {

template <class Launcher>
void take_slice(Launcher& launcher, SliceGeometry slice, View x, View y) {
  launcher.map(y.box(), [=] OOC_HOST_DEVICE(Pixel p, Range channels) {
    const float* source = x.at({p.n, slice.rows.x_at(p.h), slice.columns.x_at(p.w)});
    each(channels, [&](int c) { y.at(p)[c] = source[slice.channels.x_at(c)]; });
  });
}

template <class Launcher>
void spread_slice(Launcher& launcher, SliceGeometry slice, View y, View x) {
  launcher.map(x.box(), [=] OOC_HOST_DEVICE(Pixel p, Range channels) {
    const Pixel source{p.n, slice.rows.y_at(p.h), slice.columns.y_at(p.w)};
    const bool is_taken = y.box().h.contains(source.h) && y.box().w.contains(source.w);
    each(channels, [&](int c) {
      const int channel = slice.channels.y_at(c);
      x.at(p)[c] = is_taken && y.box().c.contains(channel) ? y.at(source)[channel] : 0;
    });
  });
}

template <class Launcher>
void run(Launcher& launcher, const StridedSlice& op, const Call& call) {
  if (op.spreads) {
    spread_slice(launcher, op.geometry, call.operands[0], call.output());
  } else {
    take_slice(launcher, op.geometry, call.operands[0], call.output());
  }
}

}  // namespace ooc::kernels
