// How a process comes by its group.
#pragma once

#include "runtime/processes.h"

namespace ooc {

/// Under mpirun or srun, the first call joins the job's other processes, unless OOC_ALONE is set.
/// Throws InputError or RunError.
ProcessGroup& current_processes();
/// This process on its own, whatever has launched it.
ProcessGroup& lone_process();

/// Whether this process is in no group, or leads it. It joins none.
bool leads_processes();

/// For another launcher. It must come before `current_processes`.
void join_processes(std::unique_ptr<Transport> transport);
/// With `waits`, it returns once the others have come to their ends too.
void leave_processes(bool waits = true);

/// While it lives, the calling thread's `current_processes` are these. So a test can run a group
/// as threads.
class ProcessScope {
 public:
  explicit ProcessScope(ProcessGroup& processes);
  ProcessScope(const ProcessScope&) = delete;
  ProcessScope& operator=(const ProcessScope&) = delete;
  ~ProcessScope();
};

}  // namespace ooc
