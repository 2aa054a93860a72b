#include "train/planning.h"

#include <fmt/format.h>

#include <utility>

#include "base/hints.h"
#include "base/limits.h"
#include "base/text.h"
#include "data/results.h"
#include "ooc/error.h"
#include "platform/file.h"
#include "platform/system.h"
#include "runtime/backend.h"
#include "runtime/calibration.h"
#include "runtime/launch.h"
#include "scheduler/divide.h"
#include "scheduler/forecast.h"
#include "train/model_state.h"
#include "train/teamwork.h"

namespace ooc {
namespace {

/// Returns whether all the rates that the plans depend on are measured ones.
bool calibrate(Target& target, const OpenBackend& backend, const PlanSet& plans,
               const std::filesystem::path& spill_dir, const Notify& notify) {
  // A shorter step is timed sooner by running it.
  constexpr double kWorthMeasuringSeconds = 1;
  const Plan& step = plans.plans.front();
  const bool may_measure = simulate(step, step.body, target).seconds > kWorthMeasuringSeconds;
  const Calibration device = calibrate_device(target, backend, may_measure);
  const Calibration disk = plans.disk_bytes == 0 ? Calibration::remembered
                                                 : calibrate_disk(target, spill_dir, may_measure);
  if (device == Calibration::fresh || disk == Calibration::fresh) {
    notify(
        "This machine's rates were measured just now, and are kept for a week. If it "
        "was busy, measure them again with `ooc-run doctor`.");
  }
  return device != Calibration::none && disk != Calibration::none;
}

void warn_if_too_large(const CardProfile& card, Bytes device_bytes, const Notify& notify) {
  if (device_bytes <= card.usable_bytes()) return;
  notify(
      fmt::format("Warning: this plan takes {} of the device, but a {} has only about {} to give.",
                  describe_bytes(device_bytes), card.name, describe_bytes(card.usable_bytes())));
}

void summarize(const PlanSet& plans, const Budgets& budgets, std::span<const int> runs,
               const Target& rates, PlanSummary& summary) {
  for (std::size_t plan = 0; plan < runs.size(); ++plan) {
    summary.tasks += runs[plan] * plans.plans[plan].graph->tasks.size();
  }
  summary.in_core_bytes = plans.in_core_bytes;
  summary.minimum_device_bytes = plans.minimum_device_bytes;
  summary.minimum_host_bytes = plans.minimum_host_bytes;
  summary.device_bytes = plans.device_bytes;
  summary.host_bytes = plans.host_bytes + plans.plan_bytes + budgets.host_reserved_bytes;
  summary.plan_bytes = plans.plan_bytes;
  summary.disk_bytes = plans.disk_bytes;
  summary.device_budget_bytes = budgets.device_bytes;
  summary.host_budget_bytes = budgets.host_bytes;
  const Forecast expected = forecast(plans, runs, budgets, rates);
  const Simulation& step = expected.step;
  summary.traffic = {step.bytes[Stream::upload], step.bytes[Stream::download],
                     step.bytes[Stream::disk_read], step.bytes[Stream::disk_write],
                     step.bytes[Stream::network]};
  summary.predicted_step_seconds = step.seconds;
  summary.predicted_in_core_seconds = expected.in_core_seconds;
  summary.lower_bound_seconds = expected.least_seconds;
  summary.bottleneck = expected.bottleneck;
}

/// What a process plans for.
struct Site {
  OpenBackend backend;
  Target target;
  Budgets budgets;
  Division division;
  std::string transport;
};

Site open_site(const PlanRequest& request, const MemorySettings& memory, const Options& options,
               ProcessGroup& processes) {
  Site site;
  if (request.earlier != nullptr) {
    const PlanSummary& first = request.earlier->summary;
    site.backend = {nullptr, first.backend, first.backend_reason};
    site.target = request.earlier->target;
    site.budgets.device_bytes = first.device_budget_bytes;
    site.budgets.host_bytes = first.host_budget_bytes;
    site.budgets.kept_homes = request.earlier->kept_homes;
    site.division = request.earlier->division;
    site.transport = first.transport;
    return site;
  }
  const CardProfile* const card = request.card;
  if (card != nullptr) {
    site.backend = {nullptr, Backend::cuda, fmt::format("the profile of a {}", card->name)};
    site.target = card->target();
  } else {
    Options chosen = options;  // TF32 keeps more digits than bf16 does.
    chosen.allow_tf32 = options.allow_tf32 || request.programs.front().uses_bf16;
    processes.together([&] {
      site.backend = open_backend(chosen, platform::has_nvidia_card(), processes.local_rank());
    });
    site.target = site.backend.device->target();
  }
  Device* const device = site.backend.device.get();
  if (processes.count() > 1) site.transport = connect_devices(processes, *device);
  site.division = choose_division(processes, std::max(request.processes, processes.count()),
                                  site.backend, options);
  set_network(site.target, processes, options);
  const int sharers = card != nullptr ? 1 : processes.count_local_with(device->card_id());
  std::optional<Bytes> free_on_card = card != nullptr ? card->usable_bytes() : device->free_bytes();
  if (free_on_card) *free_on_card /= sharers;
  site.budgets = resolve_budgets(options.device_memory.value_or(memory.device),
                                 options.host_memory.value_or(memory.host), free_on_card,
                                 processes.local_count());
  return site;
}

/// Returns the host memory that their messages take.
Bytes divide_programs(PlanRequest& request, const Division& division) {
  Bytes staging_bytes = 0;
  for (std::vector<Program>* programs : {&request.programs, &request.covered}) {
    for (Program& program : *programs) {
      if (!division.is_alone()) program = divide(program, division);
      staging_bytes = std::max(staging_bytes, message_staging_bytes(program));
    }
  }
  return staging_bytes;
}

Planned plan_for_site(PlanRequest request, Site site, const MemorySettings& memory,
                      const Options& options, int local_processes) {
  const CardProfile* const card = request.card;
  auto& [backend, target, budgets, division, transport] = site;
  const bool uses_bf16 = request.programs.front().uses_bf16;
  const int batch_size = batch_size_of(request.programs.front());
  const Bytes staging_bytes = divide_programs(request, division);
  budgets.one_batch = request.one_batch;
  budgets.is_visiting = request.is_visiting;
  budgets.findings = std::move(request.findings);
  // Weights and results never move at the same time.
  budgets.host_reserved_bytes =
      request.loader_bytes + staging_bytes + SpillFile::kStagingBytes + target.host_staging_bytes +
      std::max(ModelState::staging_bytes(request.state), result_writing_bytes(request.result));
  if (request.earlier != nullptr) budgets.host_reserved_bytes += request.earlier->plan_bytes;
  std::filesystem::path spill_dir = options.spill_dir.value_or(memory.spill_dir);
  if (spill_dir.empty()) spill_dir = ".";
  const Bytes free_bytes = free_disk_bytes(spill_dir) / local_processes;
  const std::optional<Bytes> disk_budget = options.disk_space.value_or(memory.disk).bytes();
  // A session's own file takes from the free space, and another card means another disk.
  const Bytes usable_bytes =
      request.earlier != nullptr ? request.earlier->summary.disk_free_bytes : free_bytes;
  budgets.disk_bytes =
      disk_budget.value_or(card != nullptr || usable_bytes == 0 ? kUnlimited : usable_bytes);
  PlanSet plans = plan_programs(std::move(request.programs), target, budgets,
                                std::move(request.covered), request.runs_per_step);
  if (disk_budget && plans.disk_bytes > *disk_budget) {
    throw BudgetError(
        fmt::format("the disk budget, {}, is below the {} that this graph needs even with "
                    "recomputation. Use {} or more, or raise {}.",
                    describe_bytes(*disk_budget), describe_bytes(plans.disk_bytes),
                    hint("disk_space", fmt::format("{}MiB", ceil_div(plans.disk_bytes, kMiB))),
                    hint("host_memory")));
  }

  plans.division = division;
  PlanSummary summary{.backend = backend.kind,
                      .backend_reason = backend.reason,
                      .processes = division.processes(),
                      .rank = division.rank,
                      .shares = division.shares_of(batch_size),
                      .transport = transport,
                      .optimizer_bytes = optimizer_bytes(request.state, division)};
  for (const Tensor& tensor : plans.plans.front().graph->tiling.program->tensors) {
    if (tensor.source) summary.parameters += tensor.shape.elements();
  }
  for (const StateSpec& spec : request.state) {
    if (spec.kind == StateSpec::Kind::parameter) summary.parameters += spec.shape.elements();
  }
  summary.spill_dir = spill_dir;
  summary.disk_free_bytes = free_bytes;
  if (plans.disk_bytes > 0 && platform::is_in_ram(summary.spill_dir)) {
    notifier_of(options)(
        fmt::format("Warning: the spill folder {} is itself in RAM, so the spill file takes {} of "
                    "RAM beyond the "
                    "budgets. Give a folder on a disk with {}.",
                    std::filesystem::absolute(summary.spill_dir).lexically_normal().string(),
                    describe_bytes(plans.disk_bytes), hint("spill_dir")));
  }
  if (card != nullptr) {
    warn_if_too_large(*card, plans.device_bytes, notifier_of(options));
  } else if (request.wants_true_times) {
    summary.rates_are_measured =
        calibrate(target, backend, plans, summary.spill_dir, notifier_of(options));
  }
  summarize(plans, budgets, request.runs_per_step, target, summary);
  plans.in_core_plans.clear();
  return {std::move(backend.device), std::move(plans), std::move(summary), std::move(target),
          uses_bf16};
}

}  // namespace

Budgets resolve_budgets(Budget device, Budget host, std::optional<Bytes> free_on_card,
                        int local_processes) {
  const Bytes ram = platform::available_memory() / 2 / local_processes;
  if (free_on_card) return {device.bytes().value_or(*free_on_card), host.bytes().value_or(ram)};
  // The "device" is RAM too. It gets the larger part, since what stays there needs no copying.
  const auto rest = [&](Bytes taken) { return ram - std::min(taken, ram - ram / 8); };
  const Bytes device_bytes = device.bytes().value_or(rest(host.bytes().value_or(ram / 4)));
  return {device_bytes, host.bytes().value_or(rest(device_bytes))};
}

Planned plan_on_backend(PlanRequest request, const MemorySettings& memory, const Options& options) {
  for (std::vector<Program>* programs : {&request.programs, &request.covered}) {
    for (Program& program : *programs)
      program.uses_bf16 =
          options.precision ? options.precision == Precision::bf16 : program.uses_bf16;
  }
  ProcessGroup& processes =
      request.processes > 0 || request.card != nullptr ? lone_process() : current_processes();
  require_same_programs(processes, request.programs);
  Site site = open_site(request, memory, options, processes);
  Planned planned;
  processes.together([&] {
    planned = plan_for_site(std::move(request), std::move(site), memory, options,
                            processes.local_count());
  });
  require_same_messages(processes, planned.plans.plans);
  for (Bytes* minimum :
       {&planned.summary.minimum_device_bytes, &planned.summary.minimum_host_bytes})
    *minimum = std::ranges::max(processes.gather_values(*minimum));
  return planned;
}

int checked_batch_size(int batch_size) {
  if (batch_size < 1 || batch_size > limits::kDimension) {
    throw InputError(fmt::format("the batch size must be from 1 to {}, not {}.", limits::kDimension,
                                 batch_size));
  }
  return batch_size;
}

}  // namespace ooc
