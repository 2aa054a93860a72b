#include "scheduler/order.h"

#include <algorithm>
#include <tuple>

#include "scheduler/pacing.h"
#include "scheduler/stages.h"

namespace ooc {
namespace {

using Edges = std::vector<std::vector<int>>;

/// For each task, the tasks that must run before it.
Edges find_prerequisites(const TaskGraph& graph) {
  Edges prerequisites(graph.tasks.size());
  std::vector<int> writer(graph.tiles.size(), -1);
  Edges readers(graph.tiles.size());
  for (int task = 0; task < std::ssize(graph.tasks); ++task) {
    std::vector<int>& before = prerequisites[task];
    for (const Use& use : graph.uses_of(task)) {
      if (writer[use.tile] >= 0) before.push_back(writer[use.tile]);
      if (use.writes) {
        before.insert(before.end(), readers[use.tile].begin(), readers[use.tile].end());
        readers[use.tile].clear();
        writer[use.tile] = task;
      } else {
        readers[use.tile].push_back(task);
      }
    }
  }
  for (std::size_t turn = 1; turn < graph.messages.size(); ++turn)
    prerequisites[graph.messages[turn]].push_back(graph.messages[turn - 1]);
  return prerequisites;
}

class Ordering {
 public:
  Ordering(const TaskGraph& graph, Bytes phase_bytes)
      : graph_(graph),
        phase_bytes_(phase_bytes),
        pacing_(graph, phase_bytes / 4),
        prerequisites_(find_prerequisites(graph)),
        progress_(graph.tasks.size()),
        last_user_(graph.tiles.size(), -1),
        live_(graph.tiles.size()),
        done_(graph.tasks.size()),
        waiting_updates_(graph.tasks.size()),
        unmet_(graph.tasks.size()) {}

  std::vector<int> run() && {
    const std::vector<Range> nodes = list_nodes_and_defer_updates();
    Range phase;
    Bytes bytes = 0;
    const std::vector<int> stages = find_stages(*graph_.tiling.program);
    Range previous;
    for (const Range node : nodes) {
      const Bytes own_bytes = working_set(node);
      const bool fits = bytes + own_bytes <= phase_bytes_ || streams_same_weights(previous, node);
      const int index = graph_.tasks[node.begin].node;
      const bool starts_stage =
          previous.size() > 0 && stages[index] != stages[graph_.tasks[previous.begin].node];
      if (!fits || starts_stage || needs_barrier(node, phase)) {
        run_phase(phase);
        phase.begin = node.begin;
        bytes = 0;
      }
      phase.end = node.end;
      bytes += own_bytes;
      previous = node;
    }
    run_phase(phase);
    for (const int task : graph_.messages) run_with_prerequisites(task);
    for (int task = 0; task < std::ssize(done_); ++task) {
      if (!done_[task]) run_with_prerequisites(task);  // An update that waits for no task.
    }
    return std::move(order_);
  }

 private:
  [[nodiscard]] const Node& node_of(int task) const {
    return graph_.tiling.program->nodes[graph_.tasks[task].node];
  }

  /// Such a task runs when another first needs it.
  [[nodiscard]] bool is_on_demand(int task) const {
    return graph_.tiling.program->prepares_state(node_of(task));
  }

  [[nodiscard]] bool is_prompt(int task) const {
    return graph_.tiling.program->is_prompt(node_of(task));
  }

  /// The tasks of each node that is neither of those.
  std::vector<Range> list_nodes_and_defer_updates() {
    std::vector<Range> nodes;
    for (int task = 0; task < std::ssize(graph_.tasks); ++task) {
      if (is_prompt(task)) {
        unmet_[task] = static_cast<int>(prerequisites_[task].size());
        for (const int before : prerequisites_[task]) waiting_updates_[before].push_back(task);
        continue;
      }
      if (is_on_demand(task)) continue;
      const int node = graph_.tasks[task].node;
      if (task == 0 || node != graph_.tasks[task - 1].node) nodes.push_back({task, task});
      ++nodes.back().end;
    }
    for (const Range node : nodes) {
      for (int task = node.begin; task < node.end; ++task)
        progress_[task] = (task - node.begin) / static_cast<double>(node.size());
    }
    return nodes;
  }

  /// The most bytes that are between their first and last use within one node.
  Bytes working_set(Range node) {
    for (int task = node.begin; task < node.end; ++task) {
      for (const Use& use : graph_.uses_of(task)) last_user_[use.tile] = task;
    }
    Bytes bytes = 0;
    Bytes most = 0;
    for (int task = node.begin; task < node.end; ++task) {
      for (const Use& use : graph_.uses_of(task)) {
        if (!live_[use.tile]) bytes += graph_.bytes_of(use.tile);
        live_[use.tile] = last_user_[use.tile] != task;
      }
      most = std::max(most, bytes);
      for (const Use& use : graph_.uses_of(task)) {
        if (!live_[use.tile]) bytes -= graph_.bytes_of(use.tile);
      }
    }
    return most;
  }

  /// The two gradients of a large weight stay together at any budget, so that each tile is loaded
  /// once and its gradient is gone before the next.
  [[nodiscard]] bool streams_same_weights(Range previous, Range node) const {
    const auto streams = [&](int task) {
      return graph_.tiling.splits[graph_.tasks[task].node].weights_outermost;
    };
    return previous.size() > 0 && streams(node.begin) && streams(previous.begin) &&
           node_of(node.begin).layer == node_of(previous.begin).layer;
  }

  [[nodiscard]] bool needs_barrier(Range node, Range phase) const {
    constexpr double kLongestLead = 0.5;
    for (int task = node.begin; task < node.end; ++task) {
      for (const int before : prerequisites_[task]) {
        if (before >= phase.begin && is_prompt(before)) return true;
        if (phase.contains(before) && !is_on_demand(before) &&
            progress_[before] - progress_[task] >= kLongestLead) {
          return true;
        }
      }
    }
    return false;
  }

  void run_phase(Range phase) {
    std::vector<int> tasks;
    for (int task = phase.begin; task < phase.end; ++task) {
      if (!is_on_demand(task) && !is_prompt(task)) tasks.push_back(task);
    }
    std::ranges::sort(tasks, {}, [&](int task) { return std::tuple(progress_[task], task); });
    for (const int task : tasks) run_with_prerequisites(task);
  }

  void run_with_prerequisites(int goal) {
    std::vector<int> stack{goal};
    while (!stack.empty()) {
      const int task = stack.back();
      const std::size_t depth = stack.size();
      const std::vector<int>& before = prerequisites_[task];
      std::copy_if(before.rbegin(), before.rend(), std::back_inserter(stack),
                   [&](int other) { return !done_[other]; });
      if (stack.size() > depth) continue;
      stack.pop_back();
      if (!done_[task]) append(task, stack);
      if (!stack.empty()) continue;
      if (const std::optional<int> due = pacing_.release()) stack.push_back(*due);
    }
  }

  /// Adds the prompt tasks that can follow at once to `next`.
  void append(int task, std::vector<int>& next) {
    done_[task] = true;
    order_.push_back(task);
    pacing_.add(task, prerequisites_[task]);
    for (const int update : waiting_updates_[task]) {
      if (--unmet_[update] == 0 && !pacing_.holds(update, prerequisites_[update]))
        next.push_back(update);
    }
  }

  const TaskGraph& graph_;
  Bytes phase_bytes_;
  Pacing pacing_;
  Edges prerequisites_;
  std::vector<double> progress_;  // By task: the share of its node that precedes it.
  std::vector<int> last_user_;    // By tile.
  std::vector<bool> live_;        // By tile.
  std::vector<bool> done_;
  Edges waiting_updates_;
  std::vector<int> unmet_;  // By update: prerequisites not yet run.
  std::vector<int> order_;
};

}  // namespace

std::vector<int> order_tasks(const TaskGraph& graph, Bytes phase_bytes) {
  return Ordering(graph, phase_bytes).run();
}

}  // namespace ooc
