// What several groups of layers, losses and optimizers have in common.
#pragma once

#include <string>

#include "graph/ops/labels.h"
#include "model/builder.h"

namespace ooc {

// These broadcast along the channels too.
TensorId sum_of(Builder& builder, TensorId a, TensorId b);
TensorId difference_of(Builder& builder, TensorId a, TensorId b);
TensorId product_of(Builder& builder, TensorId a, TensorId b);
TensorId maximum_of(Builder& builder, TensorId a, TensorId b);

/// The scalar `factor` times the mean of all elements of `x`.
TensorId scaled_mean(Builder& builder, TensorId x, double factor);

/// The means of each sample of `x`, along the axes on which `shape` has the size 1.
TensorId mean_of(Builder& builder, TensorId x, Shape shape);

/// The two are kept apart: added to a large value, the log of the sum would be rounded away.
struct SoftmaxScale {
  TensorId largest;
  TensorId sum;
};

SoftmaxScale softmax_scale_of(Builder& builder, TensorId x);
TensorId softmax_of(Builder& builder, TensorId x);
TensorId log_softmax_of(Builder& builder, TensorId x);

/// How each pixel is normalised over its channels.
struct RowNorm {
  bool centers = true;
  double eps = 0;
  std::optional<TensorId> weight, bias;

  [[nodiscard]] TensorId applied(Builder& layer, TensorId x) const;
};

struct AttentionForm;
/// `operands` are those of the operator. The form gets its dropout here.
TensorId attention_of(Builder& builder, const std::vector<TensorId>& operands, AttentionForm form,
                      float dropout, std::uint64_t random_key);

/// The cross-entropy of each pixel, which means nothing where its label is no class. Logits that
/// come from a product with a weight are computed again in blocks, and so need never exist whole.
TensorId row_losses(Builder& builder, TensorId logits, TensorId labels);
bool comes_from_projection(const Program& program, TensorId logits);

/// Fails unless the loss's target holds numbers in the prediction's shape.
void check_float_target(const Builder& loss, const std::string& target);

/// Reads "ignore_index", and fails unless the loss has one logit for each class of each label.
LabelRule read_label_rule(Builder& loss, const std::string& target);

/// The optimizer's "lr", or PyTorch's default.
double read_learning_rate(const Fields& optimizer);

}  // namespace ooc
