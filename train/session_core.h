// The one engine for training. `Session`, `Trainer`, `ooc-run` and Python are its clients.
#pragma once

#include <nlohmann/json_fwd.hpp>

#include "train/model_state.h"
#include "train/session_job.h"

namespace ooc {

struct RunningStep {
  StepJob job;
  std::int64_t steps = 0;    ///< Updates so far.
  std::int64_t batches = 0;  ///< So far. It keys the next batch's random draws.
  int accumulated = 0;       ///< Batches since the last update.
  bool is_paused = false;
  bool has_gradients = false;
};

/// A batch that lies in the inputs' homes.
struct LoadedBatch {
  int size = 0;
  int slot = 0;
  Timeline* timeline = nullptr;  ///< Receives the times of its commands, if given.
};

/// Owns the state and runs the plans. Functions without a comment are those of `Session`.
class SessionCore {
 public:
  /// Takes the job's plans and state. Throws InputError or RunError.
  SessionCore(const GraphFile& file, SessionJob job, const Options& options);

  const PlanSummary summary;

  [[nodiscard]] Engine& engine() { return engine_; }
  [[nodiscard]] const Engine& engine() const { return engine_; }
  [[nodiscard]] ModelState& state() { return state_; }
  [[nodiscard]] std::uint64_t seed() const { return seed_; }
  [[nodiscard]] RunningStep& step_named(const std::string& name);
  [[nodiscard]] const StateSpec& weight_named(const std::string& name) const;
  /// Since the checkpoint that it resumed from, if any.
  [[nodiscard]] const Changes& changes() const { return changes_; }

  /// For float, and for integers of 8, 32 and 64 bits.
  template <class T>
  void feed(const std::string& name, std::span<const T> values);
  void feed_gradient(const std::string& layer, std::span<const float> values);

  double step(RunningStep& step);
  /// The same on a batch that a loader has put in place. A failure drops the accumulated batches.
  double train(RunningStep& step, LoadedBatch batch);
  bool update(RunningStep& step);
  std::optional<double> evaluate(const RunningStep& step);
  double forward(RunningStep& step);
  void backward(RunningStep& step);

  HostTensor output(const std::string& layer);
  HostTensor copy_of(const StateSpec& spec);
  HostTensor gradient(const std::string& parameter, const RunningStep& step);
  void set_parameter(const std::string& name, std::span<const float> values);
  WeightsReport load_weights(const std::filesystem::path& path, bool partly);

  /// A trainer's position in its data. Checkpoints hold it, and other clients pass it on unchanged.
  void set_position(const nlohmann::ordered_json& position);
  void save_checkpoint(const std::filesystem::path& path);

 private:
  [[nodiscard]] bool is_amid_step() const;
  void resume(const Checkpoint& checkpoint);

  template <class T>
  void write_input(const InputSpec& input, std::span<const T> values);
  /// Ends the pause of each step whose forward pass would now give other results.
  void note_change(const std::set<std::string>& names);

  /// What the pass's inputs were fed. Throws InputError if that is no batch that it can take.
  [[nodiscard]] int batch_size_of(const Pass& pass) const;
  void run(const Pass& pass, const StepInputs& inputs, LoadedBatch batch);
  void run(const Pass& pass, const StepInputs& inputs) { run(pass, inputs, {batch_size_of(pass)}); }
  [[nodiscard]] StepInputs inputs_of(const RunningStep& step) const;
  void finish_step(RunningStep& step, const StepInputs& inputs);

  std::map<std::string, InputSpec> inputs_;
  std::map<std::string, RunningStep> steps_;
  std::map<std::string, OutputSpec> results_;
  std::map<std::string, int> ignored_labels_;
  std::set<int> batch_sizes_;
  RunFacts facts_;
  Changes changes_;
  std::string position_;  // JSON, or empty.
  std::uint64_t seed_;
  std::uint64_t evaluations_ = 0;
  Engine engine_;
  ModelState state_;
  std::map<std::string, const StateSpec*> weights_;
  std::map<std::string, int> fed_, returned_;  // The batch size that each input and result holds.
};

}  // namespace ooc
