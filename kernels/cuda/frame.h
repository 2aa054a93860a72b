// cuDNN pads both sides of an image alike, but a band at an edge has padding on one side only.
// This is the arithmetic that bridges the two, free of CUDA so that it can be tested anywhere.
#pragma once

#include <optional>

#include "kernels/convolution_call.h"

namespace ooc::kernels::cuda {

/// How to show x to a library that takes one padding per axis.
struct Frame {
  Box box;  ///< Either x's own, or one that has the padding spelled out and must be staged.
  int row_padding = 0;
  int column_padding = 0;
};

/// The padding that, on both sides of `x`, yields exactly the windows `y`.
constexpr std::optional<int> symmetric_padding(const Window& window, Range x, Range y) {
  const int padding = x.begin - window.x_under(y).begin;
  const int room = x.size() + 2 * padding - window.span();
  if (padding < 0 || room < 0 || room / window.stride + 1 != y.size()) return {};
  return padding;
}

constexpr Frame frame_of(const ConvolutionCall& call) {
  const Box& x = call.x.box();
  const Box& y = call.y.box();
  const auto rows = symmetric_padding(call.rows, x.h, y.h);
  const auto columns = symmetric_padding(call.columns, x.w, y.w);
  return {
      {x.n, rows ? x.h : call.rows.x_under(y.h), columns ? x.w : call.columns.x_under(y.w), x.c},
      rows.value_or(0),
      columns.value_or(0)};
}

/// That of the operands. Where they are dense in both, it is channels last.
constexpr Layout layout_of(const ConvolutionCall& call) {
  return call.is_dense(Layout::channels_last) ? Layout::channels_last : Layout::channels_first;
}

/// cuBLAS takes a 1x1 convolution whose pixels, of all samples, are one axis of a matrix.
constexpr bool goes_to_cublas(const ConvolutionCall& call) {
  return call.is_matrix_product() && call.groups() == 1 &&
         (call.is_dense(Layout::channels_last) || call.x.shape().n == 1);
}

constexpr Bytes staging_room(const Box& box) { return align_up(box.bytes(), 256); }

/// For the copies that cuDNN is shown in place of the operands that it cannot use where they lie.
constexpr Bytes staging_bytes(const ConvolutionCall& call, Layout layout) {
  const auto room = [&](const View& view, const Box& shown) {
    return shown == view.box() && view.is_dense(layout) ? 0 : staging_room(shown);
  };
  return room(call.x, frame_of(call).box) + room(call.w, call.w.box()) + room(call.y, call.y.box());
}

}  // namespace ooc::kernels::cuda
