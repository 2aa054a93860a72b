#pragma once

#include "data/loader.h"
#include "ooc/trainer.h"
#include "train/job.h"
#include "train/run_record.h"
#include "train/scoring.h"

namespace ooc {

/// Runs a session through the epochs of a graph's data. It stands behind the public Trainer.
/// ooc-run, tests and benchmarks use it directly.
class Training final : public RecordedLoop {
 public:
  Training(Job job, const Options& options);

  [[nodiscard]] const PlanSummary& summary() const { return session_.summary(); }
  [[nodiscard]] std::int64_t planned_steps() const { return progress_.end->steps; }
  [[nodiscard]] const Progress& progress() const { return progress_; }
  [[nodiscard]] SessionCore& core() override { return session_; }
  [[nodiscard]] std::int64_t steps_done() const override { return progress_.done.steps; }
  [[nodiscard]] std::optional<std::int64_t> last_step() const override { return planned_steps(); }
  [[nodiscard]] bool validates() const override { return data_.validation != nullptr; }
  [[nodiscard]] std::vector<std::filesystem::path> worth_keeping(
      const RunFolder& folder) const override;
  [[nodiscard]] Engine& engine() { return session_.engine(); }
  [[nodiscard]] ModelState& state() { return session_.state(); }

  /// The plan of a full batch, and the rates that it is simulated with.
  [[nodiscard]] const Plan& usual_plan() const { return session_.engine().plan(0); }
  [[nodiscard]] const Target& rates() const { return session_.rates(); }

  /// `timeline` receives that of the step's last full batch, if it has one.
  StepResult step(Timeline* timeline = nullptr);
  /// Scores the weights as they are now, and returns whether they are the best so far. The result
  /// is `progress().validation`. In a pause, they count as the best only if there is no other, and
  /// nothing later changes by it.
  bool validate(bool is_pause = false);
  void save_checkpoint(const std::filesystem::path& path) override;

  /// Of validation samples if there are any, and else of training ones.
  std::vector<Preview> previews() override;

 private:
  /// Sets the progress, and returns the settings with the seed that it goes with.
  TrainSettings start(const Job& job, const Options& options);
  void resume(const std::filesystem::path& path, const Options& options);
  void report_changes(const Progress& fresh, const Notify& notify);
  void set_end(const Job& job, const Options& options);
  void check_samples(const Job& job);
  [[nodiscard]] std::vector<double> next_rates() const;
  void end_epoch(StepResult& result);

  RateSchedule schedule_;
  DataSplit data_;
  SessionCore session_;
  RunningStep& step_;
  Progress progress_;
  bool has_new_measure_ = false;  // Validation may measure something else than before a resume.
  bool may_lose_split_ = false;   // The split that was resumed from lives only in its checkpoint.
  Scoring scoring_;
  Loader loader_;
};

}  // namespace ooc
