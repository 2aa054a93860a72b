// The scheduler's entry point: from programs and budgets to verified plans.
#pragma once

#include <optional>
#include <vector>

#include "graph/division.h"
#include "scheduler/choice.h"

namespace ooc {

using Findings = std::vector<std::optional<Finding>>;  ///< By program.

struct Budgets {
  Bytes device_bytes = kUnlimited;
  Bytes host_bytes = kUnlimited;
  /// The part of the host budget that the caller keeps for its loader and staging buffers.
  Bytes host_reserved_bytes = 0;
  bool one_batch = false;    ///< The run has no second batch to make room for.
  Homes kept_homes = {};     ///< Of state that earlier plans have placed.
  bool is_visiting = false;  ///< Each run fetches its state and writes it home.
  Findings findings = {};    ///< Of an earlier search for the same programs, to take in its place.
  Bytes disk_bytes = kUnlimited;  ///< An aim, which a plan may miss.
};

/// Plans that share one set of homes and one reservation per tier.
struct PlanSet {
  std::vector<Plan> plans;  ///< One per program.

  // The reservations. The host's leaves out `Budgets::host_reserved_bytes`.
  Bytes device_bytes = 0;
  Bytes host_bytes = 0;
  Bytes disk_bytes = 0;
  Bytes most_host_bytes = 0;  ///< What the budget leaves for it.
  Bytes plan_bytes = 0;       ///< The part of the host budget that large plans take themselves.

  Bytes in_core_bytes = 0;
  Bytes minimum_device_bytes = 0;
  Bytes minimum_host_bytes = 0;  ///< Including the reserved part.

  std::vector<Plan> in_core_plans;  ///< The same with no budget, to compare with.
  Findings findings;
  Division division;  ///< That the programs were divided by.
};

/// `runs` says how often a step runs each plan. Plans that take turns within a step each fetch
/// their state and write it home.
bool take_turns(std::span<const int> runs);

/// Searches for each program's fastest plan. The first
/// program, which should be the usual step, decides where the homes are. The minimum budgets also
/// serve each of the `covered` programs, planned on its own.
/// Throws BudgetError if a budget is below its minimum, and InputError past the plan-size limit.
PlanSet plan_programs(std::vector<Program> programs, const Target& target, const Budgets& budgets,
                      std::vector<Program> covered = {}, std::span<const int> runs = {});

}  // namespace ooc
