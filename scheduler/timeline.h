// When each command of a schedule runs, whether simulated or measured.
#pragma once

#include <vector>

#include "scheduler/plan.h"

namespace ooc {

/// In seconds from the start of the schedule.
struct Interval {
  double begin = 0;
  double end = 0;
};

/// By command.
using Timeline = std::vector<Interval>;

double length_of(const Timeline& timeline);
double busy_seconds(const Schedule& schedule, const Timeline& timeline, Stream stream);

struct MemoryLevel {
  double time = 0;
  Bytes bytes = 0;  ///< From then on.
};

/// What a tier holds during a plan's body that is still to be used. The scratch and the homes count
/// throughout.
std::vector<MemoryLevel> memory_levels(const Plan& plan, const Timeline& timeline, Tier tier);

}  // namespace ooc
