#pragma once

#include <functional>

#include "runtime/device.h"
#include "scheduler/timeline.h"
#include "storage/spill_file.h"

namespace ooc {

/// Called in stream order just before and just after each command, with the bytes that it moves.
/// The stream stands still meanwhile, which lets tests delay it and benchmarks throttle it.
struct StreamHooks {
  std::function<void(Stream, Bytes)> before;
  std::function<void(Stream, Bytes)> after;
};

/// See `Options::on_progress`.
using ProgressSink = std::function<void(double done, double seconds_left)>;

/// What a schedule runs on.
struct Machine {
  Device* device = nullptr;
  Target target;
  Arenas arenas;
  SpillFile* disk = nullptr;  ///< Null if no plan uses the disk.
  StreamHooks hooks;
  ProgressSink on_progress;
  ProcessGroup* processes = nullptr;
};

struct RunInputs {
  StepInputs step;
  int batch_slot = 0;
  Timeline* timeline = nullptr;  ///< If given, it receives when each command ran.
};

/// Visits the launches of one task, at their addresses on the machine.
void for_each_call(const Machine& machine, const Plan& plan, int task, const StepInputs& inputs,
                   const CallVisitor& visit);

/// Runs one of a plan's schedules on all streams, and returns when they are idle. If one
/// fails, the others stop issuing and the first failure is thrown.
void execute(const Machine& machine, const Plan& plan, const Schedule& schedule,
             const RunInputs& inputs);

}  // namespace ooc
