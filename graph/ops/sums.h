// Reductions. A sum is taken with at least 45 bits and kept as two floats, the rounded value and
// the remainder, so that it does not depend on the tiling and still needs no second element type.
#pragma once

#include "graph/op.h"

namespace ooc {

/// `count` sums per channel. Sum k is at columns 2k (rounded) and 2k + 1 (remainder).
constexpr Shape sums_shape(int count, int channels, int samples = 1) {
  return {samples, 1, 2 * count, channels};
}

/// Room for the partial totals of a reduction: enough of them to fill a GPU, and none for a short
/// one. It depends on the sizes alone, so the order of the terms does too.
constexpr Bytes partial_totals_bytes(std::int64_t terms, std::int64_t results, int totals = 1) {
  constexpr std::int64_t kShortestRun = 256;
  constexpr std::int64_t kMostPartials = 65536;
  constexpr std::int64_t kMostRuns = 1024;
  const std::int64_t runs =
      std::min({terms / results / kShortestRun, kMostPartials / results, kMostRuns});
  return runs > 1 ? runs * results * totals * sizeof(double) : 0;
}

/// Reduces its first input along the axes on which its output has the size 1.
template <class Derived>
class ReductionOp : public NamedOp<Derived> {
 public:
  [[nodiscard]] Traits traits() const override { return {.pointwise = true}; }
  [[nodiscard]] LoopNest loops(Shapes shapes) const override {
    return LoopNest::over(shapes.front());
  }
  [[nodiscard]] Bytes scratch_bytes(Regions regions) const override {
    return partial_totals_bytes(regions.front().shape().elements(),
                                regions.back().shape().elements());
  }
};

/// Sums terms over the pixels of the first input, into an output of `sums_shape`: sample by sample
/// if that has several.
template <class Derived>
class SumOp : public ReductionOp<Derived> {
 public:
  [[nodiscard]] Traits traits() const override { return {.pointwise = true, .gives_sums = true}; }
  [[nodiscard]] Bytes scratch_bytes(Regions regions) const final {
    const Shape sums = regions.back().shape();
    return partial_totals_bytes(regions.front().shape().pixels() * sums.c,
                                std::int64_t{sums.n} * sums.c, sums.w / 2);
  }
};

}  // namespace ooc
