#include <fmt/format.h>

#include <cfloat>
#include <numeric>

#include "graph/ops/activation.h"
#include "graph/ops/arithmetic.h"
#include "graph/ops/cross_entropy.h"
#include "graph/ops/softmax.h"
#include "model/layers/parts.h"
#include "model/layers/registry.h"

namespace ooc {
namespace {

Initial read_class_weights(const Fields& fields, int classes) {
  if (!fields.has("weight")) return {{1}};
  const std::vector<double> weights = fields.numbers("weight", kNonNegative);
  if (std::ssize(weights) != classes) {
    fields.fail(fmt::format("\"weight\" needs one number for each of the {} classes, not {}.",
                            classes, weights.size()));
  }
  return {{weights.begin(), weights.end()}};
}

Smoothing read_smoothing(const Fields& fields, const Initial& weights, int classes) {
  const double share = fields.number("label_smoothing", kFraction, 0);
  const double all_weights = std::accumulate(weights.values.begin(), weights.values.end(), 0.0) *
                             classes / static_cast<double>(weights.values.size());
  return {static_cast<float>(1 - share), static_cast<float>(share / classes),
          static_cast<float>(all_weights)};
}

/// With this many classes, the logits cost more to keep than to compute again.
constexpr int kManyClasses = 1024;

TensorId mean_of_row_losses(Builder& loss, TensorId logits, const Value& labels, LabelRule rule) {
  const Shape rows = labels.shape.as(ElementType::f32);
  const TensorId numbers = loss.apply(Copy(), {labels.id}, rows);
  const auto is = [&](Compare::Relation relation, int bound) {
    const TensorId number = loss.apply(Fill(static_cast<float>(bound)), {}, Shape{});
    return loss.apply(Compare(relation), {numbers, number}, rows);
  };
  const TensorId is_class = difference_of(loss, is(Compare::Relation::less, rule.classes),
                                          is(Compare::Relation::less, 0));
  const TensorId counts = loss.apply(
      Select(),
      {is(Compare::Relation::equal, rule.ignored), loss.apply(Fill(0), {}, Shape{}), is_class},
      rows);
  const auto all = static_cast<double>(rows.elements());
  const TensorId total =
      scaled_mean(loss, product_of(loss, row_losses(loss, logits, labels.id), counts),
                  all * loss.fields().real("factor", {}, 1));
  const TensorId count = loss.apply(Activation({Curve::Kind::clamp, 1, FLT_MAX}),
                                    {scaled_mean(loss, counts, all)}, Shape{});
  return loss.apply(Divide(), {total, count}, Shape{});
}

TensorId build_cross_entropy(Builder& loss, const std::string& target) {
  const Fields& fields = loss.fields();
  const Value& logits = loss.inputs()[0];
  const Value& labels = loss.inputs()[1];
  const LabelRule rule = read_label_rule(loss, target);
  loss.note_meaning(target, OutputMeaning::Form::logits);
  const Initial class_weights = read_class_weights(fields, labels.classes);
  const Smoothing smoothing = read_smoothing(fields, class_weights, labels.classes);
  if (labels.classes >= kManyClasses && !fields.has("weight") && smoothing.class_share == 0 &&
      comes_from_projection(loss.network().program, logits.id)) {
    return mean_of_row_losses(loss, logits.id, labels, rule);
  }
  const TensorId weights =
      loss.state("weight", {labels.classes}, StateSpec::Kind::internal, class_weights);
  const SoftmaxScale scale = softmax_scale_of(loss, logits.id);
  std::vector inputs{logits.id, scale.largest, scale.sum, labels.id, weights};
  if (smoothing.class_share > 0) {
    inputs.push_back(loss.apply(LogitGaps(), {logits.id, scale.largest, weights},
                                logits.shape.with_channels(1)));
  }
  const TensorId sums = loss.apply(CrossEntropy(rule, smoothing), inputs, sums_shape(2, 1));
  return loss.apply(Ratio(fields.real("factor", {}, 1)), {sums}, Shape{});
}

}  // namespace

std::vector<LossDefinition> cross_entropy_losses() {
  return {{"cross_entropy", {"weight", "ignore_index", "label_smoothing"}, build_cross_entropy}};
}

}  // namespace ooc
