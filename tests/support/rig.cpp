#include "tests/support/rig.h"

#include <algorithm>
#include <cmath>

#include "base/random.h"
#include "runtime/backend.h"
#include "scheduler/choice.h"
#include "scheduler/divide.h"
#include "scheduler/recompute.h"
#include "scheduler/stages.h"
#include "scheduler/verify.h"
#include "train/model_state.h"
#include "train/spread_state.h"

namespace ooc::test {
namespace {

/// Geometric, so that small budgets are as likely as large ones.
Bytes between(Bytes least, Bytes most, double room) {
  const auto start = static_cast<double>(least);
  return std::max(least,
                  static_cast<Bytes>(start * std::pow(static_cast<double>(most) / start, room)));
}

std::unique_ptr<Device> open_device(const Conditions& conditions) {
  Options options = conditions.options;
  options.backend = conditions.backend;
  return open_backend(options).device;
}

Variant random_variant(const Ladder& ladder, std::uint64_t seed) {
  auto draw = [random = Random(seed), index = 0](std::uint64_t count) mutable {
    return random.bits(index++) % count;
  };
  // On these rates, whatever can be repeated or deferred is offered.
  const Target slow_link{.link_rate = 1e-3};
  const Target slow_arithmetic{.flops = 1e-3};
  const FusedProgram& program = ladder.plain_program();
  Variant variant{ladder.coarsest()->tiling.tile_bytes};
  variant.style.alternates = draw(2) == 0;
  variant.parts = draw(2) == 0 ? PartsInPlace::all : PartsInPlace::short_lived;
  variant.flops_per_recomputed_byte = draw(2) == 0 ? 0 : 1024;
  for (const TensorId tensor : cheaper_to_repeat(program, slow_link)) {
    if (draw(2) == 0) variant.repeated_in_each_stage.push_back(tensor);
  }
  variant.segments = 1 + static_cast<int>(draw(2) * draw(8));
  const int last_stage = find_stages(program).back();
  for (int stage = 0; stage <= last_stage; ++stage) {
    variant.style.stage_tile_bytes.push_back(variant.tile_bytes * (2 + draw(3)) / 2);
  }
  const int stage = last_stage - static_cast<int>(draw(2));
  for (const Deferral filler : fillers_for(program, stage, 1, slow_arithmetic)) {
    if (draw(2) == 0) variant.deferrals.push_back(filler);
  }
  return variant;
}

void force_variant(PlanSet& plans, const Ladder& ladder, const Conditions& conditions) {
  const SharedGraph graph = ladder.cut_variant(random_variant(ladder, *conditions.variant_seed));
  if (!graph) return;  // The search would drop it too.
  const Bytes least = graph->least_device_bytes();
  const Bytes budget = between(least, std::max(least, plans.in_core_bytes), conditions.device_room);
  Plan& plan = plans.plans.front();
  plan = schedule({graph, plan.homes, {budget}});
  verify(plan, budget, kUnlimited);
  plans.device_bytes = std::max(plans.device_bytes, plan.device_bytes);
  plans.host_bytes = std::max(plans.host_bytes, plan.host_bytes);
}

}  // namespace

PlanSet make_plans(const Model& model, const Conditions& conditions) {
  Target target = open_device(conditions)->target();
  target.largest_tile_bytes = conditions.tile_bytes;
  target.widest_whole_row = conditions.widest_whole_row;
  std::vector programs{
      divide(build_training_step(model, conditions.batch_size).program, conditions.division)};
  if (auto repeating =
          with_recomputation(*fuse(programs[0]), conditions.flops_per_recomputed_byte)) {
    programs[0] = *std::move(repeating);
  }
  if (model.batches_per_step > 1) {
    programs.push_back(
        divide(build_update(model, conditions.batch_size).program, conditions.division));
  }
  PlanSet plans = plan_programs(programs, target, {});
  if (conditions.variant_seed) {
    force_variant(plans, Ladder(programs[0], target), conditions);
    return plans;
  }
  if (conditions.device_room == 1 && conditions.host_room == 1) return plans;
  const Bytes everything = plans.in_core_bytes + plans.host_bytes;
  return plan_programs(
      programs, target,
      {between(plans.minimum_device_bytes, plans.in_core_bytes, conditions.device_room),
       between(plans.minimum_host_bytes, everything, conditions.host_room)});
}

Rig::Rig(const Model& model, const Conditions& conditions)
    : network_(build_training_step(model, conditions.batch_size)),
      batches_per_step_(model.batches_per_step) {
  PlanSet plans = make_plans(model, conditions);
  plans.division = conditions.division;
  simulation_ = simulate(plans.plans.front(), plans.plans.front().body, {});
  engine_ =
      std::make_unique<Engine>(open_device(conditions), std::move(plans), spill_folder_.path());
  ModelState(network_.state, {}, *engine_).initialize(0, {});
  for (const StateSpec& spec : network_.state) {
    if (!spec.is_weight() || spec.initial.spread != 0) continue;
    // Ones and zeros would hide a dropped scale or shift.
    Values values = random_values(spec.shape.elements(), spec.name.size());
    for (float& value : values) value = spec.initial.values.front() + 0.2F * value;
    set(spec.name, values);
  }
  for (const InputSpec& input : model.inputs) {
    const Values all = random_input(input, conditions.batch_size);
    const Range share = conditions.division.own_share(conditions.batch_size)
                            .refined(static_cast<int>(input.shape(1).elements()));
    set_input(input.name, {all.begin() + share.begin, all.begin() + share.end});
  }
}

float Rig::step(double learning_rate) {
  ++steps_;
  const auto slot = static_cast<int>(steps_ % kBatchSlots);
  for (int batch = 1; batch <= batches_per_step_; ++batch) {
    engine_->run(0, {{learning_rate, steps_, batch, static_cast<std::uint64_t>(batch)}, slot});
  }
  if (batches_per_step_ > 1) engine_->run(1, {{learning_rate, steps_, batches_per_step_}});
  float loss = 0;
  engine_->read({engine_->homes().of(Role::output, kLossOutput), 0, slot}, {&loss, 1});
  return loss;
}

Values Rig::get(const std::string& state) {
  const StateSpec& spec = *std::ranges::find(network_.state, state, &StateSpec::name);
  Values values(spec.shape.elements());
  engine_->settle();
  read_state(*engine_, spec, 0, values);
  return values;
}

void Rig::set(const std::string& state, const Values& values) {
  engine_->settle();
  engine_->write({engine_->homes().of(Role::state, state)}, values);
}

void Rig::set_input(const std::string& input, const Values& values) {
  for (int slot = 0; slot < kBatchSlots; ++slot) {
    engine_->write({engine_->homes().of(Role::input, input), 0, slot}, values);
  }
}

std::map<std::string, Values> Rig::all_state() {
  std::map<std::string, Values> all;
  for (const StateSpec& spec : network_.state) all[spec.name] = get(spec.name);
  return all;
}

Values random_input(const InputSpec& input, int batch_size) {
  constexpr float kIgnored = 255;
  Values values = random_values(input.shape(batch_size).elements(), input.name.size());
  if (input.name == "image") return values;
  for (float& value : values) {
    const float share = (value + 1) / 2;
    const float label = std::floor(share * static_cast<float>(input.classes));
    value = input.is_labels() ? label : share;
    if (input.is_labels() && share < 0.05F && input.name != "ids") value = kIgnored;
  }
  return values;
}

Values random_values(std::size_t count, std::uint64_t seed) {
  const Random random(seed);
  Values values(count);
  for (std::size_t i = 0; i < count; ++i) values[i] = 2 * random.uniform(i) - 1;
  return values;
}

double norm(const Values& values) { return distance(values, Values(values.size())); }

double distance(const Values& a, const Values& b) {
  double sum = 0;
  for (std::size_t i = 0; i < a.size(); ++i) sum += std::pow(double{a[i]} - b.at(i), 2);
  return std::sqrt(sum);
}

}  // namespace ooc::test
