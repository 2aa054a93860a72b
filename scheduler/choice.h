#pragma once

#include "scheduler/ladder.h"
#include "scheduler/residency.h"

namespace ooc {

using SharedHomes = std::shared_ptr<const Homes>;

/// All that decides a plan.
struct Choice {
  SharedGraph graph;
  SharedHomes homes;
  ResidencyChoice residency;
  Variant variant;           ///< Which gave the graph.
  double phase_share = 0.5;  ///< Of the device, for the nodes that run band by band together.

  friend bool operator==(const Choice&, const Choice&) = default;
};

/// What a search has found, in a form that can be kept for another process.
struct Finding {
  Variant variant;
  ResidencyChoice residency;
  double phase_share = 0;
  Bytes scratch_bytes = 0;
};

/// Orders the tasks, places their tiles, and adds the waits. The graph must fit the budgets.
Plan schedule(const Choice& choice);

}  // namespace ooc
