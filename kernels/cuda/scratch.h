// What the CUDA kernels want of a plan. Free of CUDA, so that any machine can plan for a card.
#pragma once

#include "kernels/cuda/frame.h"

namespace ooc::kernels::cuda {

inline bool goes_to_cublas(const ConvolutionCall& call) {
  return call.is_matrix_product() && call.groups() == 1;
}

constexpr Bytes staging_room(const Box& box) { return align_up(box.bytes(), 256); }

/// For the copies that cuDNN is shown: all three operands if `planar`, and else x if it is padded.
inline Bytes staging_bytes(const ConvolutionCall& call, bool planar) {
  const Box x = frame_of(call).box;
  if (planar) return staging_room(x) + staging_room(call.w.box()) + staging_room(call.y.box());
  return x == call.x.box() ? 0 : staging_room(x);
}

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
  return staging_bytes(call, true) + std::max(2 * tile_bytes, kLeastWorkspace);
}

}  // namespace ooc::kernels::cuda
