#pragma once

#include "graph/ops/normalization.h"
#include "kernels/functors/curves.h"
#include "kernels/functors/sums.h"

namespace ooc::kernels {

struct MomentTerms {
  static constexpr int kTotals = 2;

  template <class Sum>
  OOC_HOST_DEVICE void operator()(Sum& sum, Sum& squares, float x) const {
    sum.add(x);
    squares.add_square(x);
  }
};

struct MeanAndVariance {
  double mean = 0;
  double variance = 0;
};

OOC_HOST_DEVICE inline MeanAndVariance read_moments(const View& moments, double count, Pixel p,
                                                    int c) {
  const double mean = read_sum(moments, 0, c, p.n) / count;
  const double variance = read_sum(moments, 1, c, p.n) / count - mean * mean;
  return {mean, variance < 0 ? 0 : variance};
}

OOC_HOST_DEVICE inline void write_statistics(const View& statistics, Pixel p, int c,
                                             MeanAndVariance values, double eps) {
  put(statistics, {p.n, 0, kMeanColumn}, c, static_cast<float>(values.mean));
  put(statistics, {p.n, 0, kInverseDeviationColumn}, c,
      static_cast<float>(1 / std::sqrt(values.variance + eps)));
}

struct StatisticsOfMoments {
  View moments, statistics;
  double count, eps;

  OOC_HOST_DEVICE void operator()(Pixel p, Range channels) const {
    each(channels, [&](int c) {
      write_statistics(statistics, p, c, read_moments(moments, count, p, c), eps);
    });
  }
};

struct StatisticsOfRunning {
  View mean, variance, statistics;
  double eps;

  OOC_HOST_DEVICE void operator()(Pixel p, Range channels) const {
    each(channels, [&](int c) {
      write_statistics(statistics, p, c, {get(mean, p, c), get(variance, p, c)}, eps);
    });
  }
};

struct StatisticsTracker {
  View moments, gate, old_mean, old_variance, mean, variance;
  double count, momentum;
  View old_batches, batches;  ///< Only for a plain average.
  bool averages;

  OOC_HOST_DEVICE void operator()(Pixel p, Range channels) const {
    if (!is_finite(get(gate))) return;
    each(channels, [&](int c) {
      double share = momentum;
      if (averages) {
        const float seen = get(old_batches, p, c) + 1;
        put(batches, p, c, seen);
        share = 1 / double{seen};
      }
      const auto blend = [&](float running, double value) {
        return static_cast<float>(running + share * (value - running));
      };
      const MeanAndVariance batch = read_moments(moments, count, p, c);
      put(mean, p, c, blend(get(old_mean, p, c), batch.mean));
      put(variance, p, c, blend(get(old_variance, p, c), batch.variance * count / (count - 1)));
    });
  }
};

/// One element on its way through a norm and its rectifier.
struct Normalized {
  OOC_HOST_DEVICE Normalized(Rectifier rectifier, float x, float mean, float inverse_deviation,
                             float weight, float bias)
      : standard((x - mean) * inverse_deviation),
        affine(standard * weight + bias),
        slope(rectifier.derivative(affine)) {}

  [[nodiscard]] OOC_HOST_DEVICE float output() const { return affine * slope; }

  float standard, affine, slope;
};

struct ApplyNorm {
  Rectifier rectifier;

  OOC_HOST_DEVICE void operator()(float x, float mean, float inverse_deviation, float weight,
                                  float bias, float& y) const {
    y = Normalized(rectifier, x, mean, inverse_deviation, weight, bias).output();
  }
};

struct NormTerms {
  static constexpr int kTotals = 2;
  Rectifier rectifier;

  template <class Sum>
  OOC_HOST_DEVICE void operator()(Sum& of_bias, Sum& of_weight, float x, float mean,
                                  float inverse_deviation, float weight, float bias,
                                  float dy) const {
    const Normalized norm(rectifier, x, mean, inverse_deviation, weight, bias);
    const float gradient = dy * norm.slope;
    of_bias.add(gradient);
    of_weight.add(gradient * norm.standard);
  }
};

struct ApplyNormDerivative {
  Rectifier rectifier;
  float inverse_count;

  OOC_HOST_DEVICE void operator()(float x, float mean, float inverse_deviation, float weight,
                                  float bias, float dy, float bias_sum, float weight_sum,
                                  float& dx) const {
    const Normalized norm(rectifier, x, mean, inverse_deviation, weight, bias);
    const float through_statistics = bias_sum + norm.standard * weight_sum;
    dx = inverse_deviation * (dy * norm.slope * weight - through_statistics * inverse_count);
  }
};

/// Calls `launch` with the operands that Normalize and its gradients begin with.
template <class Launch>
void with_norm_operands(const Call& call, const Launch& launch) {
  const View& statistics = call.operands[1];
  launch(Read(call.operands[0]), Parameter(statistics.column(kMeanColumn)),
         Parameter(statistics.column(kInverseDeviationColumn)), Parameter(call.operands[2]),
         Parameter(call.operands[3]));
}

template <class Launcher>
void run(Launcher& launcher, const Moments& /*op*/, const Call& call) {
  const View& x = call.operands[0];
  sum_pixels(launcher, call, x.shape(), MomentTerms{}, Read(x));
}

template <class Launcher>
void run(Launcher& launcher, const BatchStatistics& op, const Call& call) {
  launcher.for_each(call.output().column(0),
                    StatisticsOfMoments{call.operands[0], call.output(), op.count, op.eps});
}

template <class Launcher>
void run(Launcher& launcher, const RunningStatistics& op, const Call& call) {
  launcher.for_each(call.output().column(0),
                    StatisticsOfRunning{call.operands[0], call.operands[1], call.output(), op.eps});
}

template <class Launcher>
void run(Launcher& launcher, const TrackStatistics& op, const Call& call) {
  const auto& views = call.operands;
  const std::size_t outputs = call.operand_count - (op.momentum ? 2 : 3);
  const std::size_t sources = call.step.batch == 1 ? 2 : outputs;
  launcher.for_each(
      views[outputs],
      StatisticsTracker{views[0], views[1], views[sources], views[sources + 1], views[outputs],
                        views[outputs + 1], op.count, op.momentum.value_or(0), views[sources + 2],
                        call.output(), !op.momentum});
}

template <class Launcher>
void run(Launcher& launcher, const Normalize& op, const Call& call) {
  with_norm_operands(call, [&](const auto&... norm) {
    map_to(launcher, call, ApplyNorm{{op.form.slope}}, norm...);
  });
}

template <class Launcher>
void run(Launcher& launcher, const NormalizeSums& op, const Call& call) {
  with_norm_operands(call, [&](const auto&... norm) {
    sum_pixels(launcher, call, call.operands[0].shape(), NormTerms{{op.form.slope}}, norm...,
               Read(call.operands[4]));
  });
}

template <class Launcher>
void run(Launcher& launcher, const NormalizeGradient& op, const Call& call) {
  const View& sums = call.operands[5];
  const ApplyNormDerivative functor{{op.form.slope}, static_cast<float>(op.form.inverse_count)};
  with_norm_operands(call, [&](const auto&... norm) {
    map_to(launcher, call, functor, norm..., Read(call.operands[4]), Parameter(sums.column(0)),
           Parameter(sums.column(2)));
  });
}

using NormalizationKernels = OpList<Moments, BatchStatistics, RunningStatistics, TrackStatistics,
                                    Normalize, NormalizeSums, NormalizeGradient>;

}  // namespace ooc::kernels
