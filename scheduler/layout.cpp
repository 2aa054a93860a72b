#include "scheduler/layout.h"

#include <utility>

#include "graph/ops/arithmetic.h"

namespace ooc {

bool needs_transpose(const Node& node, std::size_t operand, Layout layout) {
  const Shape shape = node.shapes[operand];
  return node.op->traits().dense_inputs && !Strides::dense(shape).is_dense(shape, layout);
}

void copy_dense_results_home(Program& program, Layout layout) {
  for (const Node& node : std::exchange(program.nodes, {})) {
    const std::size_t position = program.nodes.size();
    program.nodes.push_back(node);
    for (std::size_t index = 0; index < node.outputs.size(); ++index) {
      const TensorId output = node.outputs[index];
      if (program.tensors[output].role != Role::output ||
          !needs_transpose(node, node.inputs.size() + index, layout)) {
        continue;
      }
      const TensorId result = program.add_tensor({node.layer, program.shape(output)});
      program.nodes[position].outputs[index] = result;
      program.add_node(std::make_shared<Copy>(), {result}, {output}, node.layer);
    }
  }
}

namespace {

/// The operands of operators with `Traits::adjacent_channels`, and what follows from them up to the
/// next operator that needs the target's layout.
std::vector<bool> find_adjacent_channels(const Program& program) {
  std::vector<bool> found(program.tensors.size());
  for (const Node& node : program.nodes) {
    if (!node.op->traits().adjacent_channels) continue;
    for (std::size_t operand = 0; operand < node.shapes.size(); ++operand)
      found[node.operand(operand)] = true;
  }
  for (const Node& node : program.nodes) {
    const bool follows =
        std::ranges::any_of(node.inputs, [&](TensorId id) -> bool { return found[id]; });
    for (const TensorId output : node.outputs)
      found[output] = !node.op->traits().dense_inputs && (found[output] || follows);
  }
  return found;
}

}  // namespace

std::vector<Layout> choose_layouts(const Program& program, Layout layout) {
  const std::vector<bool> stays_last = find_adjacent_channels(program);
  std::vector<Layout> layouts(program.tensors.size(), Layout::channels_last);
  for (const Node& node : program.nodes) {
    const auto follows_image = [&](Shape shape) {
      return std::ranges::any_of(node.inputs, [&](TensorId input) {
        return layouts[input] == layout && program.shape(input) == shape;
      });
    };
    // Sums and statistics have one row, so an image of one row is known by its neighbours.
    for (std::size_t operand = 0; operand < node.shapes.size(); ++operand) {
      const Shape shape = node.shapes[operand];
      const bool is_image = shape.h > 1 || node.op->traits().dense_inputs || follows_image(shape);
      const TensorId tensor = node.operand(operand);
      if (is_image && program.tensors[tensor].role == Role::temporary && !stays_last[tensor] &&
          !program.tensors[tensor].tile)
        layouts[tensor] = layout;
    }
  }
  return layouts;
}

}  // namespace ooc
