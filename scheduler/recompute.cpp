#include "scheduler/recompute.h"

#include <algorithm>
#include <map>

#include "scheduler/cost.h"
#include "scheduler/stages.h"

namespace ooc {
namespace {

bool is_worth_repeating(const Program& program, const Node& node, double flops_per_byte) {
  Bytes input_bytes = 0;
  for (const TensorId input : node.inputs) {
    if (program.tensors[input].role != Role::state) input_bytes += program.shape(input).bytes();
  }
  const Bytes bytes = node.shapes.back().bytes();
  const double flops = whole_effort(node).flops;
  return input_bytes <= bytes && flops > 0 && flops <= flops_per_byte * static_cast<double>(bytes);
}

class Repetition {
 public:
  Repetition(const FusedProgram& program, double flops_per_byte,
             std::span<const TensorId> in_each_stage)
      : program_(program),
        stages_(find_stages(program)),
        result_{program.tensors},
        rules_(program.tensors.size()) {
    std::vector<bool> is_repeated(program.tensors.size());  // With the virtual ones that follow.
    // The forward pass ends with the first output, which is the loss.
    for (const Node& node : program.nodes) {
      const TensorId output = node.outputs.front();
      if (program.tensors[output].role != Role::temporary) break;
      ++loss_node_;
      const bool follows = std::ranges::any_of(
          node.inputs, [&](TensorId input) -> bool { return is_repeated[input]; });
      is_repeated[output] = program.stored[output]
                                ? !follows && node.outputs.size() == 1 &&
                                      is_worth_repeating(program, node, flops_per_byte)
                                : follows;
      if (is_repeated[output]) rules_[output] = Rule::for_backward_pass;
    }
    for (const TensorId tensor : in_each_stage) rules_[tensor] = Rule::in_each_stage;
  }

  std::optional<Program> run() && {
    for (; reader_ < std::ssize(program_.nodes); ++reader_) {
      if (reader_ > 0 && (reader_ == loss_node_ + 1 || stages_[reader_] != stages_[reader_ - 1])) {
        known_.clear();
      }
      Node node = program_.nodes[reader_];
      // Once state changes, a repeat could give other values.
      if (!program_.updates_state(node)) {
        for (TensorId& input : node.inputs) input = current(input);
      }
      latest_[node.outputs.front()] = {node.outputs.front(), node.inputs, reader_};
      result_.nodes.push_back(std::move(node));
    }
    if (result_.nodes.size() == program_.nodes.size()) return {};
    drop_unused_nodes(result_);
    return std::move(result_);
  }

 private:
  enum class Rule { never, for_backward_pass, in_each_stage };

  /// One computation of a tensor.
  struct Instance {
    TensorId tensor = 0;
    std::vector<TensorId> inputs;
    int reader = 0;  ///< The node for which it was made.
  };

  /// The instance of a tensor that the present node is to read.
  // NOLINTNEXTLINE(misc-no-recursion): `fuse` bounds the chains of virtual tensors.
  TensorId current(TensorId tensor) {
    const bool stored = program_.stored[tensor];
    if (stored && rules_[tensor] == Rule::never) return tensor;
    Instance& instance = latest_.at(tensor);
    const bool is_stale = rules_[tensor] == Rule::in_each_stage
                              ? stages_[instance.reader] != stages_[reader_]
                              : instance.reader <= loss_node_ && reader_ > loss_node_;
    if (stored ? !is_stale : !known_.insert(tensor).second) return instance.tensor;
    Node node = program_.nodes[program_.producer[tensor]];
    for (TensorId& input : node.inputs) input = current(input);
    if (!stored && node.inputs == instance.inputs) return instance.tensor;
    instance = {result_.add_tensor(program_.tensors[tensor]), node.inputs, reader_};
    node.outputs.front() = instance.tensor;
    result_.nodes.push_back(std::move(node));
    return instance.tensor;
  }

  const FusedProgram& program_;
  std::vector<int> stages_;
  Program result_;
  std::vector<Rule> rules_;  // By stored tensor.
  std::map<TensorId, Instance> latest_;
  std::set<TensorId> known_;  // The virtual tensors whose latest instance is known to be current.
  int loss_node_ = 0;
  int reader_ = 0;
};

}  // namespace

std::optional<Program> with_recomputation(const FusedProgram& program, double flops_per_byte,
                                          std::span<const TensorId> in_each_stage) {
  return Repetition(program, flops_per_byte, in_each_stage).run();
}

std::vector<TensorId> cheaper_to_repeat(const FusedProgram& program, const Target& target) {
  const std::vector<int> stages = find_stages(program);
  std::vector<int> last_stage(program.tensors.size(), -1);
  for (std::size_t index = 0; index < stages.size(); ++index) {
    const Node& node = program.nodes[index];
    if (!program.has_tasks(node) || program.updates_state(node)) continue;
    for (const TensorId input : program.stored_inputs(node)) last_stage[input] = stages[index];
  }
  std::multimap<double, TensorId, std::greater<>> by_gain;
  for (std::size_t index = 0; index < stages.size(); ++index) {
    const Node& node = program.nodes[index];
    const TensorId output = node.outputs.front();
    if (node.outputs.size() != 1 || program.tensors[output].role != Role::temporary ||
        last_stage[output] <= stages[index]) {
      continue;
    }
    const double gain = transfer_seconds(target, Stream::upload, program.shape(output).bytes(), 1) -
                        fetch_seconds(target, program, node) -
                        compute_seconds(target, whole_effort(node));
    if (gain > 0) by_gain.emplace(gain, output);
  }
  std::vector<TensorId> tensors;
  for (const auto& [gain, tensor] : by_gain) tensors.push_back(tensor);
  return tensors;
}

}  // namespace ooc
