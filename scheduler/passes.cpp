#include "scheduler/passes.h"

#include <algorithm>
#include <utility>

#include "scheduler/fuse.h"
#include "scheduler/precision.h"

namespace ooc {
namespace {

/// Each copy to an output then follows its source at once, so that the source need not wait.
void hoist_outputs(Program& program) {
  std::vector<int> position(program.tensors.size(), -1);
  std::vector<std::pair<int, Node>> placed;
  for (Node& node : std::exchange(program.nodes, {})) {
    const bool is_output = program.tensors[node.outputs.front()].role == Role::output;
    const int place = is_output ? position[node.inputs.front()] : static_cast<int>(placed.size());
    for (const TensorId output : node.outputs) position[output] = place;
    placed.emplace_back(place, std::move(node));
  }
  std::ranges::stable_sort(placed, {}, &std::pair<int, Node>::first);
  for (auto& entry : placed) program.nodes.push_back(std::move(entry.second));
}

/// Tensors that no node uses need no home.
void forget_unused_tensors(Program& program) {
  std::vector<bool> used(program.tensors.size());
  for (const Node& node : program.nodes) {
    for (std::size_t index = 0; index < node.shapes.size(); ++index)
      used[node.operand(index)] = true;
  }
  for (std::size_t id = 0; id < used.size(); ++id) {
    if (!used[id]) program.tensors[id] = {};
  }
}

class PassSplitter {
 public:
  PassSplitter(Program whole, std::span<const TensorId> gradients)
      : whole_(std::move(whole)),
        passes_{whole_, {whole_.tensors}},
        producers_(whole_.tensors.size()),
        is_repeated_(whole_.tensors.size()),
        is_there_(whole_.tensors.size()) {
    for (const TensorId gradient : gradients)
      passes_.forward.tensors[gradient].role = Role::temporary;
    drop_unused_nodes(passes_.forward);
    const std::shared_ptr<const FusedProgram> fused = fuse(whole_);
    std::vector<bool> needs_only_arguments(whole_.tensors.size(), true);
    for (const Node& node : passes_.forward.nodes) {
      if (whole_.updates_state(node)) continue;
      const bool is_cheap = node.op->traits().recomputable &&
                            std::ranges::all_of(node.inputs, [&](TensorId id) -> bool {
                              return needs_only_arguments[id];
                            });
      for (const TensorId output : node.outputs) {
        producers_[output] = &node;
        needs_only_arguments[output] = is_cheap;
        is_repeated_[output] = is_cheap || !fused->stored[output];
      }
    }
  }

  Passes run() && {
    for (const Node& node : whole_.nodes) {
      if (producers_[node.outputs.front()] == nullptr && !whole_.updates_state(node)) add(node);
    }
    for (TensorId id = 0; id < std::ssize(is_there_); ++id) {
      if (!is_there_[id] || is_repeated_[id]) continue;
      const std::string name = whole_.tensors[id].name + ":saved " + std::to_string(id);
      passes_.forward.add_copy_as_output(id, name);
      passes_.saved.push_back(passes_.backward.tensors[id] = {name, whole_.shape(id), Role::input});
    }
    for (Program* pass : {&passes_.forward, &passes_.backward}) {
      hoist_outputs(*pass);
      forget_unused_tensors(*pass);
    }
    return std::move(passes_);
  }

 private:
  // NOLINTNEXTLINE(misc-no-recursion): it follows only the nodes that are repeated.
  void add(const Node& node) {
    for (const TensorId input : node.inputs) {
      if (producers_[input] == nullptr || is_there_[input]) continue;
      is_there_[input] = true;
      if (is_repeated_[input]) add(*producers_[input]);
    }
    passes_.backward.nodes.push_back(node);
  }

  Program whole_;
  Passes passes_;
  // By tensor, for those of the forward pass.
  std::vector<const Node*> producers_;
  std::vector<bool> is_repeated_;
  std::vector<bool> is_there_;  // In the backward pass.
};

}  // namespace

Passes split_into_passes(Program whole, std::span<const TensorId> gradients, const Target& target) {
  return PassSplitter(with_its_precision(std::move(whole), target), gradients).run();
}

}  // namespace ooc
