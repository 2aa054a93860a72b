#pragma once

#include "graph/shape.h"

namespace ooc {

/// A sliding window along one axis, from positions of x (before it) to positions of y (after it).
struct Window {
  int size = 1;
  int stride = 1;
  int dilation = 1;
  int padding = 0;  ///< Before the first position. That after the last follows from y's size.

  [[nodiscard]] constexpr int span() const { return (size - 1) * dilation + 1; }

  /// The position of x under one tap of the window at `y`. It may lie in the padding.
  [[nodiscard]] constexpr int x_at(int y, int tap) const {
    return y * stride - padding + tap * dilation;
  }
  /// From the first to the last position of x under these windows, padding included.
  [[nodiscard]] constexpr Range x_under(Range y) const {
    return {x_at(y.begin, 0), x_at(y.end - 1, 0) + span()};
  }
  /// The windows that reach into `x`, whether y has them or not.
  [[nodiscard]] constexpr Range y_over(Range x) const {
    return {round_up(x.begin + padding - span() + 1), round_up(x.end + padding)};
  }
  /// The windows that have this tap inside `x`.
  [[nodiscard]] constexpr Range y_with_tap_in(Range x, int tap) const {
    const int shift = padding - tap * dilation;
    return {round_up(x.begin + shift), round_up(x.end + shift)};
  }
  [[nodiscard]] constexpr bool is_identity() const {
    return size == 1 && stride == 1 && padding == 0;
  }

 private:
  [[nodiscard]] constexpr int round_up(int position) const {
    if (stride == 1) return position;
    return position > 0 ? ceil_div(position, stride) : position / stride;
  }
};

}  // namespace ooc
