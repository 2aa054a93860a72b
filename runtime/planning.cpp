#include "runtime/planning.h"

#include <fmt/format.h>

#include <utility>

#include "graph/limits.h"
#include "graph/text.h"
#include "ooc/error.h"
#include "platform/file.h"
#include "platform/system.h"
#include "runtime/backend.h"
#include "runtime/model_state.h"
#include "storage/results.h"

namespace ooc {
namespace {

/// Automatic budgets take at most half of the available RAM between them.
Budgets resolve_budgets(Budget device, Budget host, std::optional<Bytes> free_on_card) {
  const Bytes ram = platform::available_memory() / 2;
  if (free_on_card) return {device.bytes().value_or(*free_on_card), host.bytes().value_or(ram)};
  // The "device" is RAM too. It gets the larger part, since what stays there needs no copying.
  const auto rest = [&](Bytes taken) { return ram - std::min(taken, ram - ram / 8); };
  const Bytes device_bytes = device.bytes().value_or(rest(host.bytes().value_or(ram / 4)));
  return {device_bytes, host.bytes().value_or(rest(device_bytes))};
}

/// Plans that take turns within a step each fetch their state and write it home.
Simulation whole_step(std::span<const PlanCost> costs, std::span<const int> runs) {
  const bool take_turns = std::ranges::count_if(runs, [](int count) { return count > 0; }) > 1;
  Simulation step;
  for (std::size_t plan = 0; plan < runs.size(); ++plan) {
    step.append(costs[plan].body, runs[plan]);
    if (take_turns && runs[plan] > 0) step.append(costs[plan].turnover);
  }
  return step;
}

void summarize(const PlanSet& plans, const Budgets& budgets, std::span<const int> runs,
               PlanSummary& summary) {
  for (std::size_t plan = 0; plan < runs.size(); ++plan) {
    summary.tasks += runs[plan] * plans.plans[plan].graph->tasks.size();
  }
  summary.in_core_bytes = plans.in_core_bytes;
  summary.minimum_device_bytes = plans.minimum_device_bytes;
  summary.minimum_host_bytes = plans.minimum_host_bytes;
  summary.device_bytes = plans.device_bytes;
  summary.host_bytes = plans.host_bytes + budgets.host_reserved_bytes;
  summary.disk_bytes = plans.disk_bytes;
  summary.device_budget_bytes = budgets.device_bytes;
  summary.host_budget_bytes = budgets.host_bytes;
  const Simulation step = whole_step(plans.costs, runs);
  summary.traffic = {step.bytes[Stream::upload], step.bytes[Stream::download],
                     step.bytes[Stream::disk_read], step.bytes[Stream::disk_write]};
  summary.predicted_step_seconds = step.seconds;
  summary.predicted_in_core_seconds = whole_step(plans.in_core_costs, runs).seconds;
}

}  // namespace

Planned plan_on_backend(PlanRequest request, const MemorySettings& memory, const Options& options) {
  OpenBackend backend = open_backend(options);
  const Target target = backend.device->target();
  Budgets budgets =
      resolve_budgets(options.device_memory.value_or(memory.device),
                      options.host_memory.value_or(memory.host), backend.device->free_bytes());
  // Weights and results never move at the same time.
  budgets.host_reserved_bytes =
      request.loader_bytes + SpillFile::kStagingBytes + target.host_staging_bytes +
      std::max(ModelState::staging_bytes(request.state), result_writing_bytes(request.result));
  PlanSet plans =
      plan_programs(std::move(request.programs), target, budgets, std::move(request.covered));

  PlanSummary summary{backend.kind, std::move(backend.reason)};
  for (const StateSpec& spec : request.state) {
    if (spec.kind == StateSpec::Kind::parameter) summary.parameters += spec.shape.elements();
  }
  summary.spill_dir = options.spill_dir.value_or(memory.spill_dir);
  if (summary.spill_dir.empty()) summary.spill_dir = ".";
  summary.disk_free_bytes = free_disk_bytes(summary.spill_dir);
  if (plans.disk_bytes > 0 && platform::is_in_ram(summary.spill_dir)) {
    notifier_of(options)(
        fmt::format("Warning: the spill folder {} is itself in RAM, so the spill file takes {} of "
                    "RAM beyond the "
                    "budgets. Give a folder on a disk with --spill-dir.",
                    std::filesystem::absolute(summary.spill_dir).lexically_normal().string(),
                    describe_bytes(plans.disk_bytes)));
  }
  summarize(plans, budgets, request.runs_per_step, summary);
  return {std::move(backend.device), std::move(plans), std::move(summary)};
}

Notify notifier_of(const Options& options) {
  return options.on_notice ? options.on_notice : [](std::string_view) {};
}

int checked_batch_size(int batch_size) {
  if (batch_size < 1 || batch_size > limits::kDimension) {
    throw InputError(fmt::format("the batch size must be from 1 to {}, not {}.", limits::kDimension,
                                 batch_size));
  }
  return batch_size;
}

}  // namespace ooc
