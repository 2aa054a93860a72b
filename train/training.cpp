#include "train/training.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <chrono>
#include <cmath>
#include <nlohmann/json.hpp>
#include <utility>

#include "base/hints.h"
#include "data/sample_check.h"
#include "ooc/error.h"

namespace ooc {
namespace {

std::string fingerprint_of(const PlanSummary& plan) {
  return fmt::format("{}, {} tasks in {} bytes{}", plan.backend == Backend::cuda ? "cuda" : "cpu",
                     plan.tasks, plan.device_bytes,
                     plan.processes > 1 ? fmt::format(", shares {}", plan.shares) : "");
}

/// Takes the session's part of the job. Its facts read the data, which a mere plan has no need of.
SessionJob take_session(Job& job, const DataSplit& data) {
  const Model& model = job.file->model;
  const auto on_or_off = [](bool flag) { return flag ? "on" : "off"; };
  RunFacts& facts = job.facts;
  facts.has_data = true;
  add_network_facts(model, facts.measure);
  add_step_facts(model, "", facts);
  facts.measure["the data settings"][R"("fit")"] =
      std::array{"not given", R"("resize")", R"("crop")", R"("pad")"}.at(
          static_cast<std::size_t>(job.file->data.fit));
  facts.training["the training settings"].insert(
      {{R"("batch_size")", std::to_string(job.settings.batch_size)},
       {R"("shuffle")", on_or_off(job.settings.shuffle)},
       {"the horizontal flip", on_or_off(job.settings.mirrors)},
       {"the vertical flip", on_or_off(job.settings.upends)}});
  if (job.settings.reverses_planes)
    facts.training["the training settings"]["the flip in depth"] = "on";
  add_augmentation_facts(job.settings.augmentation, facts.training);
  add_data_facts("the training data", *data.train, model.inputs, facts.training);
  if (data.validation)
    add_data_facts("the validation data", *data.validation, model.inputs, facts.measure);
  return std::move(static_cast<SessionJob&>(job));
}

}  // namespace

Training::Training(Job job, const Options& options)
    : schedule_(*job.file->model.optimizer),
      data_(std::move(job.data)),
      session_(*job.file, take_session(job, data_), options),
      step_(session_.step_named("")),
      scoring_(std::move(job.scoring), job.file->model,
               validates() ? *data_.validation : *data_.train, engine()),
      loader_(*data_.train, job.file->model.inputs, start(job, options), engine()) {
  set_end(job, options);
  loader_.report_waits_to(job.notify);
  check_samples(job);
}

TrainSettings Training::start(const Job& job, const Options& options) {
  TrainSettings settings = job.settings;
  progress_ = {{},
               settings.seed,
               {data_.train->size(), settings.batch_size, job.file->model.batches_per_step},
               fingerprint_of(summary())};
  if (validates()) progress_.validation_samples = data_.validation->size();
  progress_.held_out = data_.rule;
  if (options.resume) resume(*options.resume, options);
  settings.seed = progress_.seed;
  return settings;
}

void Training::resume(const std::filesystem::path& path, const Options& options) {
  const Notify notify = notifier_of(options);
  const Progress fresh = progress_;
  const Fields saved = read_checkpoint_progress(path);
  const bool has_position = saved.has("trainer");
  if (has_position) progress_ = read_progress(saved);
  progress_.seed = session_.seed();
  skip_to_step(progress_, step_.steps);
  if (std::exchange(step_.accumulated, 0) > 0) {
    notify("The batches that the checkpoint had accumulated since its last update are dropped.");
  }
  notify(fmt::format("Resuming from {}, after step {}.", path.string(), progress_.done.steps));
  if (options.seed && fresh.seed != progress_.seed)
    notify(fmt::format("The run keeps its seed, {}.", progress_.seed));
  if (options.weights) notify("The checkpoint's weights take the place of those that were given.");
  report_changes(fresh, notify);
  has_new_measure_ = has_new_measure_ || saved.has("loop");  // Its caller may have saved the best.
  progress_.plan = fresh.plan;
  progress_.validation_samples = fresh.validation_samples;
  may_lose_split_ = has_position && fresh.held_out && !progress_.end;
  progress_.held_out = fresh.held_out;
  if (std::exchange(progress_.layout, fresh.layout) != fresh.layout &&
      progress_.steps_in_epoch > 0) {
    notify(fmt::format(
        "The batch size or the number of samples has changed, so epoch {} starts again.",
        progress_.done.epochs + 1));
    progress_.steps_in_epoch = 0;
    progress_.losses_in_epoch = 0;
  }
}

void Training::report_changes(const Progress& fresh, const Notify& notify) {
  const Changes& changes = session_.changes();
  if (!changes.are_known) {
    notify(
        "This checkpoint does not record its data, so changes to that or to the graph may go "
        "unnoticed.");
  }
  if (!changes.sentences.empty()) {
    notify(changes.describe());
  } else if (progress_.plan != fresh.plan && summary().rank == 0) {
    notify(
        "The plan differs from the checkpoint's, so results will differ from an unbroken run's in "
        "rounding.");
  }
  const bool has_other_measure =
      changes.in_measure || (progress_.validation_samples > 0 &&
                             progress_.validation_samples != fresh.validation_samples);
  has_new_measure_ = has_other_measure || !changes.are_known;
  if (!has_other_measure) return;
  if (progress_.best_loss) {
    notify("Validation now measures something else, so the best loss starts afresh.");
  }
  progress_.validation.reset();
  progress_.forget_best();
}

std::vector<std::filesystem::path> Training::worth_keeping(const RunFolder& folder) const {
  std::vector<std::filesystem::path> files;
  if (has_new_measure_) files.push_back(folder.best());
  if (may_lose_split_) files.push_back(folder.checkpoint());
  return files;
}

void Training::set_end(const Job& job, const Options& options) {
  const RunClock end = end_of_run(progress_, job.settings.epochs, options.steps);
  const std::optional<RunClock> saved = std::exchange(progress_.end, end);
  const RunClock other = saved.value_or(end_of_run(progress_, job.settings.epochs, {}));
  if (!schedule_.spans_the_run() || progress_.done.steps >= end.steps) return;
  if (options.resume && !saved) {
    return job.notify(
        fmt::format("The cosine schedule ends at step {}. This checkpoint does not record its own "
                    "end: if that was another, the rate jumps.",
                    end.steps));
  }
  if (other.steps == end.steps) return;
  const double rate = schedule_.rates(progress_.done, end, progress_.plateau).front();
  const double other_rate = schedule_.rates(progress_.done, other, progress_.plateau).front();
  std::string text =
      fmt::format("The cosine schedule now ends at step {} in place of {}", end.steps, other.steps);
  if (rate != other_rate)
    text += fmt::format(", so the next rate is {:.3g} in place of {:.3g}", rate, other_rate);
  if (options.steps && end.steps < end_of_run(progress_, job.settings.epochs, {}).steps) {
    text += fmt::format(R"(. To stop early and leave it alone, {}, or give the schedule a "T_max")",
                        hint_in_words("stop_early", "end your loop sooner"));
  }
  job.notify(text + ".");
}

void Training::check_samples(const Job& job) {
  prepare_data(data_, job.notify);
  const EpochLayout& layout = progress_.layout;
  if (!std::holds_alternative<SyntheticSource>(job.file->data.train)) {
    loader_.check_samples(std::min(planned_steps(), layout.steps()) * layout.batches_per_step,
                          job.notify);
  }
  if (!validates() || progress_.done.steps >= planned_steps()) return;
  SampleCheck sample_check(*data_.validation, job.file->model.inputs);
  for (std::int64_t sample = 0; sample < data_.validation->size(); ++sample)
    sample_check.add(sample);
}

StepResult Training::step(Timeline* timeline) {
  const auto start = std::chrono::steady_clock::now();
  const EpochLayout& layout = progress_.layout;
  const std::int64_t earlier = progress_.steps_in_epoch * layout.batches_per_step;
  const auto batches =
      static_cast<int>(std::min<std::int64_t>(layout.batches_per_step, layout.batches() - earlier));
  step_.rates = next_rates();
  step_.batches = progress_.batches_done();
  step_.accumulated = 0;  // A step that failed starts again.
  double losses = 0;
  for (int index = 0; index < batches; ++index) {
    const Batch batch = loader_.take(step_.batches);
    losses += session_.train(
        step_, {batch.size, batch.slot, batch.size == layout.batch_size ? timeline : nullptr});
  }
  session_.update(step_);
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
  progress_.add_step(losses / batches);
  StepResult result{progress_.done.steps, progress_.done.epochs + 1, losses / batches,
                    elapsed.count(), step_.rates.front()};
  if (progress_.steps_in_epoch == layout.steps()) end_epoch(result);
  return result;
}

std::vector<double> Training::next_rates() const {
  return schedule_.rates(progress_.done, *progress_.end, progress_.plateau);
}

void Training::end_epoch(StepResult& result) {
  std::optional<double> loss;
  try {
    if (validates()) {
      result.is_best = validate();
      result.validation = progress_.validation;
      loss = result.validation->loss;
    }
  } catch (const Error&) {
    progress_.end_epoch(schedule_, std::nan(""));  // A checkpoint may still be saved.
    throw;
  }
  progress_.end_epoch(schedule_, loss);
}

bool Training::validate(bool is_pause) {
  loader_.pause();
  const double loss = progress_.validation.emplace(scoring_.score().overall).loss;
  return is_pause ? !progress_.best_loss : progress_.compare_with_best(loss);
}

void Training::save_checkpoint(const std::filesystem::path& path) {
  step_.rates = next_rates();
  step_.batches = progress_.batches_done();
  step_.accumulated = 0;
  session_.set_position(position_json(progress_));
  session_.save_checkpoint(path);
}

std::vector<Preview> Training::previews() {
  loader_.pause();
  return scoring_.previews(progress_.done.steps);  // They must not cost more than the run.
}

}  // namespace ooc
