#pragma once

#include "graph/ops/updates.h"
#include "kernels/functors/functor.h"

namespace ooc::kernels {

struct OpenGate {
  View loss, squares, gate;
  double share, largest_norm;

  OOC_HOST_DEVICE void operator()(Pixel /*p*/, Range /*channels*/) const {
    constexpr double kNormFloor = 1e-6;  // PyTorch's.
    const double clip = largest_norm / (share * std::sqrt(get(squares)) + kNormFloor);
    const auto factor = static_cast<float>(clip < 1 ? share * clip : share);
    put(gate, {}, 0, is_finite(get(loss)) && is_finite(get(squares)) ? factor : NAN);
  }
};

struct SetState {
  OOC_HOST_DEVICE void operator()(float x, float /*gate*/, float& state) const { state = x; }
};

struct AddToState {
  OOC_HOST_DEVICE void operator()(float x, float /*gate*/, float& state) const { state += x; }
};

/// Maps the first two inputs of an update, and then the state.
template <class Launcher, class Functor, class... State>
void update_state(Launcher& launcher, const Call& call, const Functor& functor,
                  const State&... state) {
  launcher.map(axes_of(call.output().shape()), functor, Read(call.operands[0]),
               GateOperand(call.operands[1]), state...);
}

template <class Launcher>
void run(Launcher& launcher, const Gate& op, const Call& call) {
  launcher.for_each(call.output(), OpenGate{call.operands[0], call.operands[1], call.output(),
                                            1.0 / call.step.batch, op.largest_norm});
}

template <class Launcher>
void run(Launcher& launcher, const Assign& /*op*/, const Call& call) {
  update_state(launcher, call, SetState{}, Write(call.output()));
}

template <class Launcher>
void run(Launcher& launcher, const Accumulate& /*op*/, const Call& call) {
  if (call.step.batch == 1) return run(launcher, Assign(), call);
  update_state(launcher, call, AddToState{}, Update(call.output()));
}

using UpdatesKernels = OpList<Gate, Assign, Accumulate>;

}  // namespace ooc::kernels
