#include "scheduler/defer.h"

#include <map>

#include "scheduler/cost.h"
#include "scheduler/stages.h"

namespace ooc {

Program with_deferrals(const FusedProgram& program, std::span<const Deferral> deferrals) {
  const std::vector<int> stages = find_stages(program);
  std::multimap<std::pair<int, bool>, const Node*> ordered;
  for (std::size_t index = 0; index < stages.size(); ++index) {
    const Node& node = program.nodes[index];
    const auto deferral = std::ranges::find(deferrals, node.outputs.front(), &Deferral::result);
    if (program.updates_state(node)) {
      ordered.emplace(std::pair(stages.back() + 1, false), &node);
    } else if (deferral != deferrals.end()) {
      ordered.emplace(std::pair(deferral->stage, true), &node);
    } else {
      ordered.emplace(std::pair(stages[index], false), &node);
    }
  }
  Program result{program.tensors};
  for (const auto& [place, node] : ordered) result.nodes.push_back(*node);
  return result;
}

std::vector<Deferral> fillers_for(const FusedProgram& program, int stage, double idle_seconds,
                                  const Target& target) {
  const std::vector<int> stages = find_stages(program);
  const auto readers = program.readers();
  const auto updates = [&](int reader) { return program.updates_state(program.nodes[reader]); };
  std::multimap<double, TensorId, std::greater<>> by_merit;
  for (std::size_t index = 0; index < stages.size() && stages[index] < stage; ++index) {
    const Node& node = program.nodes[index];
    const TensorId result = node.outputs.front();
    if (node.outputs.size() != 1 || !program.has_tasks(node) ||
        program.tensors[result].role != Role::temporary ||
        !std::ranges::all_of(readers[result], updates)) {
      continue;
    }
    // The update then fetches state of the result's size.
    const double fetch = fetch_seconds(target, program, node) +
                         transfer_seconds(target, Stream::upload, program.shape(result).bytes(), 1);
    const double filled = compute_seconds(target, whole_effort(node)) - fetch;
    constexpr double kCrowding =
        0.5;  // What is fetched also takes room from the stage's own tiles.
    if (filled > 0) by_merit.emplace(std::min(filled, idle_seconds) - kCrowding * fetch, result);
  }
  std::vector<Deferral> fillers;
  for (const auto& [merit, result] : by_merit) fillers.push_back({result, stage});
  return fillers;
}

}  // namespace ooc
