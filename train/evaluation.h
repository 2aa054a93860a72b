// Scores saved weights on labelled samples.
#pragma once

#include "train/scoring.h"

namespace ooc {

class Evaluation {
 public:
  /// `sources` is one pattern for each input, or one HDF5 file. With none, it takes the graph's
  /// validation data, as the run of the checkpoint `Options::resume` held it out. Throws
  /// InputError, BudgetError or RunError.
  Evaluation(const GraphFile& file, const std::vector<std::string>& sources,
             const Options& options);

  [[nodiscard]] const PlanSummary& summary() const { return summary_; }
  [[nodiscard]] std::int64_t samples() const { return data_.validation->size(); }

  /// See `Scoring::score`.
  ScoreSheet score(const std::function<void(std::int64_t)>& on_batch) {
    return scoring_->score(on_batch);
  }

 private:
  DataSplit data_;
  PlanSummary summary_;
  std::optional<Engine> engine_;
  std::optional<Scoring> scoring_;
};

}  // namespace ooc
