// Keeps an order of tasks from waiting for the network. It follows a rough clock, and holds back a
// task until the messages that it needs will have arrived, so that other work goes first.
#pragma once

#include <optional>
#include <queue>
#include <span>

#include "scheduler/chunk.h"

namespace ooc {

class Pacing {
 public:
  /// Messages of up to `room_bytes` may wait for the network before compute does.
  Pacing(const TaskGraph& graph, Bytes room_bytes)
      : graph_(graph), room_bytes_(room_bytes), ends_(graph.seconds.size()) {}

  /// Notes that a task has taken its place in the order, after its prerequisites.
  void add(int task, std::span<const int> prerequisites) {
    if (ends_.empty()) return;
    const double start = earliest_start(prerequisites);
    clock_ = std::max(clock_, start);
    if (graph_.tasks[task].stream() == Stream::network) {
      ends_[task] = start + graph_.seconds[task];
      if (is_packed_by(task - 1)) waiting_bytes_ -= graph_.bytes_of(graph_.message_of(task));
    } else {
      ends_[task] = clock_ += graph_.seconds[task];
      if (is_packed_by(task)) waiting_bytes_ += graph_.bytes_of(graph_.message_of(task + 1));
    }
  }

  /// For a task whose prerequisites all have their places. Returns whether it is too early for it.
  bool holds(int task, std::span<const int> prerequisites) {
    if (ends_.empty() || earliest_start(prerequisites) <= clock_) return false;
    held_.emplace(earliest_start(prerequisites), task);
    return true;
  }

  /// A task that was held, and whose time has come.
  std::optional<int> release() {
    if (held_.empty() || (held_.top().first > clock_ && waiting_bytes_ <= room_bytes_)) return {};
    const int task = held_.top().second;
    held_.pop();
    return task;
  }

 private:
  using Held = std::pair<double, int>;

  [[nodiscard]] double earliest_start(std::span<const int> prerequisites) const {
    double start = 0;
    for (const int before : prerequisites) start = std::max(start, ends_[before]);
    return start;
  }

  /// Whether this task puts together the message that the next one exchanges.
  [[nodiscard]] bool is_packed_by(int task) const {
    return task >= 0 && graph_.tasks[task].stream() == Stream::compute &&
           graph_.op_of(task).traits().exchanges;
  }

  const TaskGraph& graph_;
  Bytes room_bytes_;
  std::vector<double> ends_;  // By task. Empty if there are no messages.
  double clock_ = 0;
  Bytes waiting_bytes_ = 0;
  std::priority_queue<Held, std::vector<Held>, std::greater<>> held_;
};

}  // namespace ooc
