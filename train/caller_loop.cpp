#include "train/caller_loop.h"

#include <fmt/format.h>

#include <cmath>
#include <nlohmann/json.hpp>
#include <utility>

namespace ooc {
namespace {

RunningStep& first_that_trains(SessionCore& core, const std::vector<StepSpec>& specs) {
  for (const StepSpec& spec : specs) {
    if (core.step_named(spec.name).job->schedule) return core.step_named(spec.name);
  }
  return core.step_named(specs.front().name);
}

}  // namespace

CallerLoop::CallerLoop(const GraphFile& file, const Options& options, std::vector<StepSpec> specs)
    : folder_(options.out ? std::make_optional<RunFolder>(options) : std::nullopt),
      options_(folder_ ? folder_->resuming(options) : options),
      specs_(std::move(specs)),
      core_(file, SessionJob(file, options_, specs_), options_),
      first_(first_that_trains(core_, specs_)) {
  if (options_.resume) resume(read_checkpoint_progress(*options_.resume));
  if (folder_) record_.emplace(*folder_, *this, file, options_);
}

void CallerLoop::resume(const Fields& progress) {
  const Changes& changes = core_.changes();
  if (!changes.sentences.empty()) notifier_of(options_)(changes.describe());
  const bool is_own = progress.has("loop");
  if (is_own || progress.has("trainer"))
    epochs_ = read_epochs(progress.object(is_own ? "loop" : "trainer"));
  epochs_.done.steps = first_.steps;
  if (is_own && progress.object("loop").has("accumulated_loss")) {
    open_loss_ = progress.object("loop").number("accumulated_loss", {});
    open_batches_ = first_.accumulated;
  }
  has_new_measure_ = !is_own || changes.in_measure;
  if (has_new_measure_) epochs_.forget_best();
}

std::optional<std::int64_t> CallerLoop::last_step() const {
  return end_ && end_->steps > 0 ? std::optional(end_->steps) : std::nullopt;
}

std::vector<std::filesystem::path> CallerLoop::worth_keeping(const RunFolder& folder) const {
  return has_new_measure_ ? std::vector{folder.best()} : std::vector<std::filesystem::path>{};
}

void CallerLoop::save_checkpoint(const std::filesystem::path& path) {
  nlohmann::ordered_json loop = epochs_json(epochs_);
  if (first_.accumulated > 0 && std::isfinite(open_loss_)) loop["accumulated_loss"] = open_loss_;
  core_.save_checkpoint(path, &loop);
}

void CallerLoop::timed(RunningStep& step, const std::function<void()>& part) {
  if (!has_chosen_rates_ && step.job->schedule && step.job->schedule->is_given()) {
    has_chosen_rates_ = true;
    notifier_of(options_)(R"(The rate stays the same. To follow the "schedule", )" +
                          hint_in_words("follow_schedule", "call follow_schedule") + ".");
  }
  if (&step == &first_ && step.accumulated == 0 && !step.is_paused) {
    open_loss_ = open_seconds_ = 0;
    open_batches_ = 0;
  }
  const std::int64_t before = step.steps;
  const double rate = step.rates.front();
  const Clock::time_point start = Clock::now();
  part();
  if (&step == &first_)
    open_seconds_ += std::chrono::duration<double>(Clock::now() - start).count();
  if (step.steps == before) return;
  apply_schedules();
  if (&step != &first_) return;
  last_ = {step.steps, epochs_.done.epochs + 1, open_loss_ / open_batches_, open_seconds_, rate};
  epochs_.add_step(last_.loss);
  if (!record_) return;
  record_->add(last_);
  record_->keep_up(false);
}

double CallerLoop::step(RunningStep& step) {
  double loss = 0;
  timed(step, [&] {
    loss = core_.step(step);
    if (&step != &first_) return;
    open_loss_ += loss * step.job->batches_per_run;
    open_batches_ += step.job->batches_per_run;
  });
  return loss;
}

bool CallerLoop::update(RunningStep& step) {
  if (step.accumulated == 0) return false;
  timed(step, [&] { core_.update(step); });
  return true;
}

double CallerLoop::forward(RunningStep& step) {
  double loss = 0;
  timed(step, [&] { loss = core_.forward(step); });
  if (&step == &first_) paused_loss_ = loss;
  return loss;
}

void CallerLoop::backward(RunningStep& step) {
  timed(step, [&] {
    core_.backward(step);
    if (&step != &first_) return;
    open_loss_ += paused_loss_;
    ++open_batches_;
  });
}

void CallerLoop::set_rates(RunningStep& step, const std::vector<double>& rates) {
  if (rates.size() != step.rates.size()) {
    throw InputError(fmt::format(
        "the step needs {} rates, one for its optimizer and one for each group, but was given {}.",
        step.rates.size(), rates.size()));
  }
  for (const double rate : rates) {
    if (!(rate >= 0 && rate <= kNonNegative.most))
      throw InputError(
          fmt::format("the learning rate must be finite and at least 0, not {}.", rate));
  }
  step.rates = rates;
  end_.reset();
  has_chosen_rates_ = true;
}

void CallerLoop::follow_schedule(RunClock end) {
  for (const auto& entry : core_.steps()) {
    const std::optional<RateSchedule>& schedule = entry.second.job->schedule;
    if (!schedule || schedule->can_end_at(end)) continue;
    throw InputError(
        R"(a "cosine" schedule must know how long the run is, in the unit of its "interval". Give it a "T_max".)");
  }
  end_ = end;
  has_chosen_rates_ = true;
  apply_schedules();
}

void CallerLoop::apply_schedules() {
  for (auto& entry : core_.steps()) {
    RunningStep& step = entry.second;
    if (end_ && step.job->schedule && step.job->schedule->is_given())
      step.rates =
          step.job->schedule->rates({step.steps, epochs_.done.epochs}, *end_, epochs_.plateau);
  }
}

bool CallerLoop::end_epoch(std::optional<double> validation_loss) {
  for (auto& entry : core_.steps()) update(entry.second);
  if (!first_.job->schedule) throw InputError("this session does not train, so it has no epochs.");
  const bool is_best = validation_loss && epochs_.compare_with_best(*validation_loss);
  epochs_.end_epoch(*first_.job->schedule, validation_loss);
  apply_schedules();
  if (record_ && validation_loss && last_.step > 0 && !last_.validation) {
    last_.validation = {*validation_loss};
    record_->amend(last_);
  }
  if (record_ && is_best) record_->save_best();
  return is_best;
}

void CallerLoop::finish() {
  if (!record_) return;
  record_->save();
  record_->report("Finished", false);
}

}  // namespace ooc
