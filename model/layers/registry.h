// Every "op" that graph.json can name. Each group is defined beside its operators.
#pragma once

#include <vector>

#include "model/builder.h"

namespace ooc {

const std::vector<LayerDefinition>& layer_definitions();
const std::vector<LossDefinition>& loss_definitions();
const std::vector<OptimizerDefinition>& optimizer_definitions();

/// Finds the definition that "op" names, and rejects keys that are neither its own nor `common`.
template <class Build>
Definition<Build> look_up(const std::vector<Definition<Build>>& definitions, const Fields& fields,
                          std::vector<std::string> common) {
  std::vector<std::string> names;
  names.reserve(definitions.size());
  for (const auto& definition : definitions) names.push_back(definition.op);
  const auto& definition = definitions[fields.choice("op", names)];
  common.insert(common.end(), definition.attributes.begin(), definition.attributes.end());
  fields.allow_only(common);
  return definition;
}

inline LayerDefinition in_any_arrangement(LayerDefinition definition) {
  definition.takes_any_arrangement = true;
  return definition;
}

std::vector<LayerDefinition> activation_layers();
std::vector<LayerDefinition> arithmetic_layers();
std::vector<LayerDefinition> attention_layers();
std::vector<LayerDefinition> convolution_layers();
std::vector<LayerDefinition> matrix_layers();
std::vector<LayerDefinition> normalization_layers();
std::vector<LayerDefinition> pooling_layers();
std::vector<LayerDefinition> rearranging_layers();
std::vector<LayerDefinition> reduction_layers();
std::vector<LayerDefinition> resampling_layers();
std::vector<LayerDefinition> routing_layers();
std::vector<LayerDefinition> slicing_layers();
std::vector<LayerDefinition> softmax_layers();
std::vector<LossDefinition> cross_entropy_losses();
std::vector<LossDefinition> dice_losses();
std::vector<LossDefinition> element_losses();
std::vector<LossDefinition> reduction_losses();

}  // namespace ooc
