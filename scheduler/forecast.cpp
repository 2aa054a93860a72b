#include "scheduler/forecast.h"

#include <algorithm>

#include "scheduler/cost.h"

namespace ooc {
namespace {

Simulation whole_step(std::span<const Plan> plans, std::span<const int> runs,
                      const Target& target) {
  Simulation step;
  for (std::size_t index = 0; index < runs.size(); ++index) {
    const Plan& plan = plans[index];
    if (runs[index] == 0) continue;
    step.append(simulate(plan, plan.body, target), runs[index]);
    if (!take_turns(runs)) continue;
    step.append(simulate(plan, plan.prologue, target));
    step.append(simulate(plan, plan.epilogue, target));
  }
  return step;
}

/// For the state that a run of the graph reads, and that which it writes, past a tier's room.
double least_moving_seconds(const TaskGraph& graph, const Budgets& budgets, const Target& target) {
  double read = 0;
  double written = 0;
  for (TileId tile = 0; tile < std::ssize(graph.tiles); ++tile) {
    if (graph.tensor_of(tile).role != Role::state) continue;
    read += static_cast<double>(graph.bytes_of(tile));
    if (graph.tiles[tile].writes > 0) written += static_cast<double>(graph.bytes_of(tile));
  }
  const auto device = static_cast<double>(budgets.device_bytes);
  const double both = device + static_cast<double>(budgets.host_bytes);
  const auto past = [](double bytes, double room) { return std::max(bytes - room, 0.0); };
  const double link = past(read, device) + (target.copy_engines < 2 ? past(written, device) : 0);
  return std::max(link / target.link_rate, past(read, both) / target.disk_read_rate +
                                               past(written, both) / target.disk_write_rate);
}

Bottleneck busiest(const PerStream<double>& busy, const Target& target) {
  const double link = target.copy_engines < 2
                          ? busy[Stream::upload] + busy[Stream::download]
                          : std::max(busy[Stream::upload], busy[Stream::download]);
  const double disk = busy[Stream::disk_read] + busy[Stream::disk_write];
  if (busy[Stream::network] > std::max({busy[Stream::compute], link, disk}))
    return Bottleneck::network;
  if (busy[Stream::compute] >= std::max(link, disk)) return Bottleneck::compute;
  return link >= disk ? Bottleneck::link : Bottleneck::disk;
}

}  // namespace

Forecast forecast(const PlanSet& plans, std::span<const int> runs, const Budgets& budgets,
                  const Target& target) {
  Forecast result{whole_step(plans.plans, runs, target),
                  whole_step(plans.in_core_plans, runs, target).seconds};
  for (std::size_t index = 0; index < runs.size(); ++index) {
    const TaskGraph& in_core = *plans.in_core_plans[index].graph;
    const double kernels = std::min(kernel_seconds(in_core, target),
                                    kernel_seconds(*plans.plans[index].graph, target));
    result.least_seconds +=
        runs[index] * std::max(kernels, least_moving_seconds(in_core, budgets, target));
  }
  result.least_seconds = std::max(result.least_seconds, result.step.busy_seconds[Stream::network]);
  result.bottleneck = busiest(result.step.busy_seconds, target);
  return result;
}

}  // namespace ooc
