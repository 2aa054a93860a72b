// Norms in passes, so that they are exact under any split: sum, combine, apply.
#pragma once

#include "graph/ops/sums.h"
#include "graph/ops/updates.h"

namespace ooc {

/// Statistics have one column for each of these, for the whole batch or for each sample.
inline constexpr int kMeanColumn = 0;
inline constexpr int kInverseDeviationColumn = 1;

/// (x) -> the sums of x and of x squared.
struct Moments final : SumOp<Moments> {
  static constexpr std::string_view kName = "moments";
};

/// (moments) -> statistics.
struct BatchStatistics final : ElementwiseOp<BatchStatistics> {
  static constexpr std::string_view kName = "batch_statistics";
  BatchStatistics(double count, double eps) : count(count), eps(eps) {}

  double count;
  double eps;
};

/// (running mean, running variance) -> statistics.
struct RunningStatistics final : ElementwiseOp<RunningStatistics> {
  static constexpr std::string_view kName = "running_statistics";
  explicit RunningStatistics(double eps) : eps(eps) {}

  double eps;
};

/// (moments, gate) -> running mean and running variance, in place. In a step of several batches:
/// (moments, gate, running mean, running variance) -> what the two will be once the step is done.
/// With no momentum it takes the plain average, and the count of batches is a third such tensor.
struct TrackStatistics final : UpdateOp<TrackStatistics> {
  static constexpr std::string_view kName = "track_statistics";
  TrackStatistics(double count, std::optional<double> momentum)
      : count(count), momentum(momentum) {}

  double count;
  std::optional<double> momentum;
};

struct NormForm {
  /// 1 over the values behind each statistic, or 0 if the statistics do not depend on x.
  double inverse_count = 0;
  /// Consecutive channels that share their statistics.
  int group_size = 1;
  /// Of the rectifier that follows, below zero. 1 means that there is none.
  float slope = 1;
};

/// (x, statistics, weight, bias) -> y. Its gradient includes the path through the statistics.
struct Normalize final : ElementwiseOp<Normalize> {
  static constexpr std::string_view kName = "normalize";
  explicit Normalize(NormForm form) : form(form) {}
  [[nodiscard]] std::shared_ptr<const Op> merged_with(const Op& next) const override;
  void differentiate(Backward& backward) const override;

  NormForm form;
};

/// (x, statistics, weight, bias, dy) -> the gradients of the bias and of the weight, as sums.
struct NormalizeSums final : SumOp<NormalizeSums> {
  static constexpr std::string_view kName = "normalize_sums";
  explicit NormalizeSums(NormForm form) : form(form) {}

  NormForm form;
};

/// (x, statistics, weight, bias, dy, those sums times the weight and totalled over each group) ->
/// dx.
struct NormalizeGradient final : ElementwiseOp<NormalizeGradient> {
  static constexpr std::string_view kName = "normalize_gradient";
  explicit NormalizeGradient(NormForm form) : form(form) {}

  NormForm form;
};

}  // namespace ooc
