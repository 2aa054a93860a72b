// What training and prediction share before anything is reserved: backend, budgets and plans.
#pragma once

#include <memory>
#include <vector>

#include "formats/json/graph_file.h"
#include "model/network.h"
#include "ooc/plan.h"
#include "runtime/cards.h"
#include "runtime/device.h"
#include "scheduler/planner.h"

namespace ooc {

/// For further plans of a session that runs already. The result then has no device.
struct EarlierPlans {
  PlanSummary summary;
  Target target;
  Homes kept_homes;
  std::span<const StateSpec> state;
  Bytes plan_bytes = 0;  ///< Of the host budget, which the large ones among them keep.
  Division division = {};
};

struct PlanRequest {
  std::vector<Program> programs;
  /// Not planned, but the minimum budgets must serve them too.
  std::vector<Program> covered;
  /// How often a step runs each of the programs. Those left out count as 0.
  std::vector<int> runs_per_step{1};
  std::vector<StateSpec> state;
  Shape result;            ///< Of one sample, at the largest size at which it is written.
  Bytes loader_bytes = 0;  ///< Host memory for listing and decoding samples.
  const CardProfile* card = nullptr;  ///< In place of this machine. The result then has no device.
  bool one_batch = false;             ///< See `Budgets`.
  bool wants_true_times = false;      ///< Whether to simulate with measured rates.
  const EarlierPlans* earlier = nullptr;
  bool is_visiting = false;  ///< See `Budgets`, for the next too.
  Findings findings = {};
  /// How many processes to plan for, as if they ran. With 0, those that do run plan together.
  int processes = 0;
};

struct Planned {
  std::unique_ptr<Device> device;
  PlanSet plans;
  PlanSummary summary;
  Target rates;  ///< That the summary was simulated with.
  bool uses_bf16 = false;
};

/// Automatic budgets take at most half of the available RAM between them and the machine's other
/// processes.
Budgets resolve_budgets(Budget device, Budget host, std::optional<Bytes> free_on_card,
                        int local_processes = 1);

/// Throws InputError or BudgetError.
Planned plan_on_backend(PlanRequest request, const MemorySettings& memory, const Options& options);

/// Throws InputError unless it is in range.
int checked_batch_size(int batch_size);

}  // namespace ooc
