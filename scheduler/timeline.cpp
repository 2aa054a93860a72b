#include "scheduler/timeline.h"

#include <algorithm>
#include <map>
#include <optional>

namespace ooc {
namespace {

/// A tile stays in a tier from the command that fills it there to the last that uses it.
class Stays {
 public:
  Stays(const TaskGraph& graph, Bytes throughout)
      : graph_(graph), open_(graph.tiles.size()), is_resident_(graph.tiles.size()) {
    changes_[0] = static_cast<std::int64_t>(throughout);
  }

  void touch(TileId tile, Interval time, bool fills) {
    if (is_resident_[tile]) return;
    if (fills) {
      close(tile);
      open_[tile] = time;
    } else if (open_[tile]) {
      open_[tile]->end = std::max(open_[tile]->end, time.end);
    } else {
      is_resident_[tile] = true;
      changes_[0] += size_of(tile);
    }
  }

  std::vector<MemoryLevel> levels() && {
    for (TileId tile = 0; tile < std::ssize(open_); ++tile) close(tile);
    std::vector<MemoryLevel> levels;
    std::int64_t bytes = 0;
    for (const auto& [time, change] : changes_) {
      bytes += change;
      levels.push_back({time, static_cast<Bytes>(bytes)});
    }
    return levels;
  }

 private:
  [[nodiscard]] std::int64_t size_of(TileId tile) const {
    return static_cast<std::int64_t>(graph_.bytes_of(tile));
  }

  void close(TileId tile) {
    if (!open_[tile]) return;
    changes_[open_[tile]->begin] += size_of(tile);
    changes_[open_[tile]->end] -= size_of(tile);
  }

  const TaskGraph& graph_;
  std::vector<std::optional<Interval>> open_;
  std::vector<bool> is_resident_;
  std::map<double, std::int64_t> changes_;
};

}  // namespace

double length_of(const Timeline& timeline) {
  return timeline.empty() ? 0 : std::ranges::max(timeline, {}, &Interval::end).end;
}

double busy_seconds(const Schedule& schedule, const Timeline& timeline, Stream stream) {
  double seconds = 0;
  for (std::size_t index = 0; index < timeline.size(); ++index) {
    if (schedule[index].stream == stream) seconds += timeline[index].end - timeline[index].begin;
  }
  return seconds;
}

std::vector<MemoryLevel> memory_levels(const Plan& plan, const Timeline& timeline, Tier tier) {
  const TaskGraph& graph = *plan.graph;
  const Bytes homes = tier == Tier::host ? plan.homes->host_bytes : plan.homes->disk_bytes;
  Stays stays(graph, tier == Tier::device ? graph.scratch_bytes : homes);
  for (std::size_t index = 0; index < timeline.size(); ++index) {
    const Command& command = plan.body[index];
    if (runs_tasks(command.stream)) {
      if (tier != Tier::device) continue;
      for (const Use& use : graph.uses_of(command.subject))
        stays.touch(use.tile, timeline[index], !use.reads);
    } else if (near_tier(command.stream) == tier) {
      stays.touch(command.subject, timeline[index], is_load(command.stream));
    } else if (far_tier(command.stream) == tier && !command.far_is_home) {
      stays.touch(command.subject, timeline[index], !is_load(command.stream));
    }
  }
  return std::move(stays).levels();
}

}  // namespace ooc
