#pragma once

#include "graph/op.h"

namespace ooc {

/// Which loop each axis of the two factors of y = a @ b follows. The axes of y follow the loops of
/// their own numbers, with its columns along the channels, and the sum runs along the depth loop.
/// An axis of size 1 broadcasts. The channels of each factor must be an axis of its matrices.
struct MatMulGeometry {
  using Loops = std::array<int, kAxes>;

  Loops a{Axis::n, Axis::v, Axis::d, Axis::h, Axis::w, kDepthLoop};
  Loops b{};
  int rows = Axis::h;  ///< The loop along the rows of y's matrices.

  friend bool operator==(const MatMulGeometry&, const MatMulGeometry&) = default;
};

/// One of the three products among a, b and y = a @ b. All three have the same loops.
struct MatMul final : NamedOp<MatMul> {
  static constexpr std::string_view kName = "matmul";
  enum class Pass {
    forward,     ///< (a, b) -> y
    a_gradient,  ///< (y, b) -> a
    b_gradient,  ///< (a, y) -> b
  };

  MatMul(Pass pass, const MatMulGeometry& geometry) : pass(pass), geometry(geometry) {}

  /// x times a weight that has its outputs along n, or if it is transposed its inputs.
  static MatMul by_weight(const Shape& x, bool is_transposed) {
    MatMulGeometry geometry{.rows = x.w > 1 ? Axis::w : Axis::h};
    geometry.b[Axis::n] = is_transposed ? kDepthLoop : Axis::c;
    geometry.b[Axis::c] = is_transposed ? Axis::c : kDepthLoop;
    return {Pass::forward, geometry};
  }

  // Positions among the operands.
  [[nodiscard]] std::size_t a() const { return pass == Pass::a_gradient ? 2 : 0; }
  [[nodiscard]] std::size_t b() const { return pass == Pass::b_gradient ? 2 : 1; }
  [[nodiscard]] std::size_t y() const { return 3 - a() - b(); }
  [[nodiscard]] int loop_of(std::size_t operand, int axis) const {
    return operand == y() ? axis : (operand == a() ? geometry.a : geometry.b)[axis];
  }

  [[nodiscard]] Traits traits() const override {
    return {.adjacent_channels = true, .takes_bf16 = true};
  }
  [[nodiscard]] bool allows_rounding(std::size_t /*output*/) const override {
    return pass != Pass::b_gradient;
  }
  [[nodiscard]] LoopNest loops(Shapes shapes) const override;
  [[nodiscard]] Box region(Shapes shapes, std::size_t operand, const Work& work) const override;
  [[nodiscard]] double flops(Regions regions) const override;
  void differentiate(Backward& backward) const override;

  /// The size of the depth loop in an operand `a` of this shape.
  [[nodiscard]] int depth_of(const Shape& a) const;

  Pass pass;
  MatMulGeometry geometry;
};

}  // namespace ooc
