// Reverse-mode differentiation. Gradients are ordinary nodes, tiled like any others.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "graph/program.h"

namespace ooc {

/// Appends the backward pass of the scalar `loss`. Returns the gradient of each parameter, or
/// nothing for one that the loss does not depend on.
std::vector<std::optional<TensorId>> differentiate(Program& program, TensorId loss,
                                                   std::span<const TensorId> parameters);

struct Seed {
  TensorId tensor = 0;
  TensorId gradient = 0;
};

/// The same, from tensors whose gradients are given.
std::vector<std::optional<TensorId>> differentiate(Program& program, std::span<const Seed> seeds,
                                                   std::span<const TensorId> parameters);

/// What an operator sees while it emits its gradient.
class Backward {
 public:
  Backward(Program& program, std::span<const TensorId> parameters);

  [[nodiscard]] TensorId input(std::size_t index) const { return node_.inputs[index]; }
  [[nodiscard]] std::size_t input_count() const { return node_.inputs.size(); }
  [[nodiscard]] Shape input_shape(std::size_t index) const { return node_.shapes[index]; }
  [[nodiscard]] Shape shape(TensorId tensor) const { return program_.shape(tensor); }
  [[nodiscard]] TensorId output(std::size_t index = 0) const { return node_.outputs[index]; }
  [[nodiscard]] Shape output_shape(std::size_t index = 0) const { return shape(output(index)); }
  /// Zeros for an output that the loss does not depend on.
  [[nodiscard]] TensorId output_gradient(std::size_t index = 0);
  [[nodiscard]] bool wants(std::size_t index) const { return leads_to_parameter_[input(index)]; }

  template <class T>
  TensorId apply(T op, const std::vector<TensorId>& inputs, Shape shape) {
    return program_.apply(std::move(op), inputs, shape, node_.layer);
  }

  /// Applies an operator whose outputs are the gradients of these inputs, in this order.
  void give_each(std::shared_ptr<const Op> op, std::vector<TensorId> inputs,
                 std::span<const std::size_t> receivers);

  /// Adds `gradient` to that of an input.
  void give(std::size_t index, TensorId gradient);

  /// If the input wants a gradient, it is `op` applied to `inputs`.
  template <class T>
  void give(std::size_t index, T op, const std::vector<TensorId>& inputs) {
    if (wants(index)) give(index, apply(std::move(op), inputs, input_shape(index)));
  }

 private:
  friend std::vector<std::optional<TensorId>> differentiate(Program& program,
                                                            std::span<const Seed> seeds,
                                                            std::span<const TensorId> parameters);

  void add_to(TensorId tensor, TensorId gradient);

  Program& program_;
  Node node_;  // A copy, since appending moves the program's nodes.
  std::vector<bool> leads_to_parameter_;
  std::vector<std::optional<TensorId>> gradients_;
};

}  // namespace ooc
