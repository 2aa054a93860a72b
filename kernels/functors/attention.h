// Attention's own parts. Its others are matrix products and the softmax's kernels.
#pragma once

#include "graph/ops/attention.h"
#include "kernels/functors/functor.h"

namespace ooc::kernels {

struct MaskOutsideBand {
  Band band;

  OOC_HOST_DEVICE void operator()(float score, int query, int key, float& y) const {
    y = band.allows(query, key) ? score : -HUGE_VALF;
  }
};

/// One half of each head, from itself and the other half.
struct TurnHalf {
  float sign;

  OOC_HOST_DEVICE void operator()(float own, float other, float cos, float sin, float& y) const {
    y = own * cos + sign * other * sin;
  }
};

template <class Launcher>
void run(Launcher& launcher, const KeepBand& op, const Call& call) {
  const Box& box = call.output().box();
  map_to(launcher, call, MaskOutsideBand{op.band}, Read(call.operands[0]),
         positions_along(Axis::h, box), positions_along(Axis::c, box));
}

template <class Launcher>
void run(Launcher& launcher, const Rotary& op, const Call& call) {
  const auto& views = call.operands;
  const Shape shape = call.output().shape();
  const int head = views[1].shape().c;
  // The axes are samples, rows, heads and channels.
  const auto strides = [&](const View& view) {
    return AxisStrides{0, 0, view.strides().n, view.strides().h, view.shape().c > head ? head : 0,
                       1};
  };
  const auto read = [&](const View& view, int first) {
    return Read(view.data() + first, strides(view));
  };
  for (const int own : {0, head / 2}) {
    const int other = head / 2 - own;
    launcher.map({1, 1, shape.n, shape.h, shape.c / head, head / 2},
                 TurnHalf{(own == 0) == op.is_transposed ? 1.0F : -1.0F}, read(views[0], own),
                 read(views[0], other), read(views[1], own),
                 read(views[2], op.is_transposed ? other : own),
                 Write(views[3].data() + own, strides(views[3])));
  }
}

using AttentionKernels = OpList<KeepBand, Rotary>;

}  // namespace ooc::kernels
