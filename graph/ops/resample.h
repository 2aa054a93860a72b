// Padding and scaling: each output pixel is a blend of at most sixteen input pixels.
#pragma once

#include "graph/op.h"
#include "graph/ops/sampling.h"

namespace ooc {

struct ResampleGeometry {
  Sampling rows, columns;
  /// What `rows` runs along. A volume is resampled along `Axis::d`, and in each plane.
  int rows_axis = Axis::h;

  /// y's area over x's.
  [[nodiscard]] constexpr double growth() const {
    return 1.0 * rows.y_size * columns.y_size / rows.x_size / columns.x_size;
  }
};

/// (x) -> y.
struct Resample final : NamedOp<Resample> {
  static constexpr std::string_view kName = "resample";
  explicit Resample(ResampleGeometry geometry, float outside = 0)
      : geometry(geometry), outside(outside) {}
  [[nodiscard]] Traits traits() const override;
  [[nodiscard]] Box region(Shapes shapes, std::size_t operand, const Work& work) const override;
  void differentiate(Backward& backward) const override;

  ResampleGeometry geometry;
  float outside;  ///< The value of constant padding.
};

/// (dy) -> dx. Under a large scale, one row of x has many rows of y, and the work's depth cuts them
/// into parts.
struct ResampleGradient final : NamedOp<ResampleGradient> {
  static constexpr std::string_view kName = "resample_gradient";
  explicit ResampleGradient(ResampleGeometry geometry) : geometry(geometry) {}
  [[nodiscard]] Traits traits() const override;
  [[nodiscard]] LoopNest loops(Shapes shapes) const override;
  [[nodiscard]] Box region(Shapes shapes, std::size_t operand, const Work& work) const override;

  ResampleGeometry geometry;

 private:
  [[nodiscard]] int parts() const;
};

}  // namespace ooc
