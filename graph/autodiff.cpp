#include "graph/autodiff.h"

#include <algorithm>

#include "graph/ops/arithmetic.h"

namespace ooc {

Backward::Backward(Program& program, std::span<const TensorId> parameters)
    : program_(program),
      leads_to_parameter_(program.tensors.size()),
      gradients_(program.tensors.size()) {
  for (const TensorId parameter : parameters) leads_to_parameter_[parameter] = true;
  for (const Node& node : program.nodes) {
    const bool leads = node.op->traits().passes_gradient &&
                       std::ranges::any_of(node.inputs, [&](TensorId tensor) -> bool {
                         return leads_to_parameter_[tensor];
                       });
    for (const TensorId output : node.outputs) leads_to_parameter_[output] = leads;
  }
}

TensorId Backward::output_gradient(std::size_t index) {
  std::optional<TensorId>& gradient = gradients_[output(index)];
  if (!gradient) gradient = apply(Fill(0), {}, output_shape(index));
  return *gradient;
}

void Backward::give(std::size_t index, TensorId gradient) {
  if (wants(index)) add_to(input(index), gradient);
}

void Backward::add_to(TensorId tensor, TensorId gradient) {
  std::optional<TensorId>& total = gradients_[tensor];
  total = total ? apply(Add(), {*total, gradient}, program_.shape(gradient)) : gradient;
}

void Backward::give_each(std::shared_ptr<const Op> op, std::vector<TensorId> inputs,
                         std::span<const std::size_t> receivers) {
  std::vector<TensorId> outputs;
  for (const std::size_t index : receivers)
    outputs.push_back(program_.add_tensor({node_.layer, input_shape(index)}));
  program_.add_node(std::move(op), std::move(inputs), outputs, node_.layer);
  for (std::size_t index = 0; index < outputs.size(); ++index)
    give(receivers[index], outputs[index]);
}

std::vector<std::optional<TensorId>> differentiate(Program& program, TensorId loss,
                                                   std::span<const TensorId> parameters) {
  const std::array seeds{Seed{loss, program.apply(Fill(1), {}, Shape{}, "loss")}};
  return differentiate(program, seeds, parameters);
}

std::vector<std::optional<TensorId>> differentiate(Program& program, std::span<const Seed> seeds,
                                                   std::span<const TensorId> parameters) {
  Backward backward(program, parameters);
  const auto forward_nodes = std::ssize(program.nodes);
  for (const Seed& seed : seeds) backward.add_to(seed.tensor, seed.gradient);
  for (auto index = forward_nodes - 1; index >= 0; --index) {
    backward.node_ = program.nodes[index];
    const auto passes_gradient = [&](TensorId output) {
      return backward.leads_to_parameter_[output] && backward.gradients_[output];
    };
    if (std::ranges::any_of(backward.node_.outputs, passes_gradient))
      backward.node_.op->differentiate(backward);
  }
  std::vector<std::optional<TensorId>> result;
  for (const TensorId parameter : parameters) result.push_back(backward.gradients_[parameter]);
  return result;
}

}  // namespace ooc
