#include "scheduler/stages.h"

namespace ooc {

namespace {

bool sums_bands(const Node& node) {
  const LoopNest nest = node.loops();
  const std::size_t output = node.inputs.size();
  return nest.has_bands() &&
         node.region(output, nest.thinnest_band()) == Box::of(node.shapes[output]);
}

}  // namespace

std::vector<int> find_stages(const FusedProgram& program) {
  std::vector<int> stages;
  std::vector<int> summed_in(program.tensors.size(), -1);  // The latest stage of a sum behind it.
  int stage = 0;
  for (const Node& node : program.nodes) {
    int latest = -1;
    for (const TensorId input : node.inputs) latest = std::max(latest, summed_in[input]);
    if (program.has_tasks(node) && !program.is_prompt(node)) {
      if (latest == stage && node.loops().has_bands()) ++stage;
      if (sums_bands(node)) latest = stage;
    }
    for (const TensorId output : node.outputs) summed_in[output] = latest;
    stages.push_back(stage);
  }
  // What only leads up to the next stage belongs to it.
  for (auto index = std::ssize(stages) - 2; index >= 0; --index) {
    if (stages[index] == stages[index + 1]) continue;
    const Node& node = program.nodes[index];
    const auto is_band_of_stage = [&](TensorId input) {
      const int producer = program.producer[input];
      return producer >= 0 && stages[producer] == stages[index] && summed_in[input] < stages[index];
    };
    if (!program.has_tasks(node) ||
        (!sums_bands(node) &&
         std::ranges::none_of(program.stored_inputs(node), is_band_of_stage))) {
      stages[index] = stages[index + 1];
    }
  }
  return stages;
}

}  // namespace ooc
