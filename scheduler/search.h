// Chooses among the ways to run one program, by simulating each.
#pragma once

#include "scheduler/choice.h"

namespace ooc {

/// With no budget.
Plan plan_in_core(const Ladder& ladder, const SharedHomes& homes);

/// The fastest plan that it finds within budgets that the finest rung fits. Each of the `layouts`
/// has more on the disk than the one before it. The work is bounded by counts and not by time, so
/// the result depends on the arguments alone. The prologue and the epilogue count `turns_per_run`
/// times. A `finding` for the first layout spares the search, and otherwise it receives the result.
/// A plan that needs more than `disk_bytes` recomputes what it can, and may still need more.
Plan search(const Ladder& ladder, std::span<const SharedHomes> layouts, Bytes device_bytes,
            Bytes host_bytes, Bytes disk_bytes, const Target& target, double turns_per_run,
            std::optional<Finding>& finding);

}  // namespace ooc
