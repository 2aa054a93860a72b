// What the CUDA kernels want of a plan. Free of CUDA, so that any machine can plan for a card.
#pragma once

#include "graph/ops/matmul.h"
#include "kernels/cuda/frame.h"

namespace ooc::kernels::cuda {

inline constexpr int kAmpere = 80;
inline constexpr int kHopper = 90;

/// cuBLAS needs this much to rule out allocation failures.
inline constexpr Bytes kLeastWorkspace = 16 * kKiB;
/// Past these, it gains nothing.
inline constexpr Bytes kCublasWorkspace = 4 * kMiB;
inline constexpr Bytes kHopperCublasWorkspace = 32 * kMiB;

/// See Target::extra_scratch.
inline Bytes extra_scratch(const Op& op, Regions regions, Layout layout, Bytes workspace_bytes) {
  const Bytes for_cublas = std::clamp(workspace_bytes, kLeastWorkspace, kCublasWorkspace);
  const auto* convolution = op_cast<Convolution>(op);
  if (convolution == nullptr) return op.name() == MatMul::kName ? for_cublas : 0;
  const auto call = ConvolutionCall::of(*convolution, regions, layout);
  if (goes_to_cublas(call)) return for_cublas;
  return staging_bytes(call, layout) + std::max(workspace_bytes, kLeastWorkspace);
}

/// See Target::ample_scratch. Unfused Winograd F(4x4, 3x3) turns each 4 by 4 block of both images,
/// and each 3 by 3 filter, into 6 by 6 numbers.
inline Bytes ample_scratch(const Op& op, Regions regions, Layout layout, int architecture) {
  const Bytes for_cublas = architecture >= kHopper ? kHopperCublasWorkspace : 0;
  const auto* convolution = op_cast<Convolution>(op);
  if (convolution == nullptr) return op.name() == MatMul::kName ? for_cublas : 0;
  const auto call = ConvolutionCall::of(*convolution, regions, layout);
  if (goes_to_cublas(call)) return for_cublas;
  const auto suits = [](const Window& window) {
    return window.size == 3 && window.stride == 1 && window.dilation == 1;
  };
  if (!suits(call.rows) || !suits(call.columns) || call.groups() != 1) return 0;
  const Shape band =
      call.pass == Convolution::Pass::input_gradient ? call.x.shape() : call.y.shape();
  const Shape blocks{band.n, ceil_div(band.h, 4), ceil_div(band.w, 4),
                     call.x.shape().c + call.y.shape().c};
  return staging_bytes(call, layout) + 36 * blocks.bytes() + 4 * call.w.box().bytes();
}

/// The fewest windows, `y` among them, that some padding on both sides of `x` yields.
constexpr Range symmetric_windows(const Window& window, Range x, Range y) {
  for (int first = y.begin;; --first) {
    const int padding = x.begin - window.x_at(first, 0);
    const int room = x.size() + 2 * padding - window.span();
    const int end = first + room / window.stride + 1;
    if (padding >= 0 && room >= 0 && end >= y.end) return {first, end};
  }
}

/// See Target::padded_region. With these, cuDNN's one padding per axis serves, and nothing is
/// staged.
inline Box padded_region(const Op& op, Regions regions, std::size_t input) {
  Box box = regions[input];
  const auto* convolution = op_cast<Convolution>(op);
  if (convolution == nullptr) return box;
  const auto call = ConvolutionCall::of(*convolution, regions);
  if (input == convolution->x()) {
    const Box frame = frame_of(call).box;
    box.h = frame.h;
    box.w = {std::min(frame.w.begin, box.w.begin), std::max(frame.w.end, box.w.end)};
  } else if (input == convolution->y() && call.pass == Convolution::Pass::input_gradient) {
    box.h = symmetric_windows(call.rows, call.x.box().h, box.h);
    box.w = symmetric_windows(call.columns, call.x.box().w, box.w);
  }
  return box;
}

}  // namespace ooc::kernels::cuda
