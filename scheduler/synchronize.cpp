#include "scheduler/synchronize.h"

#include <algorithm>
#include <map>

namespace ooc {
namespace {

/// For each stream, the latest of some set of commands.
using Latest = PerStream<int>;
constexpr Latest kNobody = Latest::all(kNoCommand);

void include(Latest& latest, const Latest& more) {
  for (const Stream stream : kStreams) latest[stream] = std::max(latest[stream], more[stream]);
}

/// Who last wrote and read each address of one space.
class Hazards {
 public:
  /// Notes an access, and adds the earlier ones that it conflicts with to `conflicts`.
  void access(Bytes address, Bytes size, bool writes, Stream stream, int command,
              Latest& conflicts) {
    const auto first = cut(address);
    const auto end = cut(address + size);
    for (auto span = first; span != end; ++span) {
      include(conflicts, writes ? span->second.users : span->second.writer);
      span->second.users[stream] = command;
    }
    if (!writes) return;
    spans_.erase(std::next(first), end);
    first->second = {};
    first->second.writer[stream] = first->second.users[stream] = command;
  }

 private:
  struct History {
    Latest writer = kNobody;
    Latest users = kNobody;  // The writer, and the readers since.
  };

  std::map<Bytes, History>::iterator cut(Bytes address) {
    const auto after = spans_.upper_bound(address);
    const auto holder = std::prev(after);
    return holder->first == address ? holder : spans_.emplace_hint(after, address, holder->second);
  }

  std::map<Bytes, History> spans_{{0, {}}};  // Each reaches to the next.
};

class Memory {
 public:
  explicit Memory(const Plan& plan) : plan_(plan), graph_(*plan.graph) {}

  Latest conflicts_of(const Command& command, int index) {
    Latest conflicts = kNobody;
    const auto access = [&](Tier tier, Bytes address, TileId tile, bool writes) {
      const Bytes alignment = tier == Tier::device ? kDeviceAlignment : kPageBytes;
      tiers_[static_cast<std::size_t>(tier)].access(address,
                                                    align_up(graph_.bytes_of(tile), alignment),
                                                    writes, command.stream, index, conflicts);
    };
    if (runs_tasks(command.stream)) {
      const int task = command.subject;
      for (int use = graph_.first_use[task]; use < graph_.first_use[task + 1]; ++use) {
        access(Tier::device, plan_.use_addresses[use], graph_.uses[use].tile,
               graph_.uses[use].writes);
      }
      return conflicts;
    }
    const bool loads = is_load(command.stream);
    access(near_tier(command.stream), command.near, command.subject, loads);
    if (command.far_is_home) {
      homes_.access(command.subject, 1, !loads, command.stream, index, conflicts);
    } else {
      access(far_tier(command.stream), command.far, command.subject, !loads);
    }
    return conflicts;
  }

 private:
  const Plan& plan_;
  const TaskGraph& graph_;
  std::array<Hazards, 3> tiers_;
  Hazards homes_;  // Addressed by tile, since tiles interleave in a home but never overlap.
};

void add_waits(const Plan& plan, Schedule& schedule) {
  Memory memory(plan);
  std::vector<Latest> finished_by(schedule.size());  // What is surely done once a command is.
  PerStream<Latest> known = PerStream<Latest>::all(kNobody);
  for (int index = 0; index < std::ssize(schedule); ++index) {
    Command& command = schedule[index];
    Latest conflicts = memory.conflicts_of(command, index);
    Latest& done = known[command.stream];
    // Latest first, since waiting for a later command may cover an earlier one.
    std::ranges::sort(conflicts.values, std::greater<>());
    for (const int other : conflicts.values) {
      if (other == kNoCommand || other == index || other <= done[schedule[other].stream]) continue;
      command.waits[schedule[other].stream] = other;
      include(done, finished_by[other]);
    }
    done[command.stream] = index;
    finished_by[index] = done;
  }
}

}  // namespace

void synchronize(Plan& plan) {
  for (Schedule* schedule : {&plan.prologue, &plan.body, &plan.epilogue}) {
    add_waits(plan, *schedule);
  }
}

}  // namespace ooc
