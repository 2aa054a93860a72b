#pragma once

#include <map>
#include <memory>

#include "train/data_split.h"
#include "train/progress.h"
#include "train/session_job.h"

namespace ooc {

/// Plans of one program, by batch size.
using PlansBySize = std::map<int, std::size_t>;

/// The forward pass that validates, or with no such data only shows a few predictions.
struct ScoringJob {
  PlansBySize plans;  ///< Empty if there is nothing to score or show.
  OutputSpec output;
  OutputMeaning meaning;
};

/// A session of the graph's own step, with the graph's data and the plans that score it.
struct Job : SessionJob {
  /// For a `card`, or a number of `processes` that do not run, it is only good for its plans.
  Job(std::shared_ptr<const GraphFile> graph, const Options& options,
      const CardProfile* card = nullptr, int processes = 0);
  Job(const Graph& graph, const Options& options) : Job(contents_of(graph), options) {}

  [[nodiscard]] EpochLayout layout() const {
    return {data.train->size(), settings.batch_size, file->model.batches_per_step};
  }

  /// Measured on the first few samples. Empty for synthetic ones, and for bad ones.
  [[nodiscard]] std::optional<double> seconds_to_load_step() const;

  std::shared_ptr<const GraphFile> file;
  TrainSettings settings;  ///< With the options applied.
  Notify notify;           ///< Never empty.
  DataSplit data;
  ScoringJob scoring;
};

/// Adds the plans that score `validation`, or with none that show a few predictions.
ScoringJob add_scoring(PlanRequest& request, const Model& model, const Dataset* validation,
                       int batch_size);

/// For predicting at the graph's own shapes, one sample at a time unless the options say otherwise.
Planned plan_prediction(const GraphFile& file, const Options& options,
                        const CardProfile* card = nullptr, int processes = 0);

}  // namespace ooc
