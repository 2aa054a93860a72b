#include <fmt/format.h>

#include <numeric>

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

TensorId build_cross_entropy(Builder& loss, const std::string& target) {
  const Fields& fields = loss.fields();
  const Value& logits = loss.inputs()[0];
  const Value& labels = loss.inputs()[1];
  const LabelRule rule = read_label_rule(loss, target);
  loss.note_meaning(target, OutputMeaning::Form::logits);
  const Initial class_weights = read_class_weights(fields, labels.classes);
  const Smoothing smoothing = read_smoothing(fields, class_weights, labels.classes);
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
