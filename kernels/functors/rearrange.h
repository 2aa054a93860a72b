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
        y.at(p)[c] = x.at(source.pixel)[source.channel];
      } else if (!accumulates) {
        y.at(p)[c] = 0;
      }
    }
  }
};

template <class Launcher>
void run(Launcher& launcher, const Reshape& op, const Call& call) {
  constexpr int kDivisionsCost = 8;
  const auto move = [&](auto source) {
    launcher.map(
        call.output().box(),
        MoveElements<decltype(source)>{call.operands[0], call.output(), call.accumulates, source},
        kDivisionsCost);
  };
  if (op.keeps_pixels()) {
    move(WithinPixel{op.order.of_runs(std::int64_t{op.to.h} * op.to.w)});
  } else {
    move(AnywhereInSample{op.from, op.to, op.order});
  }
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
