// Each functor takes the gradient, the gate and the weight, and then only the state that its
// settings need.
#pragma once

#include "graph/ops/optimizers.h"
#include "kernels/functors/updates.h"

namespace ooc::kernels {

OOC_HOST_DEVICE inline float slope_of(Objective objective, float gradient, float gate,
                                      float weight) {
  return objective.sign * gate * gradient + objective.weight_decay * weight;
}

struct SgdStep {
  Objective objective;
  float rate, momentum, intake, slope_share, speed_share;

  OOC_HOST_DEVICE void operator()(float gradient, float gate, float& weight) const {
    weight -= rate * slope_of(objective, gradient, gate, weight);
  }
  OOC_HOST_DEVICE void operator()(float gradient, float gate, float& weight,
                                  float& velocity) const {
    const float slope = slope_of(objective, gradient, gate, weight);
    const float speed = momentum * velocity + intake * slope;
    velocity = speed;
    weight -= rate * (slope_share * slope + speed_share * speed);
  }
};

struct AdamStep {
  Objective objective;
  float rate, correction, mean_intake, square_intake, kept, eps;

  /// `largest` is there with amsgrad.
  template <class... Largest>
  OOC_HOST_DEVICE void operator()(float gradient, float gate, float& weight, float& mean,
                                  float& square, Largest&... largest) const {
    const float old = weight;
    const float slope = slope_of(objective, gradient, gate, old);
    const float new_mean = mean += mean_intake * (slope - mean);
    float divisor = square += square_intake * (slope * slope - square);
    ((divisor = largest = largest < divisor ? divisor : largest), ...);
    weight = kept * old - rate * new_mean / (std::sqrt(divisor) * correction + eps);
  }
};

template <bool kCentered, bool kHasMomentum>
struct RmsPropStep {
  Objective objective;
  float rate, intake, momentum, eps;

  /// `more` is the mean if centred, and then the velocity with momentum.
  template <class... More>
  OOC_HOST_DEVICE void operator()(float gradient, float gate, float& weight, float& square,
                                  More&... more) const {
    const std::array<float*, sizeof...(More)> state{&more...};
    const float slope = slope_of(objective, gradient, gate, weight);
    float variance = square += intake * (slope * slope - square);
    if constexpr (kCentered) {
      const float mean = *state.front() += intake * (slope - *state.front());
      variance = std::max(variance - mean * mean, 0.0F);
    }
    float speed = slope / (std::sqrt(variance) + eps);
    if constexpr (kHasMomentum) speed = *state.back() = momentum * *state.back() + speed;
    weight -= rate * speed;
  }
};

/// Updates the call's first `kCount` outputs.
template <std::size_t kCount, class Launcher, class Functor>
void descend(Launcher& launcher, const Call& call, const Functor& functor) {
  [&]<std::size_t... kOutput>(std::index_sequence<kOutput...>) {
    update_state(launcher, call, functor, Update(call.operands[2 + kOutput])...);
  }
  (std::make_index_sequence<kCount>{});
}

template <class Launcher>
void run(Launcher& launcher, const Sgd& op, const Call& call) {
  const SgdSettings& sgd = op.settings;
  const auto momentum = static_cast<float>(call.step.momentum.value_or(sgd.momentum));
  const SgdStep step{.objective = sgd.objective,
                     .rate = static_cast<float>(call.step.rate_of(sgd.objective.group)),
                     .momentum = momentum,
                     .intake = call.step.step == 1 ? 1 : 1 - sgd.dampening,
                     .slope_share = sgd.nesterov ? 1.0F : 0,
                     .speed_share = sgd.nesterov ? momentum : 1};
  sgd.momentum == 0 ? descend<1>(launcher, call, step) : descend<2>(launcher, call, step);
}

template <class Launcher>
void run(Launcher& launcher, const Adam& op, const Call& call) {
  const AdamSettings& adam = op.settings;
  const auto count = static_cast<double>(call.step.step);
  const double rate = call.step.rate_of(adam.objective.group);
  const double beta1 = call.step.momentum.value_or(adam.beta1);
  const AdamStep step{
      .objective = adam.objective,
      .rate = static_cast<float>(rate / (1 - std::pow(beta1, count))),
      .correction = static_cast<float>(1 / std::sqrt(1 - std::pow(adam.beta2, count))),
      .mean_intake = static_cast<float>(1 - beta1),
      .square_intake = static_cast<float>(1 - adam.beta2),
      .kept = static_cast<float>(1 - rate * adam.decoupled_decay),
      .eps = adam.eps};
  adam.amsgrad ? descend<4>(launcher, call, step) : descend<3>(launcher, call, step);
}

template <bool kCentered, bool kHasMomentum, class Launcher>
void run_rmsprop(Launcher& launcher, const RmsPropSettings& rms, const Call& call) {
  descend<2 + int{kCentered} + int{kHasMomentum}>(
      launcher, call,
      RmsPropStep<kCentered, kHasMomentum>{
          rms.objective, static_cast<float>(call.step.rate_of(rms.objective.group)),
          static_cast<float>(1 - rms.alpha),
          static_cast<float>(call.step.momentum.value_or(rms.momentum)), rms.eps});
}

template <class Launcher>
void run(Launcher& launcher, const RmsProp& op, const Call& call) {
  const RmsPropSettings& rms = op.settings;
  if (rms.momentum > 0) {
    if (rms.centered) return run_rmsprop<true, true>(launcher, rms, call);
    return run_rmsprop<false, true>(launcher, rms, call);
  }
  if (rms.centered) return run_rmsprop<true, false>(launcher, rms, call);
  run_rmsprop<false, false>(launcher, rms, call);
}

using OptimizersKernels = OpList<Sgd, Adam, RmsProp>;

}  // namespace ooc::kernels
