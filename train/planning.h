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
};

struct Planned {
  std::unique_ptr<Device> device;
  PlanSet plans;
  PlanSummary summary;
  Target rates;  ///< That the summary was simulated with.
};

/// Throws InputError or BudgetError.
Planned plan_on_backend(PlanRequest request, const MemorySettings& memory, const Options& options);

/// `Options::on_notice`, or one that does nothing.
Notify notifier_of(const Options& options);

/// Throws InputError unless it is in range.
int checked_batch_size(int batch_size);

}  // namespace ooc
