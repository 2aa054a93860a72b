#pragma once

#include "graph/op.h"

namespace ooc {

/// (x) -> x with each run of factor * factor channels spread over a square of pixels, or, if not
/// `spreads`, the inverse.
struct PixelShuffle final : NamedOp<PixelShuffle> {
  static constexpr std::string_view kName = "pixel_shuffle";
  PixelShuffle(int factor, bool spreads) : factor(factor), spreads(spreads) {}
  [[nodiscard]] Traits traits() const override { return {.recomputable = true}; }
  [[nodiscard]] Box region(Shapes shapes, std::size_t operand, const Work& work) const override;
  void differentiate(Backward& backward) const override;

  int factor;
  bool spreads;
};

}  // namespace ooc
