#include <fmt/format.h>

#include "graph/ops/arithmetic.h"
#include "graph/ops/element_losses.h"
#include "graph/ops/reduction.h"
#include "model/layers/parts.h"
#include "model/layers/registry.h"

namespace ooc {

void check_float_target(const Builder& loss, const std::string& target) {
  const Value& prediction = loss.inputs()[0];
  const Value& wanted = loss.inputs()[1];
  if (wanted.classes > 0) {
    loss.fields().fail(
        fmt::format(R"(the target must hold numbers. Give "{}" the shape {} and no "classes", )"
                    R"(or use "cross_entropy".)",
                    target, prediction.describe()));
  }
  if (prediction.shape != wanted.shape || prediction.axes != wanted.axes) {
    loss.fields().fail(fmt::format(
        "the prediction is {}, but \"{}\" is {}. Check the layers' channels, padding and strides.",
        prediction.describe(), target, wanted.describe()));
  }
}

namespace {

TensorId positive_weights(Builder& loss) {
  const Fields& fields = loss.fields();
  const Value& x = loss.inputs()[0];
  if (!fields.has("pos_weight")) return loss.apply(Fill(1), {}, {.c = x.shape.c});
  const auto [dims, weights] = fields.array("pos_weight", kNonNegative);
  // PyTorch lines the sizes up from the last, so a flat list on an image would run along its width.
  const Dims per_channel = dims_of({.c = x.shape.c}, x.axes);
  if (weights.size() != 1 && dims != per_channel) {
    fields.fail(fmt::format(
        "\"pos_weight\" must be one number, or one for each of the {} channels, as in {}.",
        x.shape.c,
        fmt::format("[{0}2{1}, {0}5{1}]", std::string(x.rank() - 1, '['),
                    std::string(x.rank() - 1, ']'))));
  }
  return loss.state("pos_weight", {x.shape.c}, StateSpec::Kind::internal,
                    {{weights.begin(), weights.end()}});
}

using Form = OutputMeaning::Form;

auto mean_of(Discrepancy kind, Form form = Form::values) {
  return [kind, form](Builder& loss, const std::string& target) {
    check_float_target(loss, target);
    const Value& x = loss.inputs()[0];
    loss.note_meaning(target, form);
    const TensorId losses =
        loss.apply(ElementLoss(kind), {x.id, loss.inputs()[1].id, positive_weights(loss)}, x.shape);
    return scaled_mean(loss, losses, loss.fields().number("factor", {}, 1));
  };
}

}  // namespace

std::vector<LossDefinition> element_losses() {
  return {{"bce_with_logits",
           {"pos_weight"},
           mean_of(Discrepancy::binary_entropy_of_logits, Form::logits)},
          {"bce", {}, mean_of(Discrepancy::binary_entropy, Form::probabilities)},
          {"mse", {}, mean_of(Discrepancy::squared)},
          {"l1", {}, mean_of(Discrepancy::absolute)}};
}

}  // namespace ooc
