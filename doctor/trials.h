// Short runs of built-in graphs, which show whether a backend computes the right numbers.
#pragma once

#include <functional>

#include "doctor/referee.h"
#include "ooc/options.h"
#include "ooc/plan.h"

namespace ooc::doctor {

/// Lets a test put a faulty device in the backend's place.
using Substitute = std::function<std::unique_ptr<Device>(std::unique_ptr<Device>)>;

/// Every kernel of the backend against the CPU's, in core and out of it, and on the bands of wide
/// layers. One that no graph reaches counts as wrong.
Deviations compare_kernels(const Options& options, const Substitute& substitute = std::identity());

struct SpillTrial {
  PlanSummary plan;           ///< Of the run with small budgets.
  double loss_deviation = 0;  ///< The largest of any step, relative.
};

/// A small U-Net through all three tiers, against the same in core.
SpillTrial compare_out_of_core(Options options);

}  // namespace ooc::doctor
