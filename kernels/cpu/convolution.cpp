// Chooses among the convolution algorithms.
#include "kernels/cpu/convolution.h"

#include "graph/ops/arithmetic.h"
#include "kernels/cpu/kernels.h"
#include "kernels/cpu/launcher.h"

namespace ooc::kernels::cpu {

Bytes extra_scratch(const Op& op, Regions regions, Bytes tile_bytes) {
  const auto* convolution = op_cast<Convolution>(op);
  if (convolution == nullptr) return 0;
  const auto call = ConvolutionCall::of(*convolution, regions);
  if (const Bytes winograd = winograd_scratch(call, 2 * tile_bytes)) return winograd;
  if (const Bytes folded = folded_scratch(call, tile_bytes)) return folded;
  return unfolded_scratch(call, tile_bytes);
}

Effort effort(const Call& call, Regions regions) {
  const Op& op = *call.op;
  const Bytes scratch_bytes = call.scratch_bytes;
  constexpr double kGemmShare = 0.9;        // Of the speed of Winograd's products.
  constexpr double kStreamingShare = 0.65;  // Of the speed of a copy or a sum of two tensors.
  Effort total = Effort::of(op, regions);
  const auto* convolution = op_cast<Convolution>(op);
  if (convolution == nullptr) {
    if (op.name() != Add::kName && op.name() != Copy::kName) total.bytes /= kStreamingShare;
    return total;
  }
  if (const auto winograd =
          winograd_effort(ConvolutionCall::of(*convolution, regions), scratch_bytes)) {
    total.flops = 0;
    return total += *winograd;
  }
  total.flops /= kGemmShare;
  return total;
}

void Launcher::convolve(const Convolution& op, const Call& call) {
  constexpr std::int64_t kSmallestGemm = 8;  // In weights per tap and group.
  const auto convolution = ConvolutionCall::of(op, call);
  const Scratch scratch(call.scratch, call.scratch_bytes);
  if (try_winograd(convolution, scratch) || try_folded(convolution, scratch) ||
      try_unfolded(convolution, scratch) || try_depthwise(convolution))
    return;
  if (std::int64_t{convolution.x_group_size()} * convolution.y_group_size() >= kSmallestGemm) {
    convolve_by_taps(convolution);
  } else {
    Launcher launcher;
    convolve_directly(launcher, convolution);
  }
}

}  // namespace ooc::kernels::cpu
