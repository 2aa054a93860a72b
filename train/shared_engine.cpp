#include "train/shared_engine.h"

#include <fmt/format.h>

#include <utility>

#include "model/weight_sources.h"
#include "ooc/error.h"
#include "runtime/backend.h"
#include "scheduler/passes.h"
#include "train/plan_cache.h"

namespace ooc {
namespace {

/// Plans only pass tiles through the host. What stays there is in frames, which get the rest.
constexpr Bytes kHostBudgetsPerPlan = 4;
/// Arguments count as lying on the disk, but most of them are in RAM.
constexpr double kArgumentRate = 4e9;

/// Lets each argument stand for whatever is bound to its name during a run. Returns the names.
std::set<std::string> bind_late(Program& program, const std::shared_ptr<Arguments>& bound) {
  std::set<std::string> names;
  for (Tensor& tensor : program.tensors) {
    if (tensor.role == Role::temporary || (tensor.source && tensor.source->read)) continue;
    const auto read = [bound, name = tensor.name](Bytes offset, std::span<std::byte> bytes) {
      bound->at(name)->read(offset, bytes);
    };
    const auto write = [bound, name = tensor.name](Bytes offset, std::span<const std::byte> bytes) {
      bound->at(name)->write(offset, bytes);
    };
    tensor.source = std::make_shared<WeightSource>(WeightSource{tensor.shape.type, read, write});
    if (tensor.role == Role::state) tensor.source = in_stored_order(tensor.source, tensor.shape);
    names.insert(tensor.name);
  }
  return names;
}

void make_sources_direct(Program& program) {
  for (Tensor& tensor : program.tensors) {
    if (!tensor.source) continue;
    WeightSource source = *tensor.source;
    source.is_direct = true;
    tensor.source = std::make_shared<WeightSource>(std::move(source));
  }
}

std::shared_ptr<const WeightSource> part_of_frame(const Frame& frame, Bytes start) {
  return std::make_shared<WeightSource>(WeightSource{
      .read = [&frame, start](Bytes offset, auto bytes) { frame.read(start + offset, bytes); },
      .write = [&frame, start](Bytes offset, auto bytes) { frame.write(start + offset, bytes); }});
}

Bytes spilled_bytes(const PlanSet& plans, Stream stream) {
  Bytes total = 0;
  for (const Plan& plan : plans.plans) {
    for (const Command& command : plan.body) {
      if (command.stream == stream && !command.far_is_home)
        total += plan.graph->bytes_of(command.subject);
    }
  }
  return total;
}

}  // namespace

SharedEngine::SharedEngine(Options options) : options_(std::move(options)) {
  OpenBackend backend = open_backend(options_);
  device_ = std::move(backend.device);
  const MemorySettings usual;
  const Budgets budgets =
      resolve_budgets(options_.device_memory.value_or(usual.device),
                      options_.host_memory.value_or(usual.host), device_->free_bytes());
  machine_ = {{.backend = backend.kind,
               .backend_reason = backend.reason,
               .device_budget_bytes = budgets.device_bytes,
               .host_budget_bytes = budgets.host_bytes},
              device_->target()};
  machine_.target.disk_read_rate = machine_.target.disk_write_rate = kArgumentRate;
  pool_ = std::make_shared<FramePool>(budgets.host_bytes - budgets.host_bytes / kHostBudgetsPerPlan,
                                      options_.spill_dir.value_or("."));
}

std::shared_ptr<Routine> SharedEngine::plan_call(const Trace& trace, bool learns, bool uses_bf16) {
  TracedCall call = build_call(trace, learns);
  call.program.uses_bf16 = uses_bf16;
  Passes passes = split_into_passes(std::move(call.program), call.gradients, machine_.target);
  auto routine = std::make_shared<Routine>();
  routine->gradient_sizes = std::move(call.gradient_sizes);
  routine->counters = std::move(call.counters);
  for (const Tensor& tensor : passes.saved) {
    routine->frame_addresses[tensor.name] = routine->frame_bytes;
    routine->frame_bytes += align_up(tensor.shape.bytes(), kPageBytes);
  }
  std::vector programs{std::move(passes.forward)};
  if (!call.gradients.empty()) programs.push_back(std::move(passes.backward));
  plan(*routine, std::move(programs));
  return routine;
}

std::shared_ptr<Routine> SharedEngine::plan_optimizer(const Fields& optimizer,
                                                      const std::vector<Dims>& parameters) {
  auto routine = std::make_shared<Routine>();
  plan(*routine, {build_optimizer_step(optimizer, parameters)});
  return routine;
}

Planned SharedEngine::plan_within(const std::vector<Program>& programs, Bytes host_bytes,
                                  Routine& routine) {
  EarlierPlans machine = machine_;
  machine.summary.host_budget_bytes = host_bytes;
  const PlanCache cache(programs, fmt::format("{} {} {}", machine.summary.backend_reason,
                                              machine.summary.device_budget_bytes, host_bytes));
  PlanRequest request{.programs = programs,
                      .runs_per_step = std::vector(programs.size(), 1),
                      .earlier = &machine,
                      .is_visiting = true,
                      .findings = cache.load()};
  routine.was_remembered = !request.findings.empty();
  request.processes =
      1;  // PyTorch owns the gradients, and DistributedDataParallel can average them.
  Planned planned = plan_on_backend(std::move(request), {}, options_);
  if (!routine.was_remembered && !planned.plans.findings.empty())
    cache.save(planned.plans.findings);
  return planned;
}

void SharedEngine::plan(Routine& routine, std::vector<Program> programs) {
  for (Program& program : programs) {
    std::set<std::string>& names =
        routine.arguments.emplace_back(bind_late(program, routine.bound));
    for (const auto& entry : routine.frame_addresses) names.erase(entry.first);
  }
  for (Program& program : programs) {
    if (machine_.target.is_in_ram) make_sources_direct(program);
  }
  const Bytes budget = machine_.summary.host_budget_bytes;
  Planned planned;
  try {
    planned = plan_within(programs, budget / kHostBudgetsPerPlan, routine);
  } catch (const BudgetError&) {
    const Bytes least = plan_within(programs, budget, routine).summary.minimum_host_bytes;
    planned = plan_within(programs, least, routine);
    pool_->lower_ram_limit(budget - least);
  }
  routine.summary = std::move(planned.summary);
  routine.summary.traffic.disk_read = spilled_bytes(planned.plans, Stream::disk_read);
  routine.summary.traffic.disk_write = spilled_bytes(planned.plans, Stream::disk_write);
  routine.plans = std::move(planned.plans);
}

void SharedEngine::load(const std::shared_ptr<Routine>& routine) {
  if (routine == loaded_) return;
  if (!engine_) {
    if (!device_) device_ = open_backend(options_).device;  // An earlier try has failed.
    engine_ =
        std::make_unique<Engine>(std::move(device_), routine->plans, routine->summary.spill_dir);
    engine_->report_progress_to(options_.on_progress);
  } else {
    engine_->swap_plans(routine->plans, !routine->has_run);
    std::swap(routine->plans, loaded_->plans);
  }
  routine->has_run = true;
  loaded_ = routine;
}

void SharedEngine::run(const std::shared_ptr<Routine>& routine, std::size_t pass,
                       Arguments arguments, const Frame& frame, const StepInputs& inputs) {
  for (const std::string& name : routine->arguments.at(pass)) {
    if (!arguments.contains(name)) throw InternalError("a routine lacks its argument " + name);
  }
  for (const auto& [name, address] : routine->frame_addresses)
    arguments[name] = part_of_frame(frame, address);
  load(routine);
  *routine->bound = std::move(arguments);
  const std::unique_ptr<Arguments, void (*)(Arguments*)> unbinding(
      routine->bound.get(), [](Arguments* bound) { bound->clear(); });
  engine_->run(pass, {inputs});
  engine_->settle();
}

}  // namespace ooc
