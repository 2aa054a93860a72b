#pragma once

#include <map>
#include <memory>

#include "runtime/planning.h"
#include "storage/subsets.h"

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

/// Finds the samples for training and for validation. Throws InputError.
DataSplit open_data(const GraphFile& file, const std::map<std::string, int>& ignored_labels,
                    int batch_size, const Notify& notify);

/// Readies both parts for reading, so that they read their masks alike.
void prepare_data(const DataSplit& data, const Notify& notify);

}  // namespace ooc
