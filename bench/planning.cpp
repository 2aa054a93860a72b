// How long does planning take, and how does that grow? First all of `plan` for each graph. Then the
// passes alone on the first graph, with the same tiles and budgets and ever larger batches.
#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <limits>
#include <span>

#include "base/text.h"
#include "formats/json/graph_file.h"
#include "model/network.h"
#include "ooc/error.h"
#include "ooc/plan.h"
#include "runtime/cpu_device.h"
#include "scheduler/order.h"
#include "scheduler/planner.h"
#include "scheduler/simulate.h"
#include "scheduler/synchronize.h"
#include "scheduler/verify.h"

namespace ooc {
namespace {

constexpr Bytes kHostBytes = 2 * kGiB;

template <class Action>
double best_seconds(const Action& action) {
  constexpr int kRounds = 3;
  double best = std::numeric_limits<double>::infinity();
  for (int round = 0; round < kRounds; ++round) {
    const auto start = std::chrono::steady_clock::now();
    action();
    const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
    best = std::min(best, elapsed.count());
  }
  return best;
}

void time_whole_plans(std::span<char*> paths) {
  fmt::print("{:20}{:>12}{:>9}{:>9}{:>9}{:>9}\n", "graph", "minimum", "1 GiB s", "tasks",
             "64 MiB s", "tasks");
  for (const std::filesystem::path path : paths) {
    const Graph graph = Graph::load(path);
    PlanSummary summary;
    std::string figures;
    for (const Bytes budget : {kGiB, 64 * kMiB}) {
      const Options options{Backend::cpu, Budget(budget), Budget(kHostBytes)};
      const double seconds = best_seconds([&] { summary = plan(graph, options); });
      figures += fmt::format("{:9.2f}{:9}", seconds, summary.tasks);
    }
    fmt::print("{:20}{:>12}{}\n", path.stem().string(),
               describe_bytes(summary.minimum_device_bytes), figures);
  }
}

void time_growth(const Model& model) {
  constexpr Bytes kTileBytes = 8 * kMiB;
  constexpr Bytes kDeviceBytes = 128 * kMiB;
  const Target target = make_cpu_device()->target();
  fmt::print("\nbatch    tasks  seconds  microseconds a task\n");
  for (const int batch_size : {1, 2, 5, 11}) {
    std::size_t tasks = 0;
    const double seconds = best_seconds([&] {
      const auto program = fuse(build_training_step(model, batch_size).program);
      const auto graph = chunk(tile(program, kTileBytes), target);
      if (!graph) throw InputError("the first graph passes the plan-size limit.");
      const auto homes = std::make_shared<Homes>(
          lay_out_homes(std::array<const Program*, 1>{program.get()}, Tier::host, Tier::host));
      Plan plan = assign_residency(graph, order_tasks(*graph, kDeviceBytes / 2), homes,
                                   {kDeviceBytes, kHostBytes, 0});
      synchronize(plan);
      simulate(plan, plan.body, target);
      verify(plan, kDeviceBytes, kHostBytes);
      tasks = graph->tasks.size();
    });
    fmt::print("{:5}{:9}{:9.2f}{:21.1f}\n", batch_size, tasks, seconds,
               1e6 * seconds / static_cast<double>(tasks));
  }
}

}  // namespace
}  // namespace ooc

int main(int argc, char** argv) {
  try {
    if (argc < 2) throw ooc::InputError("usage: ooc-bench-planning graph.json...");
    ooc::time_whole_plans(std::span(argv + 1, argc - 1));
    ooc::time_growth(ooc::contents_of(ooc::Graph::load(argv[1]))->model);
  } catch (const std::exception& error) {
    static_cast<void>(std::fprintf(stderr, "%s\n", error.what()));
    return 1;
  }
}
