#pragma once

#include "graph/op.h"

namespace ooc {

/// Along one axis, the evenly spaced positions of x that a slice y takes.
struct Steps {
  int start = 0;
  int step = 1;  ///< May be negative.

  [[nodiscard]] constexpr int x_at(int y) const { return start + y * step; }
  /// Negative for a position between two steps. It may lie outside y.
  [[nodiscard]] constexpr int y_at(int x) const {
    if (step == 1) return x - start;
    return (x - start) % step == 0 ? (x - start) / step : -1;
  }
  [[nodiscard]] constexpr Range x_under(Range y) const {
    return spanning(x_at(y.begin), x_at(y.end - 1));
  }
  /// Holds every position that takes one of these. It may reach beyond y.
  [[nodiscard]] constexpr Range y_over(Range x) const {
    return spanning((x.begin - start) / step, (x.end - 1 - start) / step);
  }

 private:
  static constexpr Range spanning(int a, int b) { return {std::min(a, b), std::max(a, b) + 1}; }
};

struct SliceGeometry {
  Steps rows, columns, channels;
};

/// (x) -> the slice y, or, if it `spreads`, (y) -> x with zeros wherever the slice takes nothing.
struct StridedSlice final : NamedOp<StridedSlice> {
  static constexpr std::string_view kName = "strided_slice";
  StridedSlice(SliceGeometry geometry, bool spreads) : geometry(geometry), spreads(spreads) {}
  /// A consumer's tiles are sized by the result alone, and a slice may read far more than that.
  [[nodiscard]] Traits traits() const override { return {.recomputable = spreads}; }
  [[nodiscard]] Box region(Shapes shapes, std::size_t operand, const Work& work) const override;
  void differentiate(Backward& backward) const override;

  SliceGeometry geometry;
  bool spreads;
};

}  // namespace ooc
