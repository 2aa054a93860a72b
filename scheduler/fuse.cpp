#include "scheduler/fuse.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "graph/ops/arithmetic.h"
#include "scheduler/layout.h"

namespace ooc {
namespace {

/// What it takes to compute a virtual tensor.
struct Recipe {
  std::set<TensorId> stored_inputs;
  int operators = 1;
};

bool stays_virtual(const Program& program, int index, const Recipe& recipe,
                   const std::vector<int>& readers) {
  constexpr int kMostOperators = 6;
  constexpr int kNearbyNodes = 3;
  constexpr int kSmallShare = 1024;
  if (recipe.operators > kMostOperators) return false;

  Bytes input_bytes = 0;
  bool reads_state = false;
  for (const TensorId input : recipe.stored_inputs) {
    input_bytes += program.shape(input).bytes();
    reads_state = reads_state || program.tensors[input].role == Role::state;
  }
  const bool feeds_update = std::ranges::any_of(
      readers, [&](int reader) { return program.updates_state(program.nodes[reader]); });
  // Inside an update, the recipe could meet state that an earlier update has already changed.
  if (feeds_update) return !reads_state;
  if (program.nodes[index].op->traits().keeps_inputs) return true;

  // Each band of such a reader would spend a launch on the same few numbers.
  const Shape own = program.nodes[index].shapes.back();
  const auto spreads_it_over_bands = [&](int reader) {
    const Node& node = program.nodes[reader];
    return own.pixels() * kSmallShare < node.shapes.back().pixels() && own.h == 1 &&
           node.inputs.front() != program.nodes[index].outputs.front();
  };
  if (std::ranges::any_of(readers, spreads_it_over_bands)) return false;

  // Recomputing must not keep much more alive than storing would, unless only for a moment.
  const Bytes own_bytes = own.bytes();
  return input_bytes <= own_bytes + own_bytes / 4 ||
         (readers.size() == 1 && readers.front() <= index + kNearbyNodes);
}

/// Lets the node compute one of its virtual inputs in its own pass, if its operator can.
void absorb_an_input(Program& program, Node& node, const std::vector<bool>& stored,
                     const std::vector<int>& producer) {
  for (std::size_t index = 0; index < node.inputs.size(); ++index) {
    if (stored[node.inputs[index]]) continue;
    const Node& source = program.nodes[producer[node.inputs[index]]];
    const auto broadcasts = [&](TensorId input) {
      return program.shape(input) != source.shapes.back();
    };
    auto fused = node.op->absorbing(*source.op, index);
    if (!fused || std::ranges::any_of(node.inputs, broadcasts)) continue;
    node.op = std::move(fused);
    node.inputs.erase(node.inputs.begin() + static_cast<int>(index));
    node.shapes.erase(node.shapes.begin() + static_cast<int>(index));
    node.inputs.insert(node.inputs.begin(), source.inputs.begin(), source.inputs.end());
    node.shapes.insert(node.shapes.begin(), source.shapes.begin(), source.shapes.end() - 1);
    return;
  }
}

bool is_read_in_place(const Program& program, int index, const std::vector<int>& readers,
                      PartsInPlace parts) {
  constexpr int kNodesOfALayer = 8;
  const Node& node = program.nodes[index];
  if (node.inputs.size() != 1 || !node.op->origin_of(0) || readers.empty()) return false;
  const Shape part = node.shapes.back();
  return part.h > 1 && node.shapes.front().with_channels(part.c) == part &&
         (parts == PartsInPlace::all || readers.back() <= index + kNodesOfALayer);
}

/// Finds the tensors that are reread. Each must come from a node that can be cut any way, so where
/// one does not, its rereaders get a copy. State is transposed anew for each, so that no second
/// form of it lives from the forward pass to the backward one.
std::vector<std::optional<Rereader>> prepare_rereading(Program& program, Layout layout) {
  std::map<TensorId, TensorId> source_of;  // What the rereaders of a tensor read.
  std::map<TensorId, Rereader> first;
  for (Node& node : std::exchange(program.nodes, {})) {
    std::vector<std::size_t> reread;
    for (std::size_t index = 0; index < node.inputs.size(); ++index) {
      TensorId& input = node.inputs[index];
      const bool transposes =
          program.tensors[input].role == Role::state && needs_transpose(node, index, layout);
      if (!transposes && !node.op->rereads(node.shapes, index)) continue;
      if (transposes || !source_of.contains(input)) {
        source_of[input] = program.apply(Copy(), {input}, node.shapes[index], node.layer);
      }
      input = source_of[input];
      reread.push_back(index);
    }
    for (const std::size_t index : reread) {
      first.emplace(node.inputs[index], Rereader{static_cast<int>(program.nodes.size()), index});
    }
    if (node.op->traits().recomputable) source_of[node.outputs.front()] = node.outputs.front();
    program.nodes.push_back(std::move(node));
  }
  std::vector<std::optional<Rereader>> rereaders(program.tensors.size());
  for (const auto& [tensor, rereader] : first) rereaders[tensor] = rereader;
  return rereaders;
}

}  // namespace

std::set<TensorId> FusedProgram::stored_inputs(const Node& node) const {
  std::set<TensorId> found;
  for (std::vector<TensorId> open = node.inputs; !open.empty();) {
    const TensorId tensor = open.back();
    open.pop_back();
    if (stored[tensor]) {
      found.insert(tensor);
    } else {
      const std::vector<TensorId>& inputs = nodes[producer[tensor]].inputs;
      open.insert(open.end(), inputs.begin(), inputs.end());
    }
  }
  return found;
}

std::shared_ptr<const FusedProgram> fuse(Program program, Layout layout, PartsInPlace parts) {
  copy_dense_results_home(program, layout);
  auto rereader = prepare_rereading(program, layout);
  const std::size_t tensors = program.tensors.size();
  const auto readers = program.readers();
  std::vector<bool> stored(tensors, true);
  std::vector<int> producer(tensors, -1);
  std::vector<Recipe> recipes(tensors);

  for (int index = 0; index < std::ssize(program.nodes); ++index) {
    Node& node = program.nodes[index];
    absorb_an_input(program, node, stored, producer);
    for (const TensorId output : node.outputs) producer[output] = index;
    const TensorId output = node.outputs.front();
    if (!node.op->traits().recomputable || program.tensors[output].role != Role::temporary ||
        rereader[output]) {
      continue;
    }

    Recipe& recipe = recipes[output];
    for (const TensorId input : node.inputs) {
      if (stored[input]) {
        recipe.stored_inputs.insert(input);
      } else {
        const Recipe& inner = recipes[input];
        recipe.stored_inputs.insert(inner.stored_inputs.begin(), inner.stored_inputs.end());
        recipe.operators += inner.operators;
      }
    }
    stored[output] = !stays_virtual(program, index, recipe, readers[output]);
    if (layout == Layout::channels_first && stored[node.operand(0)] &&
        is_read_in_place(program, index, readers[output], parts)) {
      stored[output] = false;
    }
  }
  std::vector<Layout> layouts = choose_layouts(program, layout);
  return std::make_shared<FusedProgram>(FusedProgram{std::move(program), std::move(stored),
                                                     std::move(producer), std::move(rereader),
                                                     layout, std::move(layouts)});
}

}  // namespace ooc
