#include "kernels/cuda/staging.h"

#include "graph/ops/arithmetic.h"
#include "kernels/cuda/functors.h"

namespace ooc::kernels::cuda {
namespace {

/// The box that cuDNN sees of one of the call's own three views.
Box box_for_cudnn(const ConvolutionCall& call, const View& operand) {
  return &operand == &call.x ? frame_of(call).box : operand.box();
}

bool is_staged(const Staging& staging, const ConvolutionCall& call, const View& operand) {
  return box_for_cudnn(call, operand) != operand.box() || !operand.is_dense(staging.layout) ||
         (&operand == &call.result() && call.accumulates && !staging.algorithm_can_add);
}

/// Where `from` has nothing, it counts as zeros.
void transfer(const View& from, const View& to, bool accumulates, cudaStream_t stream) {
  static const Fill zeros(0);
  static const Copy copy;
  static const Add add;
  const Box shared = to.box().within(from.box());
  if (!accumulates && shared != to.box()) launch_functors({&zeros, 1, {to}}, stream);
  if (shared.empty()) return;
  if (accumulates) {
    launch_functors({&add, 3, {to.part(shared), from.part(shared), to.part(shared)}}, stream);
  } else {
    launch_functors({&copy, 2, {from.part(shared), to.part(shared)}}, stream);
  }
}

}  // namespace

Bytes Staging::bytes(const ConvolutionCall& call) const {
  Bytes total = 0;
  for (const View* operand : {&call.x, &call.w, &call.y}) {
    if (is_staged(*this, call, *operand)) total += staging_room(box_for_cudnn(call, *operand));
  }
  return total;
}

bool Staging::holds_result(const ConvolutionCall& call) const {
  return is_staged(*this, call, call.result());
}

Outcome Staging::run(const ConvolutionCall& call, const Algorithm& algorithm, Scratch scratch,
                     cudaStream_t stream) const {
  std::optional<View> staged_result;
  const auto show = [&](const View& operand) {
    if (!is_staged(*this, call, operand)) return operand.data();
    const View staged =
        View::dense(reinterpret_cast<float*>(scratch.data()), box_for_cudnn(call, operand), layout);
    scratch = scratch.subspan(staging_room(staged.box()));
    if (&operand == &call.result()) {
      staged_result = staged;
    } else {
      transfer(operand, staged, false, stream);
    }
    return staged.data();
  };
  Addresses at{show(call.x), show(call.w), show(call.y)};
  at.workspace = scratch;
  Outcome outcome = algorithm.enqueue(at);
  if (staged_result && !outcome.failed()) {
    transfer(*staged_result, call.result(), call.accumulates, stream);
  }
  return outcome;
}

}  // namespace ooc::kernels::cuda
