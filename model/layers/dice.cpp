#include "graph/ops/dice.h"
#include "graph/ops/activation.h"
#include "graph/ops/element_losses.h"
#include "graph/ops/reduction.h"
#include "graph/ops/softmax.h"
#include "model/layers/parts.h"
#include "model/layers/registry.h"

namespace ooc {
namespace {

TensorId build_dice(Builder& loss, const std::string& target) {
  const Fields& fields = loss.fields();
  const Value& logits = loss.inputs()[0];
  const Value& truth = loss.inputs()[1];
  LabelRule rule;
  TensorId probabilities = 0;
  if (truth.classes > 0) {
    rule = read_label_rule(loss, target);
    probabilities = softmax_of(loss, logits.id);
  } else {
    check_float_target(loss, target);
    probabilities = loss.apply(Activation({Curve::Kind::sigmoid}), {logits.id}, logits.shape);
  }
  loss.note_meaning(target, OutputMeaning::Form::logits);
  const int channels = logits.shape.c;
  const TensorId sums =
      loss.apply(DiceSums(rule), {probabilities, truth.id}, sums_shape(2, channels));
  const TensorId losses =
      loss.apply(Dice(fields.number("smooth", kNonNegative, 1)), {sums}, {.c = channels});
  return scaled_mean(loss, losses, fields.number("factor", {}, 1));
}

}  // namespace

std::vector<LossDefinition> dice_losses() {
  return {{"dice", {"smooth", "ignore_index"}, build_dice}};
}

}  // namespace ooc
