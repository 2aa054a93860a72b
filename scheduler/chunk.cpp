#include "scheduler/chunk.h"

#include <utility>

#include "graph/ops/exchange.h"
#include "scheduler/cost.h"

namespace ooc {
namespace {

void list_tiles(TaskGraph& graph) {
  for (const TensorId tensor : graph.tiling.tiled_tensors) {
    const Grid& grid = graph.tiling.grids[tensor];
    graph.largest_tile_bytes = std::max(graph.largest_tile_bytes, grid.tile.bytes());
    for_each_position(Box::of(grid.counts), [&](Point position) {
      graph.tiles.push_back({tensor, grid.box(position)});
    });
  }
}

/// `last_task` has, for each tile, the last task known to use it.
void add_task(TaskGraph& graph, const Target& target, Task task, std::vector<int>& last_task) {
  const int index = static_cast<int>(graph.tasks.size());
  const Node& node = graph.tiling.program->nodes[task.node];
  const bool in_place = graph.tiling.program->updates_state(node);
  Bytes tile_bytes = 0;
  const auto use = [&](TileId tile, bool reads, bool writes) {
    if (std::exchange(last_task[tile], index) == index) return;
    graph.uses.push_back({tile, graph.tiles[tile].writes, reads, writes});
    graph.tiles[tile].writes += static_cast<int>(writes);
    tile_bytes += align_up(graph.bytes_of(tile), kDeviceAlignment);
  };

  for (std::size_t operand = node.inputs.size(); operand < node.shapes.size(); ++operand) {
    const Grid& grid = graph.tiling.grids[node.operand(operand)];
    for_each_position(grid.overlapping(node.region(operand, task.work)), [&](Point position) {
      const bool is_filled = graph.tiles[grid.id(position)].writes > 0;
      if (is_filled) task.filled |= 1U << (operand - node.inputs.size());
      use(grid.id(position), in_place || is_filled, true);
    });
  }
  Effort effort;
  for_each_launch(graph.tiling, target, task, [&](const Launch& launch) {
    effort += launch_effort(target, launch);
    graph.scratch_bytes =
        std::max(graph.scratch_bytes, launch.scratch_offset + launch.scratch_bytes);
    const Bytes ample =
        target.ample_scratch ? target.ample_scratch(*launch.op, launch.regions()) : 0;
    if (ample > 0) {
      graph.flops_by_ample_bytes[launch.scratch_offset + align_up(ample, kDeviceAlignment)] +=
          launch.op->flops(launch.regions());
    }
    for (std::size_t operand = 0; operand < launch.operand_count; ++operand) {
      const TileId tile = launch.locations[operand].tile;
      if (tile != kScratch) use(tile, true, false);
    }
  });
  graph.tasks.push_back(task);
  graph.efforts.push_back(effort);
  graph.first_use.push_back(static_cast<int>(graph.uses.size()));
  graph.most_task_bytes = std::max(graph.most_task_bytes, tile_bytes);
}

/// A message is first put together on the device, unless it is a tile of state.
void add_tasks(TaskGraph& graph, const Target& target, Task task, std::vector<int>& last_task) {
  const Node& node = graph.tiling.program->nodes[task.node];
  const auto* exchange = op_cast<Exchange>(*node.op);
  if (exchange == nullptr || !node.inputs.empty()) add_task(graph, target, task, last_task);
  if (exchange == nullptr) return;
  task.turn = exchange->turn_of(task.work);
  graph.messages.resize(std::max<std::size_t>(graph.messages.size(), task.turn + 1));
  graph.messages[task.turn] = static_cast<int>(graph.tasks.size());
  add_task(graph, target, task, last_task);
}

bool keeps_turns(const TaskGraph& graph) {
  // By tile: the latest turn that its last write, and any access so far, had to wait for.
  std::vector<int> written(graph.tiles.size(), -1);
  std::vector<int> accessed = written;
  for (int task = 0; task < std::ssize(graph.tasks); ++task) {
    int latest = -1;
    for (const Use& use : graph.uses_of(task))
      latest = std::max(latest, (use.writes ? accessed : written)[use.tile]);
    if (const int turn = graph.tasks[task].turn; turn >= 0 && std::exchange(latest, turn) >= turn)
      return false;
    for (const Use& use : graph.uses_of(task)) {
      accessed[use.tile] = std::max(accessed[use.tile], latest);
      if (use.writes) written[use.tile] = latest;
    }
  }
  return true;
}

}  // namespace

double TaskGraph::share_with_ample_scratch(Bytes area_bytes) const {
  double served = 0;
  double all = 0;
  for (const auto& [bytes, flops] : flops_by_ample_bytes) {
    all += flops;
    if (bytes <= area_bytes) served = all;
  }
  return all > 0 ? served / all : 1;
}

std::shared_ptr<const TaskGraph> chunk(Tiling tiling, const Target& target, PlanSize limit) {
  if (tiling.task_count > limit.tasks || tiling.tile_count > limit.uses) return nullptr;
  auto graph = std::make_shared<TaskGraph>(TaskGraph{std::move(tiling)});
  graph->tiles.reserve(graph->tiling.tile_count);
  graph->tasks.reserve(graph->tiling.task_count);
  graph->efforts.reserve(graph->tiling.task_count);
  list_tiles(*graph);
  graph->first_use.push_back(0);
  std::vector<int> last_task(graph->tiles.size(), -1);
  const FusedProgram& program = *graph->tiling.program;
  for (int node = 0; node < std::ssize(program.nodes); ++node) {
    if (!program.has_tasks(program.nodes[node])) continue;
    const auto add = [&](const Work& piece) {
      add_tasks(*graph, target, {node, piece}, last_task);
      return std::ssize(graph->tasks) <= limit.tasks && std::ssize(graph->uses) <= limit.uses;
    };
    if (!graph->tiling.splits[node].for_each_piece(program.nodes[node], add)) return nullptr;
  }
  if (target.ample_scratch) graph->tiling.shared_scratch_bytes = graph->scratch_bytes;
  if (graph->messages.empty()) return graph;
  for (int task = 0; task < std::ssize(graph->tasks); ++task)
    graph->seconds.push_back(task_seconds(target, *graph, task));
  return keeps_turns(*graph) ? graph : nullptr;
}

ChunkEstimate estimate_chunks(const Tiling& tiling, const Target& target) {
  ChunkEstimate estimate{{tiling.task_count}};
  std::map<std::int64_t, Bytes> bytes_by_first_tile;
  for (const TensorId tensor : tiling.tiled_tensors) {
    const Grid& grid = tiling.grids[tensor];
    bytes_by_first_tile[grid.first_tile] = align_up(grid.tile.bytes(), kDeviceAlignment);
    estimate.least_host_bytes =
        std::max(estimate.least_host_bytes, align_up(grid.tile.bytes(), kPageBytes));
  }
  Bytes scratch_bytes = 0;
  Bytes most_task_bytes = 0;
  const FusedProgram& program = *tiling.program;
  for (int node = 0; node < std::ssize(program.nodes); ++node) {
    if (!program.has_tasks(program.nodes[node])) continue;
    std::int64_t most_uses = 0;
    for (const Work& work : tiling.splits[node].samples()) {
      std::set<TileId> tiles;
      for_each_launch(tiling, target, {node, work}, [&](const Launch& launch) {
        scratch_bytes = std::max(scratch_bytes, launch.scratch_offset + launch.scratch_bytes);
        for (const Location& location : std::span(launch.locations).first(launch.operand_count)) {
          if (location.tile != kScratch) tiles.insert(location.tile);
        }
      });
      Bytes task_bytes = 0;
      for (const TileId tile : tiles)
        task_bytes += std::prev(bytes_by_first_tile.upper_bound(tile))->second;
      most_task_bytes = std::max(most_task_bytes, task_bytes);
      most_uses = std::max(most_uses, std::ssize(tiles));
    }
    estimate.size.uses += most_uses * tiling.splits[node].count(program.nodes[node]);
  }
  estimate.least_device_bytes = scratch_bytes + most_task_bytes;
  return estimate;
}

std::shared_ptr<const TaskGraph> with_scratch(const TaskGraph& graph, Bytes area_bytes) {
  auto wider = std::make_shared<TaskGraph>(graph);
  wider->scratch_bytes = std::max(graph.scratch_bytes, area_bytes);
  wider->tiling.shared_scratch_bytes = wider->scratch_bytes;
  return wider;
}

}  // namespace ooc
