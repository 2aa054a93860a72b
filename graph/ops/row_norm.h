// Layer norm and RMS norm: each pixel is normalised over its channels. All inputs broadcast, along
// the channels too. An RMS norm has a mean of 0.
#pragma once

#include "graph/ops/sums.h"

namespace ooc {

/// (x, mean) -> the variance, plus eps.
struct RowVariance final : ReductionOp<RowVariance> {
  static constexpr std::string_view kName = "row_variance";
  RowVariance(int count, double eps) : count(count), eps(eps) {}

  int count;
  double eps;
};

/// (x, mean, inverse deviation, weight, bias) -> y. Its gradient includes the paths through the
/// statistics.
struct NormalizeRows final : ElementwiseOp<NormalizeRows> {
  static constexpr std::string_view kName = "normalize_rows";
  explicit NormalizeRows(bool centers) : centers(centers) {}

  void differentiate(Backward& backward) const override;

  bool centers;
};

/// (dy, x, mean, inverse deviation, weight) -> the sums of dy * weight * standardised x.
struct RowNormSums final : ReductionOp<RowNormSums> {
  static constexpr std::string_view kName = "row_norm_sums";
};

/// (dy, x, mean, inverse deviation, weight, those sums by pixel, and those of dy * weight) -> dx.
struct NormalizeRowsGradient final : ElementwiseOp<NormalizeRowsGradient> {
  static constexpr std::string_view kName = "normalize_rows_gradient";
  explicit NormalizeRowsGradient(int count) : count(count) {}

  int count;
};

}  // namespace ooc
