#pragma once

#include "graph/ops/slicing.h"
#include "kernels/functors/functor.h"

namespace ooc::kernels {

struct TakeSlice {
  SliceGeometry slice;
  View x, y;

  OOC_HOST_DEVICE void operator()(Pixel p, Range channels) const {
    const Pixel source{p.n, slice.rows.x_at(p.h), slice.columns.x_at(p.w)};
    each(channels, [&](int c) { put(y, p, c, get(x, source, slice.channels.x_at(c))); });
  }
};

struct SpreadSlice {
  SliceGeometry slice;
  View y, x;

  OOC_HOST_DEVICE void operator()(Pixel p, Range channels) const {
    const Pixel source{p.n, slice.rows.y_at(p.h), slice.columns.y_at(p.w)};
    const bool is_taken = y.box().h.contains(source.h) && y.box().w.contains(source.w);
    each(channels, [&](int c) {
      const int channel = slice.channels.y_at(c);
      put(x, p, c, is_taken && y.box().c.contains(channel) ? get(y, source, channel) : 0);
    });
  }
};

template <class Launcher>
void run(Launcher& launcher, const StridedSlice& op, const Call& call) {
  if (op.spreads) {
    launcher.for_each(call.output(), SpreadSlice{op.geometry, call.operands[0], call.output()});
  } else {
    launcher.for_each(call.output(), TakeSlice{op.geometry, call.operands[0], call.output()});
  }
}

using SlicingKernels = OpList<StridedSlice>;

}  // namespace ooc::kernels
