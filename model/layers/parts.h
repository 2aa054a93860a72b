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

/// Fails unless the loss's target holds numbers in the prediction's shape.
void check_float_target(const Builder& loss, const std::string& target);

/// Reads "ignore_index", and fails unless the loss has one logit for each class of each label.
LabelRule read_label_rule(Builder& loss, const std::string& target);

/// The optimizer's "lr", or PyTorch's default.
double read_learning_rate(const Fields& optimizer);

}  // namespace ooc
