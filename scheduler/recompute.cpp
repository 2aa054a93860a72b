#include "scheduler/recompute.h"

#include <algorithm>

namespace ooc {
namespace {

bool is_worth_repeating(const Program& program, const Node& node, double flops_per_byte) {
  std::vector<Box> regions;
  Bytes input_bytes = 0;
  for (std::size_t operand = 0; operand < node.shapes.size(); ++operand) {
    regions.push_back(Box::of(node.shapes[operand]));
    if (operand < node.inputs.size() && program.tensors[node.inputs[operand]].role != Role::state) {
      input_bytes += regions.back().bytes();
    }
  }
  const Bytes bytes = regions.back().bytes();
  const double flops = node.op->flops(regions);
  return input_bytes <= bytes && flops > 0 && flops <= flops_per_byte * static_cast<double>(bytes);
}

class Repetition {
 public:
  Repetition(const FusedProgram& program, double flops_per_byte)
      : program_(program),
        result_{program.tensors},
        is_repeated_(program.tensors.size()),
        repeat_of_(program.tensors.size()) {
    // The forward pass ends with the first output, which is the loss.
    for (const Node& node : program.nodes) {
      const TensorId output = node.outputs.front();
      if (program.tensors[output].role != Role::temporary) break;
      result_.nodes.push_back(node);
      const bool follows = std::ranges::any_of(
          node.inputs, [&](TensorId input) -> bool { return is_repeated_[input]; });
      is_repeated_[output] = program.stored[output]
                                 ? !follows && node.outputs.size() == 1 &&
                                       is_worth_repeating(program, node, flops_per_byte)
                                 : follows;
    }
  }

  std::optional<Program> run() && {
    bool has_ended_forward = false;
    for (std::size_t index = result_.nodes.size(); index < program_.nodes.size(); ++index) {
      Node node = program_.nodes[index];
      // Once state changes, a repeat could give other values.
      if (has_ended_forward && !program_.updates_state(node)) {
        for (TensorId& input : node.inputs) input = again(input);
      }
      has_ended_forward = true;
      result_.nodes.push_back(std::move(node));
    }
    if (result_.nodes.size() == program_.nodes.size()) return {};
    drop_unused_nodes(result_);
    return std::move(result_);
  }

 private:
  // NOLINTNEXTLINE(misc-no-recursion): `fuse` bounds the chains of virtual tensors.
  TensorId again(TensorId tensor) {
    if (!is_repeated_[tensor]) return tensor;
    if (const std::optional<TensorId> known = repeat_of_[tensor]) return *known;
    Node node = program_.nodes[program_.producer[tensor]];
    for (TensorId& input : node.inputs) input = again(input);
    const TensorId repeat = result_.add_tensor(program_.tensors[tensor]);
    repeat_of_[tensor] = node.outputs.front() = repeat;
    result_.nodes.push_back(std::move(node));
    return repeat;
  }

  const FusedProgram& program_;
  Program result_;
  std::vector<bool> is_repeated_;  // By tensor, with the virtual ones that follow from those.
  std::vector<std::optional<TensorId>> repeat_of_;
};

}  // namespace

std::optional<Program> with_recomputation(const FusedProgram& program, double flops_per_byte) {
  return Repetition(program, flops_per_byte).run();
}

}  // namespace ooc
