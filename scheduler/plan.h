#pragma once

#include <memory>
#include <vector>

#include "scheduler/chunk.h"
#include "scheduler/homes.h"
#include "scheduler/stream.h"

namespace ooc {

inline constexpr int kNoCommand = -1;

/// A task, or the transfer of one tile between a *near* tier and the *far* one that backs it.
struct Command {
  Stream stream = Stream::compute;
  bool far_is_home = false;  ///< If so, `far` is in batch slot 0, and the tile may be strided.
  int subject = 0;           ///< The task or the tile.
  Bytes near = 0;
  Bytes far = 0;
  /// For each other stream, a command of the same schedule that must finish before this starts.
  PerStream<int> waits = PerStream<int>::all(kNoCommand);
};

/// Each stream takes its own commands in this order. A schedule ends when all are idle.
using Schedule = std::vector<Command>;

/// Every move and every address of a step, fixed ahead of time.
struct Plan {
  std::shared_ptr<const TaskGraph> graph;
  std::shared_ptr<const Homes> homes;
  /// Parallel to `graph->uses`. The scratch area is at device address 0.
  std::vector<Bytes> use_addresses;

  Schedule prologue;  ///< Fetches the state that stays on the device or the host between steps.
  Schedule body;      ///< One step. It may be repeated.
  Schedule epilogue;  ///< Writes that state home.

  /// The end of the addresses in use, homes included.
  Bytes device_bytes = 0;
  Bytes host_bytes = 0;
  Bytes disk_bytes = 0;

  [[nodiscard]] std::span<const Stream> streams() const {
    return std::span(kStreams).first(graph->messages.empty() ? kLocalStreams.size()
                                                             : kStreams.size());
  }
  /// Also true if it only reads frozen weights in place.
  [[nodiscard]] bool uses_disk() const {
    return disk_bytes > 0 || std::ranges::any_of(homes->by_tensor, [](const auto& entry) {
             return entry.second.source != nullptr;
           });
  }
  /// How a transfer's tile lies in the far tier. In the near tier it is always contiguous.
  [[nodiscard]] Runs far_runs(const Command& transfer) const {
    const Box& box = graph->tiles[transfer.subject].box;
    return transfer.far_is_home ? runs_in_home(graph->tensor_of(transfer.subject).shape, box)
                                : Runs::contiguous(box.bytes());
  }
};

constexpr Tier near_tier(Stream transfer) {
  return is_device_stream(transfer) ? Tier::device : Tier::host;
}
constexpr Tier far_tier(Stream transfer) {
  return is_device_stream(transfer) ? Tier::host : Tier::disk;
}

}  // namespace ooc
