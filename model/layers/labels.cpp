#include "graph/ops/labels.h"

#include <fmt/format.h>

#include "base/limits.h"
#include "model/layers/parts.h"

namespace ooc {
namespace {

void check_shapes(const Fields& fields, const Value& logits, const Value& labels,
                  const std::string& target) {
  if (labels.classes == 0) {
    fields.fail(
        fmt::format(R"(the target must hold labels. Give the input "{}" its "classes".)", target));
  }
  if (logits.shape.c != labels.classes) {
    fields.fail(fmt::format(
        "the prediction has {} channels, but \"{}\" has {} classes. Make the two equal.",
        logits.shape.c, target, labels.classes));
  }
  if (logits.axes != labels.axes ||
      logits.shape.with_channels(1).as(ElementType::i32) != labels.shape) {
    fields.fail(fmt::format(
        "the prediction is {}, but \"{}\" is {}. Check the layers' padding and strides.",
        logits.describe(), target, labels.describe()));
  }
}

}  // namespace

LabelRule read_label_rule(Builder& loss, const std::string& target) {
  const Fields& fields = loss.fields();
  const Value& labels = loss.inputs()[1];
  check_shapes(fields, loss.inputs()[0], labels, target);
  LabelRule rule{labels.classes};
  if (fields.has("ignore_index") || labels.classes <= kVoidLabel) {
    rule.ignored =
        fields.integer("ignore_index", {-limits::kDimension, limits::kDimension}, kVoidLabel);
    loss.network().unscored_labels.emplace(target, rule.ignored);
    // A sample may hold any class, and one ignored label that is no class.
    if (!Range{0, labels.classes}.contains(rule.ignored)) {
      loss.network().ignored_labels.emplace(target, rule.ignored);
    }
  }
  return rule;
}

}  // namespace ooc
