#pragma once

#include "graph/ops/rearrange.h"
#include "kernels/functors/functor.h"

namespace ooc::kernels {

template <class Launcher>
void run(Launcher& launcher, const Reshape& op, const Call& call) {
  const Shape from = op.from;
  const Shape to = op.to;
  const View x = call.operands[0];
  const View y = call.output();
  const bool accumulates = call.accumulates;
  constexpr int kDivisionsCost = 8;
  launcher.map(
      y.box(),
      [=] OOC_HOST_DEVICE(Pixel p, Range channels) {
        for (int c = channels.begin; c < channels.end; ++c) {
          const std::int64_t index = (std::int64_t{c} * to.h + p.h) * to.w + p.w;
          const std::int64_t row = index / from.w;
          const Pixel source{p.n, static_cast<int>(row % from.h), static_cast<int>(index % from.w)};
          const auto channel = static_cast<int>(row / from.h);
          if (x.box().h.contains(source.h) && x.box().c.contains(channel)) {
            y.at(p)[c] = x.at(source)[channel];
          } else if (!accumulates) {
            y.at(p)[c] = 0;
          }
        }
      },
      kDivisionsCost);
}

template <class Launcher>
void spread_pixels(Launcher& launcher, int factor, View x, View y) {
  launcher.map(y.box(), [=] OOC_HOST_DEVICE(Pixel p, Range channels) {
    const float* source = x.at({p.n, p.h / factor, p.w / factor});
    const int place = p.h % factor * factor + p.w % factor;
    if (factor == 2) {  // The usual one, which vectorises once it is a constant.
      each(channels, [&](int c) { y.at(p)[c] = (source + place)[std::int64_t{4} * c]; });
    } else {
      each(channels, [&](int c) { y.at(p)[c] = source[c * factor * factor + place]; });
    }
  });
}

template <class Launcher>
void collect_pixels(Launcher& launcher, int factor, View x, View y) {
  launcher.map(y.box(), [=] OOC_HOST_DEVICE(Pixel p, Range channels) {
    const int square = factor * factor;
    // Channels that are a square apart come from one pixel.
    for (int first = channels.begin; first < std::min(channels.end, channels.begin + square);
         ++first) {
      const int place = first % square;
      const float* source =
          x.at({p.n, p.h * factor + place / factor, p.w * factor + place % factor});
      for (int c = first, k = first / square; c < channels.end; c += square, ++k) {
        y.at(p)[c] = source[k];
      }
    }
  });
}

template <class Launcher>
void run(Launcher& launcher, const PixelShuffle& op, const Call& call) {
  if (op.spreads) {
    spread_pixels(launcher, op.factor, call.operands[0], call.output());
  } else {
    collect_pixels(launcher, op.factor, call.operands[0], call.output());
  }
}

}  // namespace ooc::kernels
