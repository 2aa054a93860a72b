// What stands behind the public Session: the engine, with the epochs, the schedules and the folder
// of a loop that the caller drives.
#pragma once

#include "train/run_record.h"

namespace ooc {

/// Functions without a comment are those of `Session`.
class CallerLoop final : public RecordedLoop {
 public:
  CallerLoop(const GraphFile& file, const Options& options, std::vector<StepSpec> specs);

  [[nodiscard]] SessionCore& core() override { return core_; }
  [[nodiscard]] std::int64_t steps_done() const override { return first_.steps; }
  [[nodiscard]] std::optional<std::int64_t> last_step() const override;
  [[nodiscard]] bool validates() const override { return true; }
  [[nodiscard]] std::vector<std::filesystem::path> worth_keeping(
      const RunFolder& folder) const override;
  void save_checkpoint(const std::filesystem::path& path) override;

  void switch_to(const GraphFile& file, int batch_size, bool trains) {
    core_.switch_to(file, options_, specs_, batch_size, trains);
  }
  double step(RunningStep& step);
  bool update(RunningStep& step);
  double forward(RunningStep& step);
  void backward(RunningStep& step);
  void report_loss(double loss) { paused_loss_ += loss; }

  void set_rates(RunningStep& step, const std::vector<double>& rates);
  void follow_schedule(RunClock end);
  bool end_epoch(std::optional<double> validation_loss);
  [[nodiscard]] std::int64_t epochs_done() const { return epochs_.done.epochs; }
  void finish();

 private:
  using Clock = std::chrono::steady_clock;

  void resume(const Fields& progress);
  /// Runs a part of a step, and notes the update if it has made one.
  void timed(RunningStep& step, const std::function<void()>& part);
  void apply_schedules();

  std::optional<RunFolder> folder_;
  Options options_;
  std::vector<StepSpec> specs_;
  SessionCore core_;
  RunningStep& first_;  // The first that trains. Its updates are the run's steps.
  EpochState epochs_;
  std::optional<RunClock> end_;  // Set while the schedules are followed.
  bool has_chosen_rates_ = false;
  bool has_new_measure_ = false;
  StepResult last_;
  double open_loss_ = 0;  // Summed over the batches of the update under way.
  double open_seconds_ = 0;
  int open_batches_ = 0;
  double paused_loss_ = 0;
  std::optional<RunRecord> record_;
};

}  // namespace ooc
