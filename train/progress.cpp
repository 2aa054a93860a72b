#include "train/progress.h"

#include <algorithm>
#include <climits>
#include <cmath>
#include <nlohmann/json.hpp>

#include "base/limits.h"

namespace ooc {
namespace {

constexpr Bounds kAnyNumber{std::numeric_limits<double>::lowest(),
                            std::numeric_limits<double>::max()};

/// JSON's null also stands for a number that is not finite.
nlohmann::ordered_json or_null(std::optional<double> number) {
  return number && std::isfinite(*number) ? nlohmann::ordered_json(*number) : nullptr;
}

std::optional<double> optional_number(const Fields& fields, const std::string& key) {
  return fields.has(key) ? std::optional(fields.number(key, kAnyNumber)) : std::nullopt;
}

std::int64_t read_count(const Fields& fields, const std::string& key, double least = 0) {
  return static_cast<std::int64_t>(fields.number(key, {least, 0x1p53}));
}

}  // namespace

bool EpochState::compare_with_best(double loss) {
  const bool is_best = loss < best_loss.value_or(INFINITY);
  if (is_best) best_loss = loss;
  return is_best;
}

void EpochState::end_epoch(const RateSchedule& schedule, std::optional<double> validation_loss) {
  ++done.epochs;
  const double loss =
      validation_loss.value_or(losses_in_epoch / static_cast<double>(steps_in_epoch));
  losses_in_epoch = 0;
  steps_in_epoch = 0;
  if (std::isfinite(loss)) schedule.end_epoch(loss, plateau);
}

nlohmann::ordered_json epochs_json(const EpochState& state) {
  const Plateau& plateau = state.plateau;
  return {{"steps", state.done.steps},
          {"epochs", state.done.epochs},
          {"steps_in_epoch", state.steps_in_epoch},
          {"losses_in_epoch", or_null(state.losses_in_epoch)},
          {"plateau",
           {{"factor", plateau.factor},
            {"best_loss", or_null(plateau.best_loss)},
            {"idle_epochs", plateau.idle_epochs},
            {"cooldown_left", plateau.cooldown_left}}},
          {"best_loss", or_null(state.best_loss)}};
}

EpochState read_epochs(const Fields& fields) {
  constexpr Bounds kCount{0, INT_MAX - 1};
  const Fields plateau = fields.object("plateau");
  return {{read_count(fields, "steps"), fields.integer("epochs", kCount)},
          read_count(fields, "steps_in_epoch"),
          optional_number(fields, "losses_in_epoch").value_or(std::nan("")),
          {plateau.number("factor", kFraction), optional_number(plateau, "best_loss"),
           plateau.integer("idle_epochs", kCount), plateau.integer("cooldown_left", kCount)},
          optional_number(fields, "best_loss")};
}

RunClock end_of_run(const Progress& progress, int epochs, std::optional<std::int64_t> steps) {
  const std::int64_t per_epoch = progress.layout.steps();
  // Earlier epochs may have had another length.
  const std::int64_t epoch_start = progress.done.steps - progress.steps_in_epoch;
  if (!steps)
    return {
        std::max(progress.done.steps, epoch_start + (epochs - progress.done.epochs) * per_epoch),
        epochs};
  if (*steps <= progress.done.steps) return progress.done;
  return {*steps, progress.done.epochs + (*steps - epoch_start - 1) / per_epoch + 1};
}

void skip_to_step(Progress& progress, std::int64_t steps) {
  if (steps <= progress.done.steps) return;
  const std::int64_t since_epoch_start = progress.steps_in_epoch + steps - progress.done.steps;
  progress.done = {steps, progress.done.epochs + since_epoch_start / progress.layout.steps()};
  progress.steps_in_epoch = since_epoch_start % progress.layout.steps();
  progress.losses_in_epoch = progress.steps_in_epoch == 0 ? 0 : std::nan("");
}

SavedSession read_saved_session(const Fields& fields) {
  if (!fields.has("session")) {
    const Progress progress = read_progress(fields);
    return {progress.seed, {{"", {progress.done.steps, progress.batches_done()}}}};
  }
  const Fields session = fields.object("session");
  SavedSession saved{session.unsigned_integer("seed", 0)};
  const Fields steps = session.object("steps");
  for (const std::string& name : steps.keys()) {
    const Fields step = steps.object(name);
    saved.steps[name] = {read_count(step, "steps"),
                         read_count(step, "batches"),
                         step.integer("accumulated", {0, limits::kBatchesPerStep}, 0),
                         {step.number("lr", kNonNegative)}};
    if (!step.has("group_lrs")) continue;
    std::ranges::copy(step.numbers("group_lrs", kNonNegative),
                      std::back_inserter(saved.steps[name].rates));
  }
  return saved;
}

nlohmann::ordered_json position_json(const Progress& progress) {
  nlohmann::ordered_json json = epochs_json(progress);
  json.update({{"seed", progress.seed},
               {"samples", progress.layout.samples},
               {"batch_size", progress.layout.batch_size},
               {"accumulate", progress.layout.batches_per_step},
               {"plan", progress.plan},
               {"validation_samples", progress.validation_samples}});
  if (const auto& last = progress.validation) {
    json["validation"] = {{"loss", or_null(last->loss)},
                          {"accuracy", or_null(last->accuracy)},
                          {"mean_iou", or_null(last->mean_iou)},
                          {"psnr", or_null(last->psnr)}};
  }
  if (const auto& rule = progress.held_out) {
    json["held_out"] = {{"share", rule->share}, {"bound", rule->bound}, {"keys", rule->keys}};
  }
  if (progress.end)
    json["end"] = {{"steps", progress.end->steps}, {"epochs", progress.end->epochs}};
  return json;
}

Progress read_progress(const Fields& fields) {
  constexpr Bounds kSize{1, INT_MAX};
  const Fields run = fields.object("trainer");
  Progress progress{read_epochs(run),
                    run.unsigned_integer("seed", 0),
                    {read_count(run, "samples", 1), run.integer("batch_size", kSize),
                     run.integer("accumulate", kSize)},
                    run.text("plan")};
  if (progress.steps_in_epoch >= progress.layout.steps())
    run.fail("its position lies past the end of its epoch.");
  if (run.has("validation_samples"))
    progress.validation_samples = read_count(run, "validation_samples");
  if (run.has("validation")) {
    const Fields last = run.object("validation");
    progress.validation = {optional_number(last, "loss").value_or(std::nan("")),
                           optional_number(last, "accuracy"), optional_number(last, "mean_iou"),
                           optional_number(last, "psnr")};
  }
  if (run.has("held_out")) {
    const Fields rule = run.object("held_out");
    progress.held_out = {rule.number("share", kFraction), rule.number("bound", kFraction),
                         rule.numbers("keys", kFraction)};
    std::ranges::sort(progress.held_out->keys);
  }
  if (run.has("end")) {
    const Fields end = run.object("end");
    progress.end = {read_count(end, "steps"), read_count(end, "epochs")};
  }
  return progress;
}

}  // namespace ooc
