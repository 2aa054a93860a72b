#pragma once

#include "scheduler/timeline.h"

namespace ooc {

struct Simulation {
  double seconds = 0;
  PerStream<double> busy_seconds;
  PerStream<Bytes> bytes;  ///< Moved by each transfer stream.

  /// Adds what happens next, a number of times.
  void append(const Simulation& next, int times = 1) {
    seconds += times * next.seconds;
    for (const Stream stream : kStreams) {
      busy_seconds[stream] += times * next.busy_seconds[stream];
      bytes[stream] += times * next.bytes[stream];
    }
  }
};

/// Of all tasks with no halt.
double kernel_seconds(const TaskGraph& graph, const Target& target);

/// Times one of a plan's schedules under the cost model. The disk serves one request at a time, in
/// either direction.
Simulation simulate(const Plan& plan, const Schedule& schedule, const Target& target,
                    Timeline* timeline = nullptr);

/// How the compute stream spends one stage of the body. See stages.h.
struct StageTime {
  double seconds = 0;
  double idle_seconds = 0;
};

std::vector<StageTime> time_stages(const Plan& plan, const Target& target);

}  // namespace ooc
