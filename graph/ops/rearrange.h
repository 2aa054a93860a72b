// Operators that keep every element but change its place.
#pragma once

#include "graph/op.h"
#include "graph/ops/permutation.h"

namespace ooc {

/// (x) -> the same elements in another shape, counted in PyTorch's order: channels, rows, columns.
/// They may be permuted on the way. Any part of x may reach any part of y, so the work's depth runs
/// over x's rows, and each piece fills in what it has. If x has one row, or each pixel stays where
/// it is, the depth runs over x's channels.
struct Reshape final : NamedOp<Reshape> {
  static constexpr std::string_view kName = "reshape";
  Reshape(Shape from, Shape to, const Permutation& order = {}) : from(from), to(to), order(order) {}
  [[nodiscard]] Work work(Shapes shapes) const override;
  [[nodiscard]] Box region(Shapes shapes, std::size_t operand, const Work& work) const override;
  void differentiate(Backward& backward) const override;

  /// Whether only channels change places, so that a band of y needs just that band of x.
  [[nodiscard]] bool keeps_pixels() const;

  Shape from, to;
  Permutation order;
};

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
