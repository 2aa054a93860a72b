#pragma once

#include <map>
#include <memory>
#include <span>
#include <vector>

#include "scheduler/launches.h"

namespace ooc {

/// Bounds the time to plan, and the memory that a plan takes.
struct PlanSize {
  std::int64_t tasks = 0;
  std::int64_t uses = 0;
};

/// The search tries many plans of up to this size, and their memory is not worth counting.
inline constexpr PlanSize kUsualPlanSize{50'000, 400'000};

struct Tile {
  TensorId tensor = 0;
  Box box;
  int writes = 0;  ///< How many tasks of a step write it.
};

/// One task's access to one tile.
struct Use {
  TileId tile = 0;
  int version = 0;  ///< The writes to the tile that precede this task in program order.
  bool reads = false;
  bool writes = false;
};

/// A step as tasks on tiles. Running the tasks in order defines the result.
struct TaskGraph {
  Tiling tiling;
  std::vector<Tile> tiles;
  std::vector<Task> tasks;
  std::vector<Effort> efforts;  ///< By task.
  std::vector<Use> uses;        ///< Task by task.
  std::vector<int> first_use;   ///< By task, with one more entry for the end.
  std::vector<int> messages;    ///< By turn: the task that exchanges one.
  std::vector<double> seconds;  ///< By task, if there are messages.

  Bytes scratch_bytes = 0;    ///< The most that a task needs. All tasks share one area.
  Bytes most_task_bytes = 0;  ///< The most that the tiles of one task take.
  Bytes largest_tile_bytes = 0;
  /// For each size of the scratch area, the arithmetic of the launches that need just that much to
  /// have their `Target::ample_scratch`.
  std::map<Bytes, double> flops_by_ample_bytes;

  [[nodiscard]] std::span<const Use> uses_of(int task) const {
    return std::span(uses).subspan(first_use[task], first_use[task + 1] - first_use[task]);
  }
  [[nodiscard]] const Tensor& tensor_of(TileId tile) const {
    return tiling.program->tensors[tiles[tile].tensor];
  }
  [[nodiscard]] Bytes bytes_of(TileId tile) const { return tiles[tile].box.bytes(); }
  [[nodiscard]] const Op& op_of(int task) const {
    return *tiling.program->nodes[tasks[task].node].op;
  }
  /// The one tile of a task on the network stream.
  [[nodiscard]] TileId message_of(int task) const { return uses[first_use[task]].tile; }

  /// The share of that arithmetic which an area of this size serves.
  [[nodiscard]] double share_with_ample_scratch(Bytes area_bytes) const;

  /// The least of each tier in which the step can run.
  [[nodiscard]] Bytes least_device_bytes() const { return scratch_bytes + most_task_bytes; }
  [[nodiscard]] Bytes least_host_bytes() const { return align_up(largest_tile_bytes, kPageBytes); }
};

/// Null if the result would pass the limit, or if a message would need one with a later turn.
std::shared_ptr<const TaskGraph> chunk(Tiling tiling, const Target& target,
                                       PlanSize limit = kUsualPlanSize);

/// What `chunk` would give, judged by a few tasks of each node.
struct ChunkEstimate {
  PlanSize size;
  Bytes least_device_bytes = 0;
  Bytes least_host_bytes = 0;
};
ChunkEstimate estimate_chunks(const Tiling& tiling, const Target& target);

/// The same tasks with a scratch area of at least this size.
std::shared_ptr<const TaskGraph> with_scratch(const TaskGraph& graph, Bytes area_bytes);

}  // namespace ooc
