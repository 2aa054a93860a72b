#pragma once

#include "graph/ops/reduction.h"
#include "kernels/functors/sums.h"

namespace ooc::kernels {

template <class Launcher>
void run(Launcher& launcher, const ChannelSum& /*op*/, const Call& call) {
  const View x = call.operands[0];
  sum_pixels(launcher, call,
             [=] OOC_HOST_DEVICE(Pixel p, Range channels, Sum<Launcher> & sum, Sum<Launcher>&) {
               each(channels, [&](int c) { sum[c] += x.at(p)[c]; });
             });
}

template <class Launcher>
void run(Launcher& launcher, const GroupSums& op, const Call& call) {
  const View sums = call.operands[0];
  const View totals = call.output();
  const int size = op.size;
  const bool accumulates = call.accumulates;
  launcher.map(
      each_sum_of(totals),
      [=] OOC_HOST_DEVICE(Pixel sum, Range groups) {
        for (int group = groups.begin; group < groups.end; ++group) {
          const Range members = Range{group, group + 1}.refined(size).within(sums.box().c);
          double total = accumulates ? read_sum(totals, sum.w, group, sum.n) : 0;
          for (int c = members.begin; c < members.end; ++c) {
            total += read_sum(sums, sum.w, c, sum.n);
          }
          write_sum(totals, sum, group, total);
        }
      },
      size);
}

template <class Launcher>
void run(Launcher& launcher, const ScaledSum& op, const Call& call) {
  const View sums = call.operands[0];
  const View y = call.output();
  const double factor = op.factor;
  launcher.map(y.box(), [=] OOC_HOST_DEVICE(Pixel p, Range channels) {
    each(channels,
         [&](int c) { y.at(p)[c] = static_cast<float>(factor * read_sum(sums, 0, c, p.n)); });
  });
}

struct Summing {
  using Total = double;
  static constexpr Total kEmpty = 0;
  OOC_HOST_DEVICE static Total with(Total total, float term) { return total + term; }
};

struct Maximizing {
  using Total = float;
  static constexpr Total kEmpty = -HUGE_VALF;
  OOC_HOST_DEVICE static Total with(Total total, float term) { return larger(total, term); }
};

template <class Rule>
struct ReduceAxes {
  View x, y;
  bool accumulates;

  OOC_HOST_DEVICE void operator()(Pixel p, Range channels) const {
    // Where y's region has one position, x's has just that one too, or else is reduced.
    const auto terms = [](Range of_x, Range of_y, int position) {
      return of_y.size() == 1 ? of_x : Range{position, position + 1};
    };
    const Box& from = x.box();
    const Box& to = y.box();
    const Box pixels{terms(from.n, to.n, p.n), terms(from.h, to.h, p.h), terms(from.w, to.w, p.w)};
    for (int c = channels.begin; c < channels.end; ++c) {
      const Range sources = terms(from.c, to.c, c);
      typename Rule::Total total = Rule::kEmpty;
      if (accumulates) total = y.at(p)[c];
      Pixel pixel{pixels.n.begin, pixels.h.begin, pixels.w.begin};
      for (; pixel.n < pixels.n.end; advance(pixel, pixels)) {
        for (int k = sources.begin; k < sources.end; ++k) total = Rule::with(total, x.at(pixel)[k]);
      }
      y.at(p)[c] = static_cast<float>(total);
    }
  }
};

template <class Rule, class Launcher>
void reduce_axes(Launcher& launcher, const Call& call) {
  const View x = call.operands[0];
  const View y = call.output();
  launcher.map(y.box(), ReduceAxes<Rule>{x, y, call.accumulates},
               static_cast<int>(x.shape().elements() / y.shape().elements()));
}

template <class Launcher>
void run(Launcher& launcher, const AxisSum& /*op*/, const Call& call) {
  reduce_axes<Summing>(launcher, call);
}

template <class Launcher>
void run(Launcher& launcher, const AxisMaximum& /*op*/, const Call& call) {
  reduce_axes<Maximizing>(launcher, call);
}

}  // namespace ooc::kernels
