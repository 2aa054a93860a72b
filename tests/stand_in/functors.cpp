// Takes the place of kernels/cuda/functors.cu: the same launcher and the same kernels, whose
// threads run on the host in stream order. They get the card's own addresses, so an access that
// escapes the checks crashes.
#include "kernels/cuda/functors.h"
#include "kernels/cuda/check.h"
#include "tests/stand_in/machine.h"
#include "tests/stand_in/threads/threads.h"

#include "kernels/cuda/launcher.h"
#include "kernels/dispatch.h"

namespace ooc::stand_in {
namespace {

/// What a call's kernels may touch.
struct Reach {
  Reach(const Call& call, Memory& memory) {
    for (std::size_t i = 0; i < call.operand_count; ++i) {
      const View& view = call.operands[i];
      add({view.data(), view.extent_bytes(), i + call.output_count >= call.operand_count}, memory);
    }
    if (call.scratch_bytes > 0) add({call.scratch, call.scratch_bytes, true}, memory);
  }

  void add(const Access& access, Memory& memory) {
    accesses.push_back(access);
    regions.push_back({access.begin(), access.bytes, access.writes,
                       memory.resolve(Machine::current_card(), access, sizeof(float))});
  }

  std::vector<Access> accesses;
  std::vector<Region> regions;
};

struct DeferredQueue {
  Machine* machine;
  std::unique_lock<std::mutex>* lock;
  cudaStream_t stream;
  const Reach* reach;

  template <auto kKernel, class... Arguments>
  void launch(const kernels::cuda::LaunchShape& shape, const Arguments&... arguments) const {
    static_assert((sizeof(Arguments) + ...) <= 4096, "more than a kernel's parameters may take");
    enqueue(shape, [=] { kKernel(arguments...); });
  }

  [[gnu::noinline]] void enqueue(const kernels::cuda::LaunchShape& shape,
                                 std::function<void()> kernel) const {
    constexpr double kOperationRate = 1e10;
    ThreadGrid grid{shape.blocks, shape.threads, shape.shared_bytes};
    grid.seed = machine->settings.seed + machine->report.operations;
    require_valid(grid);
    machine->launch(stream, shape.operations / kOperationRate, reach->accesses,
                    [grid, regions = reach->regions, kernel = std::move(kernel)]() mutable {
                      grid.regions = regions;
                      run_threads(grid, kernel);
                    });
  }

  void drain() const { machine->streams.synchronize(stream, *lock); }
};

}  // namespace
}  // namespace ooc::stand_in

[[gnu::visibility("default")]] int ooc::kernels::cuda::launch_functors(const Call& call,
                                                                       cudaStream_t stream) {
  using stand_in::Machine;
  int launches = 0;
  const auto launch = [&](Machine& machine) {
    if (!machine.memory.take_overhead(Machine::current_card(), "kernels"))
      return cudaErrorMemoryAllocation;
    ++machine.report.counts["kernel " + std::string(call.op->name())];
    const stand_in::Reach reach(call, machine.memory);
    Launcher launcher(stand_in::DeferredQueue{&machine, machine.lock, stream, &reach});
    dispatch(launcher, call);
    launches = launcher.launches();
    return cudaSuccess;
  };
  stand_in::runtime_call("a kernel launch", stand_in::CallKind::work, launch);
  check(cudaGetLastError(), "a kernel launch");
  return launches;
}
