// Expands a task into kernel launches. The planner does it to learn what a task touches and costs,
// and the executor again to run it, so a plan does not have to hold the launches.
#pragma once

#include <array>
#include <functional>

#include "graph/parts.h"
#include "scheduler/stream.h"
#include "scheduler/target.h"
#include "scheduler/tiling.h"

namespace ooc {

struct Task {
  int node = 0;
  Work work;
  FilledOutputs filled = 0;
  /// For the exchange of a message with the other processes, which has no launch. Else -1.
  int turn = -1;

  [[nodiscard]] Stream stream() const { return turn < 0 ? Stream::compute : Stream::network; }
};

struct Launch {
  const Op* op = nullptr;
  std::size_t operand_count = 0;
  std::size_t output_count = 1;  ///< The last of the operands.
  std::array<Box, kMostOperands> boxes;
  std::array<Location, kMostOperands> locations;
  bool accumulates = false;
  FilledOutputs filled = 0;
  Bytes scratch_offset = 0;  ///< The kernel's own part of the task's scratch.
  Bytes scratch_bytes = 0;

  [[nodiscard]] Regions regions() const { return {boxes.data(), operand_count}; }
};

/// Visits, in order, the gathers and recomputations that the task's inputs need, and then the
/// task's own operator.
void for_each_launch(const Tiling& tiling, const Target& target, const Task& task,
                     const std::function<void(const Launch&)>& visit);

}  // namespace ooc
