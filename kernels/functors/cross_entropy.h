#pragma once

#include "graph/ops/cross_entropy.h"
#include "kernels/functors/softmax.h"

namespace ooc::kernels {

/// Reads one logit of each pixel, however many classes there are.
struct CrossEntropyTerms {
  static constexpr int kTotals = 2;
  LabelRule rule;
  View weights;
  Range classes;  ///< Those in this piece of work. It counts the pixels that have one of them.
  int class_stride;

  /// Calls add(the label's logit, its weight) if the pixel counts here.
  template <class Add>
  OOC_HOST_DEVICE void visit(int label, const float* logits, const Add& add) const {
    if (!rule.counts(label) || !classes.contains(label)) return;
    add(load(logits + (label - classes.begin) * class_stride), get(weights, {}, label));
  }

  template <class Sum>
  OOC_HOST_DEVICE void operator()(Sum& loss, Sum& weight, int label, const float* logits,
                                  float largest, float sum) const {
    visit(label, logits, [&](float logit, float class_weight) {
      loss.add(class_weight * (largest - logit + std::log(sum)));
      weight.add(class_weight);
    });
  }
};

struct GapTerm {
  static constexpr int kTotals = 1;

  template <class Sum>
  OOC_HOST_DEVICE void operator()(Sum& gaps, float logit, float largest, float weight) const {
    gaps.add(weight * (largest - logit));
  }
};

struct SmoothedTerms {
  static constexpr int kTotals = 2;
  CrossEntropyTerms at_label;
  Smoothing smoothing;

  template <class Sum>
  OOC_HOST_DEVICE void operator()(Sum& loss, Sum& weight, int label, const float* logits,
                                  float largest, float sum, float gaps) const {
    at_label.visit(label, logits, [&](float logit, float class_weight) {
      const float log_sum = std::log(sum);
      loss.add(smoothing.label_share * class_weight * (largest - logit + log_sum) +
               smoothing.class_share * (gaps + smoothing.all_weights * log_sum));
      weight.add(class_weight);
    });
  }
};

template <bool kSmooths>
struct CrossEntropyDerivative {
  LabelRule rule;
  Smoothing smoothing;
  View logits, largest, sum, labels, weights, gradient, dx;

  OOC_HOST_DEVICE auto operator()(Pixel p) const {
    const int label = get_label(labels, p);
    const float scale = rule.counts(label) ? get(gradient) * get(weights, {}, label) : 0;
    const float spread = kSmooths && rule.counts(label) ? get(gradient) * smoothing.class_share : 0;
    const float top = get(largest, p);
    const float divisor = get(sum, p);
    return [=, this](const auto& run) {
      const auto values = run.load(logits, p);
      const auto class_weights = kSmooths ? run.load(weights, {}) : values;
      run.store(dx, p, [&](int i) {
        const float probability = probability_of(values[i], top, divisor);
        const float own = scale * (i == label - run.first ? probability - 1 : probability);
        if (!kSmooths) return own;
        return smoothing.label_share * own +
               spread * (smoothing.all_weights * probability - class_weights[i]);
      });
    };
  }
};

/// y = factor * numerator / sum 1, where the numerator is sum 0 or else a gradient.
struct OverSecondSum {
  View sums, gradient, y;
  double factor;
  bool has_gradient;

  OOC_HOST_DEVICE void operator()(Pixel /*p*/, Range /*channels*/) const {
    const double numerator = factor * (has_gradient ? get(gradient) : read_sum(sums, 0, 0));
    const double denominator = read_sum(sums, 1, 0);
    put(y, {}, 0, denominator == 0 ? 0 : static_cast<float>(numerator / denominator));
  }
};

template <class Launcher>
void run(Launcher& launcher, const LogitGaps& /*op*/, const Call& call) {
  const auto& views = call.operands;
  launcher.reduce(typename Launcher::Sum{}, axes_of(views[0].shape()), results_of(call), GapTerm{},
                  Read(views[0]), Parameter(views[1]), Read(views[2]));
}

template <class Launcher>
void run(Launcher& launcher, const CrossEntropy& op, const Call& call) {
  const auto& views = call.operands;
  const View& logits = views[0];
  const View& labels = views[3];
  const CrossEntropyTerms terms{op.rule, views[4], logits.box().c,
                                static_cast<int>(logits.strides().c)};
  AddressIn first_logit(logits);
  first_logit.strides.back() = 0;
  if (op.smoothing.class_share > 0) {
    return sum_pixels(launcher, call, labels.shape(), SmoothedTerms{terms, op.smoothing},
                      ReadLabels(labels), first_logit, Read(views[1]), Read(views[2]),
                      Read(views[5]));
  }
  sum_pixels(launcher, call, labels.shape(), terms, ReadLabels(labels), first_logit, Read(views[1]),
             Read(views[2]));
}

template <class Launcher>
void run(Launcher& launcher, const CrossEntropyGradient& op, const Call& call) {
  for_each_plane(call, [&](const Call& plane) {
    const auto& views = plane.operands;
    const std::array sources{views[0], views[4]};
    const auto launch = [&](auto smooths) {
      launcher.gather(plane.output(), {sources.data(), smooths ? 2U : 1U},
                      CrossEntropyDerivative<decltype(smooths)::value>{
                          op.rule, op.smoothing, views[0], views[1], views[2], views[3], views[4],
                          views[5], plane.output()});
    };
    op.smoothing.class_share > 0 ? launch(std::true_type{}) : launch(std::false_type{});
  });
}

template <class Launcher>
void run(Launcher& launcher, const Ratio& op, const Call& call) {
  launcher.for_each(call.output(),
                    OverSecondSum{call.operands[0], {}, call.output(), op.factor, false});
}

template <class Launcher>
void run(Launcher& launcher, const RatioGradient& op, const Call& call) {
  launcher.for_each(call.output(), OverSecondSum{call.operands[1], call.operands[0], call.output(),
                                                 op.factor, true});
}

using CrossEntropyKernels =
    OpList<LogitGaps, CrossEntropy, CrossEntropyGradient, Ratio, RatioGradient>;

}  // namespace ooc::kernels
