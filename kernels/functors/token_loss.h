#pragma once

#include "graph/ops/token_loss.h"
#include "kernels/functors/exponential.h"

namespace ooc::kernels {

struct ReadLabelsLogit {
  Range classes;

  OOC_HOST_DEVICE void operator()(const float* logits, int label, float& picked) const {
    if (classes.contains(label)) picked = load(logits + (label - classes.begin));
  }
};

struct LogitSlope {
  static constexpr bool kIsCostly = true;
  OOC_HOST_DEVICE void operator()(float logit, int label, float largest, float of_sum,
                                  float of_picked, int channel, float& y) const {
    y = of_sum * exponential(logit - largest) + (channel == label ? of_picked : 0);
  }
};

template <class Launcher>
void run(Launcher& launcher, const PickLabel& /*op*/, const Call& call) {
  const View& logits = call.operands[0];
  AddressIn first_logit(logits);
  first_logit.strides.back() = 0;
  launcher.map(axes_of(call.output().shape()), ReadLabelsLogit{logits.box().c}, first_logit,
               ReadLabels(call.operands[1]), Update(call.output()));
}

template <class Launcher>
void run(Launcher& launcher, const LogitGradient& /*op*/, const Call& call) {
  const auto& views = call.operands;
  map_to(launcher, call, LogitSlope{}, Read(views[0]), ReadLabels(views[1]), Read(views[2]),
         Read(views[3]), Read(views[4]), positions_along(Axis::c, call.output().box()));
}

using TokenLossKernels = OpList<PickLabel, LogitGradient>;

}  // namespace ooc::kernels
