#pragma once

#include <span>

#include "scheduler/plan.h"

namespace ooc {

/// More than any machine has, and far enough from overflow to do sums with.
inline constexpr Bytes kUnlimited = Bytes{1} << 60U;

struct ResidencyChoice {
  Bytes device_bytes = kUnlimited;  ///< At least the graph's `least_device_bytes`.
  Bytes host_bytes = kUnlimited;    ///< At least the homes plus the graph's `least_host_bytes`.
  /// The share of the device's spare room in which state may stay from step to step.
  double resident_share = 1;
  /// How far ahead of their use transfers can run, in the largest tiles.
  double prefetch_tiles = 16;
  /// The share of the host's spare room in which state from the disk may stay.
  double host_resident_share = 0.5;

  friend bool operator==(const ResidencyChoice&, const ResidencyChoice&) = default;
};

/// Adds the transfers that a task order needs, and gives everything an address. The schedules are
/// right when run one command at a time; they have no waits yet.
Plan assign_residency(std::shared_ptr<const TaskGraph> graph, std::span<const int> order,
                      std::shared_ptr<const Homes> homes, const ResidencyChoice& choice);

}  // namespace ooc
