// The one engine for training. `Session`, `Trainer`, `ooc-run` and Python are its clients.
#pragma once

#include <cmath>
#include <list>
#include <nlohmann/json_fwd.hpp>

#include "train/model_state.h"
#include "train/progress.h"
#include "train/session_job.h"

namespace ooc {

struct RunningStep {
  const StepJob* job = nullptr;  ///< For the present sizes.
  std::vector<double> rates{0};  ///< The optimizer's, and then each group's.
  std::int64_t steps = 0;        ///< Updates so far.
  std::int64_t batches = 0;      ///< So far. It keys the next batch's random draws.
  int accumulated = 0;           ///< Batches since the last update.
  bool is_paused = false;
  bool has_gradients = false;
};

/// A batch that lies in the inputs' homes.
struct LoadedBatch {
  int size = 0;
  int slot = 0;
  Timeline* timeline = nullptr;  ///< Receives the times of its commands, if given.
};

/// Tells batches apart that differ by more than rounding.
struct BatchDigest {
  double sum = 0;
  double size = 0;

  void add(int sample, std::span<const float> values) {
    constexpr int kWeights = 61;
    int weight = sample % kWeights;
    for (const float value : values) {
      weight = weight == kWeights ? 1 : weight + 1;
      const double term =
          weight * double{std::clamp(value, -1e6F, 1e6F)};  // A mask may hold infinities.
      sum += term;
      size += std::abs(term);
    }
  }
};

/// Owns the state and runs the plans. Functions without a comment are those of `Session`.
class SessionCore {
 public:
  /// Takes the job's plans and state. Throws InputError or RunError.
  SessionCore(const GraphFile& file, SessionJob job, const Options& options);

  [[nodiscard]] const PlanSummary& summary() const { return job_->planned.summary; }
  /// That the summary was simulated with.
  [[nodiscard]] const Target& rates() const { return job_->planned.rates; }
  [[nodiscard]] Engine& engine() { return engine_; }
  [[nodiscard]] const Engine& engine() const { return engine_; }
  [[nodiscard]] ModelState& state() { return state_; }
  [[nodiscard]] std::uint64_t seed() const { return seed_; }
  [[nodiscard]] RunningStep& step_named(const std::string& name);
  [[nodiscard]] std::map<std::string, RunningStep>& steps() { return steps_; }
  [[nodiscard]] const StateSpec& weight_named(const std::string& name) const;
  /// Since the checkpoint that it resumed from, if any.
  [[nodiscard]] const Changes& changes() const { return changes_; }

  void feed(const std::string& name, const BatchReader& values);
  void feed_next(const std::string& name, const BatchReader& values);
  bool take_next();
  void feed_gradient(const std::string& layer, std::span<const float> values);

  /// `specs` and `options` are those that the first job was made with.
  void switch_to(const GraphFile& file, Options options, std::vector<StepSpec> specs,
                 int batch_size, bool trains);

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
  /// `loop` is what a loop of the caller's own keeps of its epochs, if anything.
  void save_checkpoint(const std::filesystem::path& path,
                       const nlohmann::ordered_json* loop = nullptr);

 private:
  [[nodiscard]] bool is_amid_step() const;
  void resume(const Checkpoint& checkpoint);
  void agree_with_others();
  void require_same_batch(const Pass& pass, const StepInputs& inputs, int slot);

  void activate(SessionJob& job, bool is_first_use);
  void index_job();

  void write_input(const InputSpec& input, const BatchReader& values, bool is_next = false);
  /// Ends the pause of each step whose forward pass would now give other results.
  void note_change(const std::set<std::string>& names);

  /// What the pass's inputs were fed. Throws InputError if that is no batch that it can take.
  [[nodiscard]] int batch_size_of(const Pass& pass) const;
  void run(const Pass& pass, const StepInputs& inputs, LoadedBatch batch);
  void run(const Pass& pass, const StepInputs& inputs) {
    run(pass, inputs, {batch_size_of(pass), slot_});
  }
  [[nodiscard]] StepInputs inputs_of(const RunningStep& step) const;
  void finish_step(RunningStep& step, const StepInputs& inputs);

  std::list<SessionJob>
      jobs_;  // The first, and then the others by last use. The engine has `job_`'s plans.
  SessionJob* job_;
  std::map<std::string, RunningStep> steps_;
  RunFacts facts_;
  Changes changes_;
  std::string position_;  // JSON, or empty.
  std::uint64_t seed_;
  std::uint64_t evaluations_ = 0;
  Engine engine_;
  ModelState state_;
  std::map<std::string, const StateSpec*> weights_;
  std::optional<Homes> lasting_homes_;
  int slot_ = 0;                           // Of the present inputs.
  std::map<std::string, int> fed_, next_;  // The batch size of each input, in the two slots.
  std::map<std::string, LoadedBatch> returned_;
  std::array<std::map<std::string, BatchDigest>, kBatchSlots>
      digests_;  // Of what was fed, by input.
};

}  // namespace ooc
