#pragma once

#include "data/loader.h"
#include "ooc/trainer.h"
#include "runtime/engine.h"
#include "train/job.h"
#include "train/model_state.h"
#include "train/progress.h"
#include "train/run_facts.h"
#include "train/scoring.h"

namespace ooc {

/// What stands behind the public Trainer. ooc-run, tests and benchmarks use it directly.
class Training {
 public:
  Training(Job job, const Options& options);

  [[nodiscard]] const PlanSummary& summary() const { return summary_; }
  [[nodiscard]] std::int64_t planned_steps() const { return progress_.end->steps; }
  [[nodiscard]] const Progress& progress() const { return progress_; }
  [[nodiscard]] bool validates() const { return data_.validation != nullptr; }
  /// Whether validation measures, or may measure, something else than before a resume.
  [[nodiscard]] bool has_new_measure() const { return has_new_measure_; }
  /// Whether the split that was resumed from may be lost with its checkpoint.
  [[nodiscard]] bool may_lose_split() const { return may_lose_split_; }
  [[nodiscard]] Engine& engine() { return engine_; }
  [[nodiscard]] ModelState& state() { return state_; }

  /// The plan of a full batch, and the rates that it is simulated with.
  [[nodiscard]] const Plan& usual_plan() const { return engine_.plan(0); }
  [[nodiscard]] const Target& rates() const { return rates_; }

  /// `timeline` receives that of the step's last full batch, if it has one.
  StepResult step(Timeline* timeline = nullptr);
  /// Scores the weights as they are now, and returns whether they are the best so far. The result
  /// is `progress().validation`. In a pause, they count as the best only if there is no other, and
  /// nothing later changes by it.
  bool validate(bool is_pause = false);
  void save_checkpoint(const std::filesystem::path& path);

  /// Of validation samples if there are any, and else of training ones.
  std::vector<Preview> previews();

 private:
  /// Sets all state, and returns the settings with the seed that it goes with.
  TrainSettings start(const Job& job, const Options& options);
  void resume(const std::filesystem::path& path, const Options& options);
  void report_changes(const Checkpoint& checkpoint, const Progress& fresh, const Notify& notify);
  void set_end(const Job& job, const Options& options);
  void check_samples(const Job& job);
  void end_epoch(StepResult& result);

  PlanSummary summary_;
  Target rates_;
  PlansBySize batch_plans_;
  std::vector<CounterSpec> counters_;
  RateSchedule schedule_;
  RunFacts facts_;
  DataSplit data_;
  Engine engine_;
  ModelState state_;
  Progress progress_;
  bool has_new_measure_ = false;
  bool may_lose_split_ = false;
  Scoring scoring_;
  Loader loader_;
};

}  // namespace ooc
