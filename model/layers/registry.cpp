#include "model/layers/registry.h"

namespace ooc {
namespace {

template <class T>
std::vector<T> joined(std::initializer_list<std::vector<T>> groups) {
  std::vector<T> all;
  for (const auto& group : groups) all.insert(all.end(), group.begin(), group.end());
  return all;
}

}  // namespace

const std::vector<LayerDefinition>& layer_definitions() {
  static const auto all =
      joined({convolution_layers(), matrix_layers(), attention_layers(), normalization_layers(),
              pooling_layers(), reduction_layers(), resampling_layers(), rearranging_layers(),
              routing_layers(), slicing_layers(), arithmetic_layers(), activation_layers(),
              softmax_layers()});
  return all;
}

const std::vector<LossDefinition>& loss_definitions() {
  static const auto all =
      joined({cross_entropy_losses(), element_losses(), dice_losses(), reduction_losses()});
  return all;
}

}  // namespace ooc
