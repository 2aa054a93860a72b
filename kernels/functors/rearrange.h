#pragma once

#include "graph/ops/rearrange.h"
#include "kernels/functors/functor.h"

namespace ooc::kernels {

struct Element {
  Pixel pixel;
  int channel = 0;
};

// Where an element of a Reshape's result comes from.
struct AnywhereInSample {
  Shape from, to;
  Permutation order;

  OOC_HOST_DEVICE Element operator()(Pixel p, int c) const {
    const std::int64_t index = order.source_of((std::int64_t{c} * to.h + p.h) * to.w + p.w);
    const std::int64_t row = index / from.w;
    return {{p.n, static_cast<int>(row % from.h), static_cast<int>(index % from.w)},
            static_cast<int>(row / from.h)};
  }
};

struct WithinPixel {
  Permutation order;

  OOC_HOST_DEVICE Element operator()(Pixel p, int c) const {
    return {p, static_cast<int>(order.source_of(c))};
  }
};

template <class Source>
struct MoveElements {
  View x, y;
  bool accumulates;
  Source source_of;

  OOC_HOST_DEVICE void operator()(Pixel p, Range channels) const {
    for (int c = channels.begin; c < channels.end; ++c) {
      const Element source = source_of(p, c);
      if (x.box().h.contains(source.pixel.h) && x.box().c.contains(source.channel)) {
        put(y, p, c, get(x, source.pixel, source.channel));
      } else if (!accumulates) {
        put(y, p, c, 0);
      }
    }
  }
};

template <class Launcher>
void run(Launcher& launcher, const Reshape& op, const Call& call) {
  constexpr int kDivisionsCost = 8;
  const auto move = [&](auto source) {
    launcher.for_each(
        call.output(),
        MoveElements<decltype(source)>{call.operands[0], call.output(), call.accumulates, source},
        kDivisionsCost);
  };
  if (op.keeps_pixels()) {
    move(WithinPixel{op.order.of_runs(std::int64_t{op.to.h} * op.to.w)});
  } else {
    move(AnywhereInSample{op.from, op.to, op.order});
  }
}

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

}  // namespace ooc::kernels
