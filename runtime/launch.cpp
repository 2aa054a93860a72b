#include "runtime/launch.h"

#include <fmt/format.h>

#include <charconv>
#include <utility>

#include "kernels/cpu/parallel.h"
#include "ooc/error.h"
#include "platform/system.h"

namespace ooc {
namespace {

// Never destroyed by itself: a process that fails must not wait for the others.
ProcessGroup* joined_group = nullptr;
thread_local ProcessGroup* scoped_group = nullptr;

double positive_setting(const char* variable, double otherwise) {
  const std::string text = platform::environment_variable(variable);
  if (text.empty()) return otherwise;
  double value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size() || !(value > 0 && value < 1e9))
    throw InputError(fmt::format(R"({} is "{}". It must be a number above 0.)", variable, text));
  return value;
}

/// As Open MPI, MPICH and srun tell it.
int launched_processes() {
  if (const std::string alone = platform::environment_variable("OOC_ALONE");
      !alone.empty() && alone != "0")
    return 1;
  for (const char* variable : {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"}) {
    if (const double count = positive_setting(variable, 0); count > 0)
      return static_cast<int>(count);
  }
  return 1;
}

void join_by_mpi(int launched) {
  const auto refuse = [&](const std::string& cause) {
    throw RunError(fmt::format(
        "this is one of {} processes, but it cannot reach the others: {}. To run each on its own, "
        "set OOC_ALONE=1.",
        launched, cause));
  };
  platform::set_environment_variable("OOC_ALONE", "1");  // Its children are no part of the job.
  const platform::Module module(platform::beside_this_library("libooc-mpi.so"));
  auto* const open = module.find<decltype(ooc_open_mpi)>(kOpenMpi);
  if (open == nullptr)
    return refuse(module.error().value_or("libooc-mpi.so is damaged") +
                  ". Install Open MPI, or build ooc with this machine's MPI");
  std::unique_ptr<Transport> transport;
  open(transport);
  if (transport->processes() != launched)
    return refuse(
        "MPI knows of no others. Use the mpirun of the MPI that ooc was built with, or srun "
        "--mpi=pmix");
  join_processes(std::move(transport));
  platform::at_exit([](int status) {
    if (status == 0) leave_processes();
  });
}

}  // namespace

ProcessGroup& lone_process() {
  static ProcessGroup alone;
  return alone;
}

ProcessGroup& current_processes() {
  if (scoped_group != nullptr) return *scoped_group;
  [[maybe_unused]] static const bool has_looked = [] {
    if (joined_group == nullptr && launched_processes() > 1) join_by_mpi(launched_processes());
    return true;
  }();
  return joined_group != nullptr ? *joined_group : lone_process();
}

bool leads_processes() { return joined_group == nullptr || joined_group->is_leader(); }

void join_processes(std::unique_ptr<Transport> transport) {
  constexpr double kTimeoutSeconds = 60;
  joined_group =
      new ProcessGroup(std::move(transport), positive_setting("OOC_TIMEOUT", kTimeoutSeconds));
  kernels::cpu::share_cores(joined_group->count_local_with(platform::allowed_cores()));
}

void leave_processes(bool waits) {
  const std::unique_ptr<ProcessGroup> group(std::exchange(joined_group, nullptr));
  try {
    if (group && waits) group->finish();
  } catch (const RunError&) {
    return;  // The program has shut the transport down itself.
  }
}

ProcessScope::ProcessScope(ProcessGroup& processes) { scoped_group = &processes; }
ProcessScope::~ProcessScope() { scoped_group = nullptr; }

}  // namespace ooc
