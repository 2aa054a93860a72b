#pragma once

#include "graph/ops/dice.h"
#include "kernels/functors/sums.h"

namespace ooc::kernels {

/// Labels as one-hot vectors, or numbers as they are.
struct DiceTarget {
  LabelRule rule;

  [[nodiscard]] OOC_HOST_DEVICE bool counts(int label) const { return rule.counts(label); }
  OOC_HOST_DEVICE static bool counts(float /*number*/) { return true; }
  OOC_HOST_DEVICE static float value(int label, int channel) {
    return static_cast<float>(label == channel);
  }
  OOC_HOST_DEVICE static float value(float number, int /*channel*/) { return number; }
};

/// Calls `launch` with the operand for labels or for numbers.
template <class Launch>
void with_dice_target(const View& target, const Launch& launch) {
  target.box().type == ElementType::i32 ? launch(ReadLabels(target)) : launch(Read(target));
}

struct DiceTerms {
  static constexpr int kTotals = 2;
  DiceTarget target;

  template <class Sum, class Stored>
  OOC_HOST_DEVICE void operator()(Sum& both, Sum& either, float x, Stored stored,
                                  int channel) const {
    const float wanted = DiceTarget::value(stored, channel);
    both.add(target.counts(stored) ? x * wanted : 0);
    either.add(target.counts(stored) ? x + wanted : 0);
  }
};

struct DiceTermsDerivative {
  DiceTarget target;

  template <class Stored>
  OOC_HOST_DEVICE void operator()(Stored stored, int channel, float of_both, float of_either,
                                  float& dx) const {
    dx = target.counts(stored) ? of_both * DiceTarget::value(stored, channel) + of_either : 0;
  }
};

struct DiceScore {
  OOC_HOST_DEVICE DiceScore(const View& sums, int channel, double smooth)
      : divisor(read_sum(sums, 1, channel) + smooth),
        value((2 * read_sum(sums, 0, channel) + smooth) / divisor) {}

  double divisor, value;
};

struct DiceLoss {
  View sums, y;
  double smooth;

  OOC_HOST_DEVICE void operator()(Pixel p, Range channels) const {
    each(channels,
         [&](int c) { put(y, p, c, static_cast<float>(1 - DiceScore(sums, c, smooth).value)); });
  }
};

struct DiceLossDerivative {
  View sums, dy, gradient;
  double smooth;

  OOC_HOST_DEVICE void operator()(Pixel p, Range channels) const {
    each(channels, [&](int c) {
      const DiceScore score(sums, c, smooth);
      const double share = get(dy, p, c) / score.divisor;
      put(gradient, {0, 0, 0}, c, static_cast<float>(-2 * share));
      put(gradient, {0, 0, 1}, c, static_cast<float>(score.value * share));
    });
  }
};

template <class Launcher>
void run(Launcher& launcher, const DiceSums& op, const Call& call) {
  const View& x = call.operands[0];
  with_dice_target(call.operands[1], [&](const auto& target) {
    sum_pixels(launcher, call, x.shape(), DiceTerms{{op.rule}}, Read(x), target,
               positions_along(Axis::c, x.box()));
  });
}

template <class Launcher>
void run(Launcher& launcher, const DiceSumsGradient& op, const Call& call) {
  const View& gradient = call.operands[1];
  with_dice_target(call.operands[0], [&](const auto& target) {
    map_to(launcher, call, DiceTermsDerivative{{op.rule}}, target,
           positions_along(Axis::c, call.output().box()), Parameter(gradient.column(0)),
           Parameter(gradient.column(1)));
  });
}

template <class Launcher>
void run(Launcher& launcher, const Dice& op, const Call& call) {
  launcher.for_each(call.output(), DiceLoss{call.operands[0], call.output(), op.smooth});
}

template <class Launcher>
void run(Launcher& launcher, const DiceGradient& op, const Call& call) {
  const View& dy = call.operands[1];
  launcher.for_each(dy, DiceLossDerivative{call.operands[0], dy, call.output(), op.smooth});
}

using DiceKernels = OpList<DiceSums, DiceSumsGradient, Dice, DiceGradient>;

}  // namespace ooc::kernels
