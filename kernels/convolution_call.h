#pragma once

#include "graph/ops/convolution.h"
#include "kernels/call.h"

namespace ooc::kernels {

/// A convolution launch, by role instead of by position. All three views are dense, in
/// one layout.
struct ConvolutionCall {
  Convolution::Pass pass = Convolution::Pass::forward;
  Window rows, columns;
  View x, w, y;
  bool accumulates = false;
  Window planes = {};  ///< Only Winograd's algorithm on the CPU takes volumes.

  static ConvolutionCall of(const Convolution& op, const Call& call) {
    return {op.pass,
            op.geometry.rows,
            op.geometry.columns,
            call.operands[op.x()],
            call.operands[op.w()],
            call.operands[op.y()],
            call.accumulates,
            op.geometry.planes.value_or(Window{})};
  }
  /// With no data, for asking about sizes.
  static ConvolutionCall of(const Convolution& op, Regions regions,
                            Layout layout = Layout::channels_last) {
    Call call;
    for (std::size_t i = 0; i < regions.size(); ++i)
      call.operands[i] = View::dense(nullptr, regions[i], layout);
    return of(op, call);
  }

  [[nodiscard]] constexpr bool is_dense(Layout layout) const {
    return x.is_dense(layout) && w.is_dense(layout) && y.is_dense(layout);
  }
  [[nodiscard]] constexpr const View& result() const {
    if (pass == Convolution::Pass::forward) return y;
    return pass == Convolution::Pass::input_gradient ? x : w;
  }
  [[nodiscard]] constexpr int taps() const { return rows.size * columns.size; }
  /// In this launch, which may hold only some of the layer's.
  [[nodiscard]] constexpr int groups() const { return x.shape().c / w.shape().c; }
  [[nodiscard]] constexpr int x_group_size() const { return w.shape().c; }
  [[nodiscard]] constexpr int y_group_size() const { return y.shape().c / groups(); }
  /// Whether it is a plain product of matrices, pixels by channels.
  [[nodiscard]] constexpr bool is_matrix_product() const {
    return rows.is_identity() && columns.is_identity() && x.box().h == y.box().h &&
           x.box().w == y.box().w;
  }

  constexpr void store(float& to, float sum) const { to = accumulates ? to + sum : sum; }
  /// What to add to a channel of the filter to get the one of x that it meets under `y_channel`.
  [[nodiscard]] constexpr int x_channel_shift(int y_channel) const {
    const int group = (y_channel - y.box().c.begin) / y_group_size();
    return x.box().c.begin + group * x_group_size() - w.box().c.begin;
  }
};

}  // namespace ooc::kernels
