// What the CUDA kernels want of a plan. Free of CUDA, so that any machine can plan for a card.
#pragma once

#include "kernels/cuda/frame.h"

namespace ooc::kernels::cuda {

/// See Target::extra_scratch.
inline Bytes extra_scratch(const Op& op, Regions regions, Bytes tile_bytes) {
  // cuBLAS needs the smaller size to rule out allocation failures, and gains nothing past the
  // larger.
  constexpr Bytes kLeastWorkspace = 16 * kKiB;
  constexpr Bytes kMostCublasWorkspace = 4 * kMiB;
  const auto* convolution = op_cast<Convolution>(op);
  if (convolution == nullptr) return 0;
  const auto call = ConvolutionCall::of(*convolution, regions);
  if (goes_to_cublas(call)) return std::clamp(tile_bytes, kLeastWorkspace, kMostCublasWorkspace);
  // A method that does not transpose has that room too as its workspace.
  return staging_bytes(call, Layout::channels_first) + std::max(2 * tile_bytes, kLeastWorkspace);
}

}  // namespace ooc::kernels::cuda
