#pragma once

#include "graph/ops/cross_entropy.h"
#include "kernels/functors/exponential.h"
#include "kernels/functors/sums.h"

namespace ooc::kernels {

template <class Launcher>
void run(Launcher& launcher, const CrossEntropy& op, const Call& call) {
  const LabelRule rule = op.rule;
  const View logits = call.operands[0];
  const View largest = call.operands[1];
  const View sum = call.operands[2];
  const View labels = call.operands[3];
  const View weights = call.operands[4];
  sum_pixels(launcher, call,
             [=] OOC_HOST_DEVICE(Pixel p, Range, Sum<Launcher> & loss, Sum<Launcher> & weight) {
               // A pixel is counted by the one piece of work that holds its label's channel.
               const auto label = static_cast<int>(*labels.at(p));
               if (!rule.counts(label) || !logits.box().c.contains(label)) return;
               const float below_largest = *largest.at(p) - logits.at(p)[label];
               loss[0] += weights.at(p)[label] * (below_largest + std::log(*sum.at(p)));
               weight[0] += weights.at(p)[label];
             });
}

template <class Launcher>
void run(Launcher& launcher, const CrossEntropyGradient& op, const Call& call) {
  const LabelRule rule = op.rule;
  const View logits = call.operands[0];
  const View largest = call.operands[1];
  const View sum = call.operands[2];
  const View labels = call.operands[3];
  const View weights = call.operands[4];
  const View gradient = call.operands[5];
  const View dx = call.output();
  launcher.map(dx.box(), [=] OOC_HOST_DEVICE(Pixel p, Range channels) {
    const auto label = static_cast<int>(*labels.at(p));
    const float scale = rule.counts(label) ? *gradient.data() * weights.at(p)[label] : 0;
    each(channels, [&](int c) {
      const float probability = exponential(logits.at(p)[c] - *largest.at(p)) / *sum.at(p);
      dx.at(p)[c] = scale * (c == label ? probability - 1 : probability);
    });
  });
}

OOC_HOST_DEVICE inline float over_second_sum(double numerator, const View& sums) {
  const double denominator = read_sum(sums, 1, 0);
  return denominator == 0 ? 0 : static_cast<float>(numerator / denominator);
}

template <class Launcher>
void run(Launcher& launcher, const Ratio& op, const Call& call) {
  const View sums = call.operands[0];
  const View y = call.output();
  const double factor = op.factor;
  launcher.map(y.box(), [=] OOC_HOST_DEVICE(Pixel, Range) {
    *y.data() = over_second_sum(factor * read_sum(sums, 0, 0), sums);
  });
}

template <class Launcher>
void run(Launcher& launcher, const RatioGradient& op, const Call& call) {
  const View gradient = call.operands[0];
  const View sums = call.operands[1];
  const View y = call.output();
  const double factor = op.factor;
  launcher.map(y.box(), [=] OOC_HOST_DEVICE(Pixel, Range) {
    *y.data() = over_second_sum(factor * *gradient.data(), sums);
  });
}

}  // namespace ooc::kernels
