// Chooses among the convolution algorithms.
#include "kernels/cpu/convolution.h"

#include "graph/ops/arithmetic.h"
#include "kernels/cpu/kernels.h"
#include "kernels/cpu/launcher.h"
#include "kernels/cpu/panels.h"
#include "ooc/error.h"

namespace ooc::kernels::cpu {

Bytes extra_scratch(const Op& op, Regions regions, Bytes tile_bytes) {
  const auto* convolution = op_cast<Convolution>(op);
  if (convolution == nullptr) return 0;
  const auto call = ConvolutionCall::of(*convolution, regions);
  if (const Bytes winograd = winograd_scratch(call, 2 * tile_bytes)) return winograd;
  if (convolution->geometry.planes) return 0;
  if (const Bytes folded = folded_scratch(call, tile_bytes)) return folded;
  return unfolded_scratch(call, tile_bytes);
}

Effort effort(const Call& call, Regions regions) {
  // Fitted to `ooc-bench-launches` on U-Nets of 8 and of 64 channels.
  constexpr double kStreamingShare = 0.6;  // Of the speed of a sum of two tensors.
  constexpr double kBytesPerPixel = 68;    // What starting on a pixel's channels costs.
  const Op& op = *call.op;
  Effort total = Effort::of(op, regions);
  const auto* convolution = op_cast<Convolution>(op);
  if (convolution == nullptr) {
    std::int64_t pixels = 0;
    for (const Box& region : regions) pixels = std::max(pixels, region.shape().pixels());
    total.bytes += kBytesPerPixel * static_cast<double>(pixels);
    if (op.name() != Add::kName) total.bytes /= kStreamingShare;
    return total;
  }
  const auto operands = ConvolutionCall::of(*convolution, regions);
  if (const auto winograd = winograd_effort(operands, call.scratch_bytes)) {
    total.flops = 0;
    return total += *winograd;
  }
  // Each tap visits each pixel of y, and few channels do not hide what a visit costs.
  const auto visits = static_cast<double>(operands.y.shape().pixels() * operands.taps());
  if (operands.groups() == 1 &&
      std::min(operands.x.shape().c, operands.y.shape().c) < kPanelColumns) {
    total.bytes += 2 * kBytesPerPixel * visits;
  }
  return total;
}

void Launcher::convolve(const Convolution& op, const Call& call) {
  constexpr std::int64_t kSmallestGemm = 8;  // In weights per tap and group.
  const auto convolution = ConvolutionCall::of(op, call);
  const Scratch scratch(call.scratch, call.scratch_bytes);
  if (try_winograd(convolution, scratch)) return;
  if (op.geometry.planes) throw InternalError("a convolution of volumes lacks its scratch");
  if (try_folded(convolution, scratch) || try_unfolded(convolution, scratch) ||
      try_depthwise(convolution))
    return;
  if (std::int64_t{convolution.x_group_size()} * convolution.y_group_size() >= kSmallestGemm) {
    convolve_by_taps(convolution);
  } else {
    Launcher launcher;
    convolve_directly(launcher, convolution);
  }
}

}  // namespace ooc::kernels::cpu
