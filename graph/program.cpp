#include "graph/program.h"

#include <algorithm>
#include <utility>

#include "graph/ops/arithmetic.h"

namespace ooc {

TensorId Program::add_tensor(Tensor tensor) {
  tensors.push_back(std::move(tensor));
  return static_cast<TensorId>(tensors.size()) - 1;
}

void Program::add_node(std::shared_ptr<const Op> op, std::vector<TensorId> inputs,
                       std::vector<TensorId> outputs, const std::string& layer) {
  Node node{std::move(op), std::move(inputs), std::move(outputs), {}, layer};
  for (const TensorId tensor : node.inputs) node.shapes.push_back(shape(tensor));
  for (const TensorId tensor : node.outputs) node.shapes.push_back(shape(tensor));
  nodes.push_back(std::move(node));
}

TensorId Program::add_copy_as_output(TensorId tensor, const std::string& name) {
  const TensorId output = add_tensor({name, shape(tensor), Role::output});
  add_node(std::make_shared<Copy>(), {tensor}, {output}, name);
  return output;
}

const Node* Program::producer_of(TensorId tensor) const {
  const auto found = std::find_if(nodes.rbegin(), nodes.rend(), [&](const Node& node) {
    return std::ranges::count(node.outputs, tensor) > 0;
  });
  return found == nodes.rend() ? nullptr : &*found;
}

std::vector<std::vector<int>> Program::readers() const {
  std::vector<std::vector<int>> result(tensors.size());
  for (int index = 0; index < std::ssize(nodes); ++index) {
    for (const TensorId input : nodes[index].inputs) result[input].push_back(index);
  }
  return result;
}

void merge_neighbours(Program& program) {
  const auto readers = program.readers();
  for (Node& node : program.nodes) {
    if (!node.op || node.outputs.size() != 1) continue;
    const TensorId between = node.outputs.front();
    if (program.tensors[between].role != Role::temporary || readers[between].size() != 1) continue;
    Node& next = program.nodes[readers[between].front()];
    if (auto merged = node.op->merged_with(*next.op)) {
      node.op = std::move(merged);
      node.outputs = next.outputs;
      next.op = nullptr;
    }
  }
  std::erase_if(program.nodes, [](const Node& node) { return !node.op; });
}

void drop_unused_nodes(Program& program) {
  std::vector<bool> read(program.tensors.size());
  const auto matters = [&](TensorId tensor) {
    return read[tensor] || program.tensors[tensor].role != Role::temporary;
  };
  for (auto node = program.nodes.rbegin(); node != program.nodes.rend(); ++node) {
    if (std::ranges::any_of(node->outputs, matters) || node->op->traits().exchanges) {
      for (const TensorId input : node->inputs) read[input] = true;
    } else {
      node->op = nullptr;
    }
  }
  std::erase_if(program.nodes, [](const Node& node) { return !node.op; });
}

}  // namespace ooc
