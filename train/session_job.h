// All that is decided for a Session before anything is reserved.
#pragma once

#include <map>
#include <set>

#include "model/rate_schedule.h"
#include "ooc/session.h"
#include "train/planning.h"
#include "train/run_facts.h"

namespace ooc {

/// One program of a step, at each batch size, and what it has to do with the host.
struct Pass {
  std::map<int, std::size_t> plans;  ///< Empty if the step has no such pass.
  std::set<std::string> inputs;      ///< Those that it reads.
  std::set<std::string> state_read;
  std::set<std::string> state_written;
  std::vector<std::string> returned;  ///< Layers.
};

struct StepJob {
  Pass train;   ///< Of one batch.
  Pass update;  ///< After several.
  Pass forward;
  Pass evaluate;
  Pass predict;  ///< Evaluation with no loss, where that needs fewer inputs.
  std::vector<std::string> pauses_at;
  std::vector<CounterSpec> counters;
  std::string tag;
  int batches_per_step = 1;
  int batches_per_run = 1;               ///< Of `train`.
  std::optional<RateSchedule> schedule;  ///< Empty for a step that cannot train.
};

struct SessionJob {
  /// Throws InputError or BudgetError.
  SessionJob(const GraphFile& file, const Options& options, const std::vector<StepSpec>& specs,
             const EarlierPlans* earlier = nullptr, bool may_train = true);

  [[nodiscard]] bool serves(const Model& model, int batch_size, bool trains) const;

  std::map<std::string, InputSpec> inputs;
  std::map<std::string, StepJob> steps;
  std::map<std::string, OutputSpec> results;  ///< By returned layer.
  std::map<std::string, int> ignored_labels;
  std::set<int> batch_sizes;
  std::vector<StateSpec> state;
  std::vector<CounterSpec> counters;
  int trace_serial = 0;
  RunFacts facts;
  Planned planned;

 protected:
  SessionJob() = default;

  /// Adds to `request` the programs that train the model at these batch sizes, the usual one first.
  StepJob add_training(PlanRequest& request, const Model& model, std::span<const int> sizes);

 private:
  /// Adds those that only run it forwards.
  void add_evaluation(PlanRequest& request, const Model& model, std::span<const int> sizes,
                      StepJob& step);
  /// For batches that were accumulated at other sizes.
  void add_update_alone(PlanRequest& request, const Model& model, int size, StepJob& step);
  /// A step runs the program `runs` times. Returns the network's counters.
  std::vector<CounterSpec> add_pass(PlanRequest& request, Network network, int batch_size,
                                    Pass& pass, int runs);
};

}  // namespace ooc
