#pragma once

#include <map>
#include <memory>

#include "train/data_split.h"
#include "train/planning.h"
#include "train/progress.h"

namespace ooc {

/// Plans of one program, by batch size.
using PlansBySize = std::map<int, std::size_t>;

/// The forward pass that validates, or with no such data only shows a few predictions.
struct ScoringJob {
  PlansBySize plans;  ///< Empty if there is nothing to score or show.
  OutputSpec output;
  OutputMeaning meaning;
};

/// All that is decided for training before anything is reserved: settings, data and plans.
struct Job {
  /// For a `card`, it is only good for its plans.
  Job(std::shared_ptr<const GraphFile> graph, const Options& options,
      const CardProfile* card = nullptr);
  Job(const Graph& graph, const Options& options) : Job(contents_of(graph), options) {}

  [[nodiscard]] EpochLayout layout() const {
    return {data.train->size(), settings.batch_size, file->model.batches_per_step};
  }

  /// Measured on the first few samples. Empty for synthetic ones, and for bad ones.
  [[nodiscard]] std::optional<double> seconds_to_load_step() const;

  /// The first plan takes a full batch. Only a step of several batches has an update of its own.
  static constexpr std::size_t kUpdatePlan = 1;

  std::shared_ptr<const GraphFile> file;
  TrainSettings settings;  ///< With the options applied.
  Notify notify;           ///< Never empty.
  std::vector<StateSpec> state;
  std::vector<CounterSpec> counters;
  DataSplit data;
  PlansBySize batch_plans;
  ScoringJob scoring;
  Planned planned;
};

/// Adds the plans that score `validation`, or with none that show a few predictions.
ScoringJob add_scoring(PlanRequest& request, const Model& model, const Dataset* validation,
                       int batch_size);

/// For predicting at the graph's own shapes, one sample at a time unless the options say otherwise.
Planned plan_prediction(const GraphFile& file, const Options& options,
                        const CardProfile* card = nullptr);

}  // namespace ooc
