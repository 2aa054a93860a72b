#pragma once

#include "graph/op.h"
#include "graph/ops/window.h"

namespace ooc {

struct ConvolutionGeometry {
  Window rows, columns;
  int groups = 1;
  std::optional<Window> planes = {};  ///< Only for volumes.
};

/// One of the three products among an image x, a filter w and y = x * w. A transposed convolution
/// is the input gradient, used forwards.
///
/// In every pass, the channel loop runs over y's channels and the depth loop over x's, so that all
/// three cut the filter alike. With several groups, the first runs over equal parts of them
/// instead, so many to a group that a step which is a power of two never straddles one.
///
/// On volumes it runs in parts: each plane of the filter is a convolution of images, whose batch is
/// the planes that it meets.
struct Convolution final : NamedOp<Convolution> {
  static constexpr std::string_view kName = "convolution";
  enum class Pass {
    forward,          ///< (x, w) -> y
    input_gradient,   ///< (y, w) -> x
    weight_gradient,  ///< (x, y) -> w
  };

  Convolution(Pass pass, ConvolutionGeometry geometry);

  // Positions among the operands.
  [[nodiscard]] std::size_t x() const { return pass == Pass::input_gradient ? 2 : 0; }
  [[nodiscard]] std::size_t w() const { return pass == Pass::weight_gradient ? 2 : 1; }
  [[nodiscard]] std::size_t y() const { return 3 - x() - w(); }

  [[nodiscard]] Traits traits() const override {
    return {.dense_inputs = true, .has_parts = geometry.planes.has_value()};
  }
  [[nodiscard]] LoopNest loops(Shapes shapes) const override;
  [[nodiscard]] Box region(Shapes shapes, std::size_t operand, const Work& work) const override;
  [[nodiscard]] bool rereads(Shapes shapes, std::size_t input) const override;
  [[nodiscard]] bool allows_rounding(std::size_t /*output*/) const override {
    return pass != Pass::weight_gradient;
  }
  [[nodiscard]] double flops(Regions regions) const override;
  void run_parts(Parts& parts) const override;
  void differentiate(Backward& backward) const override;

  /// The largest power of two that divides a group's outputs.
  [[nodiscard]] int parts_of_group(Shapes shapes) const;

  Pass pass;
  ConvolutionGeometry geometry;
  std::shared_ptr<const Convolution> on_planes;  ///< Only for volumes.
};

}  // namespace ooc
