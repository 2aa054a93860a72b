// What a step of a set of plans should take on a machine, and what holds it up.
#pragma once

#include "ooc/plan.h"
#include "scheduler/planner.h"
#include "scheduler/simulate.h"

namespace ooc {

struct Forecast {
  Simulation step;
  double in_core_seconds = 0;
  /// The longest of three things that no order or placement avoids: the kernels, with no halt;
  /// moving the state that does not fit on the device; and moving that which fits in neither
  /// memory.
  double least_seconds = 0;
  Bottleneck bottleneck = Bottleneck::compute;
};

/// `runs` says how often a step runs each plan. Those left out count as 0.
Forecast forecast(const PlanSet& plans, std::span<const int> runs, const Budgets& budgets,
                  const Target& target);

}  // namespace ooc
