// A step as a list of operators on whole tensors: what the scheduler takes in.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "graph/op.h"
#include "graph/weight_source.h"

namespace ooc {

using TensorId = int;

enum class Role {
  temporary,  ///< Lives within a step.
  input,      ///< Written by the host before each step.
  state,      ///< Lives across steps. A node that lists it as an output updates it in place.
  output,     ///< Read by the host after each step.
};

/// What each of several processes holds of a state tensor.
enum class Spread {
  whole,
  own_rows,  ///< If its parameter has `Division::own_rows`, and else all of it.
  addend,    ///< A tensor of the same shape. Those of all processes add up to it.
};

struct Tensor {
  std::string name;  ///< Unique within a role, except among temporaries.
  Shape shape;
  Role role = Role::temporary;
  /// What a plan reads and writes in place of a home of its own.
  std::shared_ptr<const WeightSource> source = nullptr;
  Spread spread = Spread::whole;
  /// The tiles that it must have at any budget, since other processes count on them.
  std::optional<Shape> tile = {};
};

struct Node {
  std::shared_ptr<const Op> op;
  std::vector<TensorId> inputs;
  std::vector<TensorId> outputs;
  std::vector<Shape> shapes;  ///< Of the inputs, then the outputs.
  std::string layer;          ///< For messages.

  [[nodiscard]] LoopNest loops() const { return op->loops(shapes); }
  [[nodiscard]] Box region(std::size_t index, const Work& work) const {
    return op->region(shapes, index, work);
  }
  [[nodiscard]] TensorId operand(std::size_t index) const {
    return index < inputs.size() ? inputs[index] : outputs[index - inputs.size()];
  }
};

/// Running the nodes in order defines the result. Nodes that update state come last.
struct Program {
  std::vector<Tensor> tensors;
  std::vector<Node> nodes;
  bool uses_bf16 = false;  ///< See scheduler/precision.h.

  TensorId add_tensor(Tensor tensor);
  void add_node(std::shared_ptr<const Op> op, std::vector<TensorId> inputs,
                std::vector<TensorId> outputs, const std::string& layer);

  /// Appends a node with one new temporary as its output.
  template <class T>
  TensorId apply(T op, const std::vector<TensorId>& inputs, Shape shape, const std::string& layer) {
    const TensorId output = add_tensor({layer, shape});
    add_node(std::make_shared<T>(std::move(op)), inputs, {output}, layer);
    return output;
  }

  /// Appends a node that copies the tensor to a new output, and returns that.
  TensorId add_copy_as_output(TensorId tensor, const std::string& name);

  [[nodiscard]] Shape shape(TensorId tensor) const { return tensors[tensor].shape; }
  [[nodiscard]] bool updates_state(const Node& node) const {
    return tensors[node.outputs.front()].role == Role::state;
  }
  /// Whether its tasks belong to no stage, and run as soon as they can: updates and exchanges.
  [[nodiscard]] bool is_prompt(const Node& node) const {
    return updates_state(node) || tensors[node.outputs.front()].tile;
  }
  /// Null for a tensor that no node writes. It takes time in the number of later nodes.
  [[nodiscard]] const Node* producer_of(TensorId tensor) const;
  /// For each tensor, the nodes that read it, in order.
  [[nodiscard]] std::vector<std::vector<int>> readers() const;
};

/// Replaces each pair of nodes that `Op::merged_with` accepts by one.
void merge_neighbours(Program& program);

/// Drops the nodes that lead to no state, no output and no exchange.
void drop_unused_nodes(Program& program);

}  // namespace ooc
