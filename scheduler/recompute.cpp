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

/// Only results that can be computed again.
std::vector<TensorId> read_by_later_stages(const FusedProgram& program) {
  const std::vector<int> stages = find_stages(program);
  std::vector<int> last_stage(program.tensors.size(), -1);
  for (std::size_t index = 0; index < stages.size(); ++index) {
    const Node& node = program.nodes[index];
    if (!program.has_tasks(node) || program.is_prompt(node)) continue;
    for (const TensorId input : program.stored_inputs(node)) last_stage[input] = stages[index];
  }
  std::vector<TensorId> tensors;
  for (std::size_t index = 0; index < stages.size(); ++index) {
    const Node& node = program.nodes[index];
    const TensorId output = node.outputs.front();
    if (node.outputs.size() == 1 && program.tensors[output].role == Role::temporary &&
        !program.is_prompt(node) && last_stage[output] > stages[index])
      tensors.push_back(output);
  }
  return tensors;
}

/// The forward pass's stored results, and how long the forward pass itself needs each.
class ForwardPass {
 public:
  ForwardPass(const FusedProgram& program, int nodes)
      : program_(program),
        last_reader_(program.tensors.size(), -1),
        bytes_up_to_(nodes),
        crossing_bytes_(nodes) {
    for (int index = 0; index < nodes; ++index) {
      if (!program.has_tasks(program.nodes[index])) continue;
      for (const TensorId input : program.stored_inputs(program.nodes[index]))
        last_reader_[input] = index;
    }
    Bytes total = 0;
    for (int index = 0; index < nodes; ++index) {
      for (const TensorId output : program.nodes[index].outputs) {
        const Bytes bytes = program.stored[output] ? program.shape(output).bytes() : 0;
        total += bytes;
        for (int later = index; later < last_reader_[output]; ++later)
          crossing_bytes_[later] += bytes;
      }
      bytes_up_to_[index] = total;
    }
  }

  /// The results of all segments but the last that no later segment reads. Sums, which are much
  /// smaller than what they take to make, are left out.
  [[nodiscard]] std::vector<TensorId> inner_results(int segments) const {
    constexpr Bytes kShareOfSum = 64;
    std::vector<TensorId> results;
    int index = 0;
    for (int segment = 1; segment < segments; ++segment) {
      for (const int end = end_of(segment, segments); index <= end; ++index) {
        const Node& node = program_.nodes[index];
        const TensorId output = node.outputs.front();
        const auto dwarfs_it = [&](TensorId input) {
          return program_.tensors[input].role != Role::state &&
                 program_.shape(input).bytes() > kShareOfSum * program_.shape(output).bytes();
        };
        if (node.outputs.size() == 1 && program_.stored[output] && last_reader_[output] <= end &&
            !program_.is_prompt(node) && std::ranges::none_of(node.inputs, dwarfs_it))
          results.push_back(output);
      }
    }
    return results;
  }

 private:
  /// The last node of a segment, counted from 1: near its even share, where the least must be kept.
  [[nodiscard]] int end_of(int segment, int segments) const {
    const Bytes half = bytes_up_to_.back() / segments / 2;
    const auto first_reaching = [&](Bytes bytes) {
      return std::ranges::lower_bound(bytes_up_to_, bytes) - bytes_up_to_.begin();
    };
    const auto first = crossing_bytes_.begin() + first_reaching((2 * segment - 1) * half);
    const auto last = crossing_bytes_.begin() + first_reaching((2 * segment + 1) * half);
    return static_cast<int>(std::min_element(first, last + 1) - crossing_bytes_.begin());
  }

  const FusedProgram& program_;
  std::vector<int> last_reader_;    // By tensor.
  std::vector<Bytes> bytes_up_to_;  // By node, with its own.
  std::vector<Bytes>
      crossing_bytes_;  // By node: of its results and earlier ones, what later nodes read.
};

class Repetition {
 public:
  Repetition(const FusedProgram& program, double flops_per_byte,
             std::span<const TensorId> in_each_stage, int segments)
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
    if (segments > 1 && loss_node_ > 0) {
      for (const TensorId tensor : ForwardPass(program, loss_node_).inner_results(segments))
        rules_[tensor] = Rule::for_backward_pass;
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
  // NOLINTNEXTLINE(misc-no-recursion): a chain is no longer than a segment of the forward pass.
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
                                          std::span<const TensorId> in_each_stage, int segments) {
  return Repetition(program, flops_per_byte, in_each_stage, segments).run();
}

std::vector<TensorId> expansions(const FusedProgram& program) {
  constexpr Bytes kLeastGrowth = 4;
  std::vector<TensorId> tensors = read_by_later_stages(program);
  std::erase_if(tensors, [&](TensorId tensor) {
    Bytes input_bytes = 0;
    for (const TensorId input : program.stored_inputs(program.nodes[program.producer[tensor]]))
      input_bytes += program.shape(input).bytes();
    return kLeastGrowth * input_bytes > program.shape(tensor).bytes();
  });
  return tensors;
}

std::vector<TensorId> cheaper_to_repeat(const FusedProgram& program, const Target& target) {
  std::multimap<double, TensorId, std::greater<>> by_gain;
  for (const TensorId output : read_by_later_stages(program)) {
    const Node& node = program.nodes[program.producer[output]];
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
