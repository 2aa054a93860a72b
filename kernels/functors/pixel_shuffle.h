#pragma once

#include "graph/ops/pixel_shuffle.h"
#include "kernels/functors/functor.h"

namespace ooc::kernels {

struct SpreadPixels {
  View x, y;
  int factor;

  OOC_HOST_DEVICE void operator()(Pixel p, Range channels) const {
    const Pixel source{p.n, p.h / factor, p.w / factor};
    const int place = (p.h - source.h * factor) * factor + p.w - source.w * factor;
    const auto spread = [&](int square) {
      each(channels, [&](int c) { put(y, p, c, get(x, source, square * c + place)); });
    };
    // The usual factor vectorises once it is a constant.
    factor == 2 ? spread(4) : spread(factor * factor);
  }
};

struct CollectPixels {
  View x, y;
  int factor;

  OOC_HOST_DEVICE void operator()(Pixel p, Range channels) const {
    const int square = factor * factor;
    // Channels that are a square apart come from one pixel.
    for (int first = channels.begin; first < std::min(channels.end, channels.begin + square);
         ++first) {
      const int place = first % square;
      const Pixel source{p.n, p.h * factor + place / factor, p.w * factor + place % factor};
      for (int c = first, k = first / square; c < channels.end; c += square, ++k) {
        put(y, p, c, get(x, source, k));
      }
    }
  }
};

template <class Launcher>
void run(Launcher& launcher, const PixelShuffle& op, const Call& call) {
  if (op.spreads) {
    launcher.for_each(call.output(), SpreadPixels{call.operands[0], call.output(), op.factor});
  } else {
    launcher.for_each(call.output(), CollectPixels{call.operands[0], call.output(), op.factor});
  }
}

using PixelShuffleKernels = OpList<PixelShuffle>;

}  // namespace ooc::kernels
