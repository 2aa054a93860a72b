#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "ooc/graph.h"
#include "ooc/options.h"

namespace ooc {

/// Bytes moved in one step.
struct Traffic {
  std::uint64_t to_device = 0;
  std::uint64_t to_host = 0;
  std::uint64_t disk_read = 0;
  std::uint64_t disk_write = 0;
  std::uint64_t network = 0;  ///< Sent to the other processes.
};

/// What is busy for the longest in a step.
enum class Bottleneck { compute, link, disk, network };

/// What a step needs, and what the machine offers.
struct PlanSummary {
  Backend backend = Backend::cpu;  ///< Never `automatic`.
  std::string backend_reason;      ///< Why this backend, as a phrase.
  std::uint64_t parameters = 0;
  std::uint64_t tasks = 0;  ///< Compute tasks in a step.

  std::uint64_t in_core_bytes = 0;  ///< Device memory that a step takes with no budget.
  std::uint64_t minimum_device_bytes = 0;
  std::uint64_t minimum_host_bytes = 0;

  /// What the plan takes of each tier.
  std::uint64_t device_bytes = 0;
  std::uint64_t host_bytes = 0;
  std::uint64_t disk_bytes = 0;

  /// What each tier offers. An unlimited budget is the largest std::uint64_t.
  std::uint64_t device_budget_bytes = 0;
  std::uint64_t host_budget_bytes = 0;
  std::uint64_t disk_free_bytes = 0;
  std::filesystem::path spill_dir;

  Traffic traffic;
  double predicted_step_seconds = 0;     ///< Simulated, not measured.
  double predicted_in_core_seconds = 0;  ///< The same with no budget.
  double lower_bound_seconds = 0;  ///< What no order or placement of the same kernels could beat.
  Bottleneck bottleneck = Bottleneck::compute;
  bool rates_are_measured = false;  ///< On this machine. Otherwise the simulation assumes some.
  /// The part of `host_bytes` that the plan itself takes. It is 0 for up to 50,000 tasks.
  std::uint64_t plan_bytes = 0;

  // With several processes, the figures above are for this one, and the minimums serve all.
  int processes = 1;
  int rank = 0;
  std::vector<int> shares = {};       ///< The samples of a full batch that each process takes.
  std::string transport = {};         ///< What carries their messages, such as "NCCL".
  std::uint64_t optimizer_bytes = 0;  ///< The optimizer's state that this process keeps.
};

/// Plans training, or for a graph with no loss prediction, without reserving the budgets. For a
/// step of over a second, it first measures the machine's rates if the user's cache has none,
/// through a temporary file if the plan spills. Throws InputError or BudgetError.
PlanSummary plan(const Graph& graph, const Options& options = {});

}  // namespace ooc
