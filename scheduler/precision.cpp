#include "scheduler/precision.h"

#include <map>
#include <utility>

#include "graph/ops/arithmetic.h"

namespace ooc {

Program with_its_precision(Program program, const Target& target) {
  if (!std::exchange(program.uses_bf16, false)) return program;
  std::map<TensorId, TensorId> narrow_forms;
  const auto narrow_shape = [&](TensorId tensor) {
    return program.shape(tensor).as(ElementType::bf16);
  };
  for (Node& node : std::exchange(program.nodes, {})) {
    if (op_cast<Copy>(*node.op) != nullptr && node.shapes.front().type == ElementType::bf16)
      narrow_forms[node.outputs.front()] = node.inputs.front();
    for (TensorId& input : node.inputs) {
      if (!target.multiplies_bf16 || !node.op->traits().takes_bf16) break;
      input = narrow_forms.contains(input)
                  ? narrow_forms[input]
                  : program.apply(Copy(), {input}, narrow_shape(input), node.layer);
    }

    std::vector<TensorId> exact = node.outputs;
    for (std::size_t index = 0; index < exact.size(); ++index) {
      const Tensor tensor = program.tensors[exact[index]];
      if (tensor.role == Role::temporary && node.op->allows_rounding(index))
        exact[index] = program.add_tensor(tensor);
    }
    program.add_node(node.op, node.inputs, exact, node.layer);
    for (std::size_t index = 0; index < exact.size(); ++index) {
      const TensorId output = node.outputs[index];
      if (exact[index] == output) continue;
      narrow_forms[output] =
          program.apply(Copy(/*is_stored=*/true), {exact[index]}, narrow_shape(output), node.layer);
      program.add_node(std::make_shared<Copy>(), {narrow_forms[output]}, {output}, node.layer);
    }
  }
  drop_unused_nodes(program);
  return program;
}

}  // namespace ooc
