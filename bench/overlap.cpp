// Is the overlap real? Measures how long a step computes, throttles the link and the disk until
// each is busy for just as long, and times the step again. One after another they would take three
// times as long. The link and the disk each serve one direction at a time, which is the harder
// case.
#include <fmt/format.h>

#include <algorithm>

#include "base/text.h"
#include "bench/throttle.h"
#include "ooc/error.h"
#include "train/training.h"

namespace ooc {
namespace {

struct Timing {
  double step = 0;
  double compute = 0;  ///< For how long the compute stream was busy.
};

/// Both throttles are null, or neither.
Timing time_step(Training& training, Throttle* link, Throttle* disk) {
  training.engine().set_hooks(throttled({{nullptr, link, link, disk, disk}}));
  Timeline timeline;
  const double seconds = training.step(&timeline).seconds;
  return {seconds, busy_seconds(training.usual_plan().body, timeline, Stream::compute)};
}

void run(const char* graph, const char* device_memory, const char* host_memory) {
  constexpr int kRounds = 3;
  Options options;
  options.device_memory = Budget::parse(device_memory);
  options.host_memory = Budget::parse(host_memory);
  Training training(Job(Graph::load(graph), options), options);
  const Traffic& traffic = training.summary().traffic;
  const Bytes link_bytes = traffic.to_device + traffic.to_host;
  const Bytes disk_bytes = traffic.disk_read + traffic.disk_write;
  if (disk_bytes == 0) throw InputError("these budgets need no disk. Give smaller ones.");
  fmt::print("Measured on the {} backend ({}). A step moves {} over the link and {} on the disk.\n",
             training.summary().backend == Backend::cuda ? "cuda" : "cpu",
             training.summary().backend_reason, describe_bytes(link_bytes),
             describe_bytes(disk_bytes));

  training.step();  // Warms up.
  fmt::print("compute s   link s   disk s   step s   step / slowest\n");
  double compute = time_step(training, nullptr, nullptr).compute;
  for (int round = 0; round < kRounds; ++round) {
    const double throttled = compute;
    Throttle link(static_cast<double>(link_bytes) / throttled);
    Throttle disk(static_cast<double>(disk_bytes) / throttled);
    const Timing timing = time_step(training, &link, &disk);
    compute = timing.compute;  // It drifts on a shared machine, so each step measures its own.
    fmt::print("{:9.1f}{:9.1f}{:9.1f}{:9.1f}{:17.2f}\n", compute, throttled, throttled, timing.step,
               timing.step / std::max(compute, throttled));
  }
}

}  // namespace
}  // namespace ooc

int main(int argc, char** argv) {
  try {
    if (argc != 4)
      throw ooc::InputError("usage: ooc-bench-overlap graph.json DEVICE_SIZE HOST_SIZE");
    ooc::run(argv[1], argv[2], argv[3]);
  } catch (const std::exception& error) {
    static_cast<void>(std::fprintf(stderr, "%s\n", error.what()));
    return 1;
  }
}
