// Keeps a run's folder up to date with its steps, for every front end.
#pragma once

#include <chrono>

#include "formats/metrics_file.h"
#include "report/timeline.h"
#include "train/run_folder.h"
#include "train/scoring.h"
#include "train/session_core.h"

namespace ooc {

/// The loop that a record follows.
class RecordedLoop {
 public:
  virtual ~RecordedLoop() = default;

  [[nodiscard]] virtual SessionCore& core() = 0;
  [[nodiscard]] virtual std::int64_t steps_done() const = 0;
  /// Empty if it is not known.
  [[nodiscard]] virtual std::optional<std::int64_t> last_step() const = 0;
  [[nodiscard]] virtual bool validates() const = 0;
  /// Those of the folder's files that a resumed run must not overwrite without a copy.
  [[nodiscard]] virtual std::vector<std::filesystem::path> worth_keeping(
      const RunFolder& folder) const = 0;
  virtual void save_checkpoint(const std::filesystem::path& path) = 0;
  virtual std::vector<Preview> previews() { return {}; }
};

class RunRecord {
 public:
  /// Makes room in the folder. Unless it `saves`, it writes only the metrics and the report.
  RunRecord(const RunFolder& folder, RecordedLoop& loop, const GraphFile& graph,
            const Options& options, bool saves = true);

  void add(const StepResult& result);
  /// For a validation that has come after the row of its step.
  void amend(const StepResult& result);
  void save_best();
  /// Writes the checkpoint and the report if they are due.
  void keep_up(bool renews_previews);

  /// The weights, and the checkpoint unless the graph asks for none.
  void save();
  /// A report that cannot be written is no reason to lose a run, so that is only a notice.
  void report(const std::string& status, bool renews_previews);

  [[nodiscard]] bool saves_checkpoints() const { return checkpoint_minutes_ > 0; }
  /// The report draws this beside the simulated one.
  Timeline measured_timeline;

 private:
  using Clock = std::chrono::steady_clock;

  void save_checkpoint_or_weights();
  void warn_of_little_room() const;

  const RunFolder& folder_;
  RecordedLoop& loop_;
  std::string title_;
  Notify notify_;
  bool saves_;
  double checkpoint_minutes_;
  ProcessGroup& processes_;
  std::optional<MetricsLog> metrics_;  // The leader alone has it.
  std::vector<Preview> previews_;
  Clock::time_point checkpointed_ = Clock::now();
  Clock::time_point reported_ = Clock::now();
};

}  // namespace ooc
