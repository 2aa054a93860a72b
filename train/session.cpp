#include "ooc/session.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cmath>
#include <nlohmann/json.hpp>
#include <utility>

#include "base/limits.h"
#include "base/random.h"
#include "base/text.h"
#include "data/host_batches.h"
#include "ooc/error.h"
#include "train/model_state.h"
#include "train/session_job.h"
#include "train/step_results.h"

namespace ooc {
namespace {

/// The entry of a map, or an error that completes "... is named" and suggests another.
template <class Map>
auto& named(Map& entries, const std::string& name, std::string_view what) {
  if (const auto found = entries.find(name); found != entries.end()) return found->second;
  std::vector<std::string> known;
  known.reserve(entries.size());
  for (const auto& entry : entries) known.push_back(entry.first);
  throw InputError(fmt::format("no {} is named \"{}\". {}", what, name,
                               known.empty() ? "There is none." : suggest(name, known)));
}

struct RunningStep {
  StepJob job;
  std::int64_t steps = 0;
  std::int64_t batches = 0;
  int accumulated = 0;
  bool is_paused = false;
  bool has_gradients = false;
};

}  // namespace

class SessionCore {
 public:
  SessionCore(const GraphFile& file, SessionJob job, const Options& options)
      : summary(std::move(job.planned.summary)),
        results_(std::move(job.results)),
        ignored_labels_(std::move(job.ignored_labels)),
        batch_sizes_(std::move(job.batch_sizes)),
        facts_(std::move(job.facts)),
        seed_(options.seed.value_or(file.train.seed)),
        engine_(std::move(job.planned.device), std::move(job.planned.plans), summary.spill_dir),
        state_(std::move(job.state), job.counters, engine_, file.model.file) {
    for (const InputSpec& input : file.model.inputs) inputs_[input.name] = input;
    for (auto& entry : job.steps) steps_[entry.first].job = std::move(entry.second);
    for (const StateSpec& spec : state_.specs()) {
      if (spec.is_weight()) weights_[spec.name] = &spec;
    }
    if (options.resume) {
      resume(open_checkpoint(*options.resume), notifier_of(options));
    } else {
      state_.initialize(seed_, options);
    }
  }

  const PlanSummary summary;

  [[nodiscard]] ModelState& state() { return state_; }
  [[nodiscard]] RunningStep& step_named(const std::string& name) {
    return named(steps_, name, "step");
  }

  template <class T>
  void feed(const std::string& name, std::span<const T> values) {
    write_input(named(inputs_, name, "input"), values);
    note_change({name});
  }

  void feed_gradient(const std::string& layer, std::span<const float> values) {
    const auto waits_for_it = [&](const auto& entry) {
      return entry.second.is_paused && std::ranges::count(entry.second.job.pauses_at, layer) > 0;
    };
    if (std::ranges::none_of(steps_, waits_for_it)) {
      throw InputError(fmt::format(
          R"(no step has paused at "{}". List it in pauses_at, and call forward first.)", layer));
    }
    write_input({gradient_name_of(layer), results_.at(layer).dims()}, values);
  }

  double step(RunningStep& step) {
    if (!step.job.pauses_at.empty())
      throw InputError(
          "this step pauses. Call forward, feed_gradient and backward in place of step.");
    if (step.job.train.plans.empty())
      throw InputError("this step has no loss or no optimizer, so it can only be evaluated.");
    return train(step);
  }

  bool update(RunningStep& step) {
    if (step.accumulated == 0) return false;
    StepInputs inputs = inputs_of(step);
    inputs.batch = std::exchange(step.accumulated, 0);
    finish_step(step, inputs);
    return true;
  }

  std::optional<double> evaluate(const RunningStep& step) {
    const StepJob& job = step.job;
    const StepInputs inputs{.random_key = Random(seed_).fork("evaluation").bits(evaluations_++)};
    const auto is_fed_alike = [&](const std::string& input) {
      return fed_.contains(input) && fed_.at(input) == batch_size_of(job.predict);
    };
    if (!job.predict.plans.empty() &&
        (job.evaluate.plans.empty() || !std::ranges::all_of(job.evaluate.inputs, is_fed_alike))) {
      run(job.predict, inputs);
      return {};
    }
    run(job.evaluate, inputs);
    return read_scalar(engine_, kLossOutput, 0);
  }

  double forward(RunningStep& step) {
    if (step.job.pauses_at.empty())
      throw InputError("this step does not pause. List layers in its pauses_at, or call step.");
    run(step.job.forward, inputs_of(step));
    for (const std::string& layer : step.job.pauses_at) fed_.erase(gradient_name_of(layer));
    step.is_paused = true;
    return read_scalar(engine_, kLossOutput, 0);
  }

  void backward(RunningStep& step) {
    if (!step.is_paused) {
      throw InputError(
          "this step has not paused, or an input or a parameter that it reads has changed since. "
          "Call forward again.");
    }
    train(step);
    step.is_paused = false;
  }

  HostTensor output(const std::string& layer) {
    const OutputSpec& result = named(results_, layer, "layer among the steps' outputs");
    if (!returned_.contains(layer))
      throw InputError(fmt::format("\"{}\" has no result yet. Run its step first.", layer));
    HostTensor tensor{result.dims(),
                      std::vector<float>(returned_[layer] * result.shape.elements())};
    tensor.shape.insert(tensor.shape.begin(), returned_[layer]);
    read_batch(engine_, engine_.homes().of(Role::output, output_name_of(layer)), result.shape,
               tensor.values);
    return tensor;
  }

  [[nodiscard]] const StateSpec& weight_named(const std::string& name) const {
    return *named(weights_, name, "parameter");
  }

  HostTensor copy_of(const StateSpec& spec) {
    HostTensor tensor{spec.dims, std::vector<float>(spec.shape.elements())};
    state_.export_tensor(spec, [&](std::int64_t first, std::span<float> values) {
      std::ranges::copy(values, &tensor.values[first]);
    });
    return tensor;
  }

  HostTensor gradient(const std::string& parameter, const RunningStep& step) {
    const auto spec = std::ranges::find(
        state_.specs(), gradient_state_of(weight_named(parameter).name, step.job.tag),
        &StateSpec::name);
    if (spec == state_.specs().end()) {
      throw InputError(fmt::format(
          R"(this step keeps no gradient of "{}". It must train it, with keeps_gradients.)",
          parameter));
    }
    if (!step.has_gradients) throw InputError("there is no gradient yet. Run the step first.");
    return copy_of(*spec);
  }

  void set_parameter(const std::string& name, std::span<const float> values) {
    const StateSpec& spec = weight_named(name);
    if (std::ssize(values) != spec.shape.elements()) {
      throw InputError(fmt::format("\"{}\" has the shape {}, so it takes {} values, not {}.", name,
                                   describe_dims(spec.dims), spec.shape.elements(), values.size()));
    }
    if (const auto problem = find_bad_value({name}, {}, values))
      throw InputError("the new value " + *problem);
    note_change({name});
    state_.import_tensor(spec, [&](std::int64_t first, std::span<float> part) {
      std::copy_n(&values[first], part.size(), part.begin());
    });
  }

  WeightsReport load_weights(const std::filesystem::path& path, bool partly) {
    WeightsReport report = state_.load_weights(path, partly);
    for (auto& entry : steps_) entry.second.is_paused = false;
    return report;
  }

  void save_checkpoint(const std::filesystem::path& path) {
    nlohmann::ordered_json steps;
    for (const auto& [name, step] : steps_) {
      steps[name] = {{"steps", step.steps},
                     {"batches", step.batches},
                     {"accumulated", step.accumulated},
                     {"lr", step.job.learning_rate}};
    }
    state_.save_checkpoint(
        path, {{"session", {{"seed", seed_}, {"steps", steps}}}, {"facts", facts_json(facts_)}},
        is_amid_step());
  }

 private:
  [[nodiscard]] bool is_amid_step() const {
    return std::ranges::any_of(steps_,
                               [](const auto& entry) { return entry.second.accumulated > 0; });
  }

  void resume(const Checkpoint& checkpoint, const Notify& notify) {
    if (!checkpoint.progress.has("session")) {
      checkpoint.progress.fail(
          "a Trainer wrote this checkpoint. To start from its weights, give it as "
          "Options::weights.");
    }
    const Fields session = checkpoint.progress.object("session");
    seed_ = session.unsigned_integer("seed", 0);
    for (auto& [name, step] : steps_) {
      const Fields saved = session.object("steps").object(name);
      step.steps = static_cast<std::int64_t>(saved.number("steps", {0, 0x1p53}));
      step.batches = static_cast<std::int64_t>(saved.number("batches", {0, 0x1p53}));
      step.job.learning_rate = saved.number("lr", kNonNegative);
      step.accumulated = saved.integer("accumulated", {0, limits::kBatchesPerStep}, 0);
    }
    state_.initialize(checkpoint, is_amid_step());
    const Changes changes = changes_since(checkpoint.progress, facts_);
    if (!changes.sentences.empty()) notify(changes.describe());
  }

  template <class T>
  void write_input(const InputSpec& input, std::span<const T> values) {
    const Shape sample = input.shape(1);
    const std::int64_t size = std::ssize(values) / sample.elements();
    if (std::ssize(values) % sample.elements() != 0 ||
        std::ranges::count(batch_sizes_, size) == 0) {
      throw InputError(
          fmt::format("\"{}\" takes {} samples of the shape {}, each of {} values, but was given "
                      "{} values. For "
                      "another batch size, list it in the step's other_batch_sizes.",
                      input.name, fmt::join(batch_sizes_, " or "), describe_dims(input.dims),
                      sample.elements(), values.size()));
    }
    fed_.erase(input.name);
    const std::optional<int> ignored = SampleSpec{{input}, ignored_labels_}.ignored_label(0);
    write_batch(engine_, engine_.homes().of(Role::input, input.name), sample, values,
                [&](std::int64_t index, std::span<const float> band) {
                  if (const auto problem = find_bad_value(input, ignored, band))
                    throw InputError(fmt::format("sample {} {}", index, *problem));
                });
    fed_[input.name] = static_cast<int>(size);
  }

  /// Ends the pause of each step whose forward pass would now give other results.
  void note_change(const std::set<std::string>& names) {
    for (auto& entry : steps_) {
      const Pass& pass = entry.second.job.forward;
      const auto is_read = [&](const std::string& name) {
        return pass.inputs.contains(name) || pass.state_read.contains(name);
      };
      if (entry.second.is_paused && std::ranges::any_of(names, is_read))
        entry.second.is_paused = false;
    }
  }

  [[nodiscard]] int batch_size_of(const Pass& pass) const {
    int size = pass.plans.begin()->first;
    for (const std::string& input : pass.inputs) {
      if (!fed_.contains(input))
        throw InputError(fmt::format("the step reads \"{}\", which has not been fed.", input));
      const std::string& first = *pass.inputs.begin();
      size = fed_.at(input);
      if (size != fed_.at(first)) {
        throw InputError(fmt::format(R"("{}" was fed {} samples, but "{}" {}. They must be equal.)",
                                     first, fed_.at(first), input, size));
      }
    }
    if (!pass.plans.contains(size)) {
      throw InputError(fmt::format(
          "this step has no plan for a batch of {}. List it in its other_batch_sizes.", size));
    }
    return size;
  }

  void run(const Pass& pass, const StepInputs& inputs) {
    const int size = batch_size_of(pass);
    engine_.run(pass.plans.at(size), {inputs});
    for (const std::string& layer : pass.returned) returned_[layer] = size;
    note_change(pass.state_written);
  }

  [[nodiscard]] StepInputs inputs_of(const RunningStep& step) const {
    return {step.job.learning_rate, step.steps + 1, step.accumulated + 1,
            Random(seed_).fork("layers").fork(step.job.tag).bits(step.batches)};
  }

  /// A failure drops the batches that were accumulated.
  double train(RunningStep& step) {
    const StepInputs inputs = inputs_of(step);
    run(step.job.train, inputs);
    step.accumulated = 0;
    step.has_gradients = false;
    const double loss = checked_loss(engine_, 0, inputs.step);
    ++step.batches;
    step.has_gradients = true;
    if (inputs.batch < step.job.batches_per_step) {
      step.accumulated = inputs.batch;
    } else {
      finish_step(step, inputs);
    }
    return loss;
  }

  void finish_step(RunningStep& step, const StepInputs& inputs) {
    if (!step.job.update.plans.empty()) {
      run(step.job.update, inputs);
      require_open_gate(engine_, 0, inputs.step);
    }
    state_.count_batches(step.job.counters, inputs.batch);
    ++step.steps;
  }

  std::map<std::string, InputSpec> inputs_;
  std::map<std::string, RunningStep> steps_;
  std::map<std::string, OutputSpec> results_;
  std::map<std::string, int> ignored_labels_;
  std::set<int> batch_sizes_;
  RunFacts facts_;
  std::uint64_t seed_;
  std::uint64_t evaluations_ = 0;
  Engine engine_;
  ModelState state_;
  std::map<std::string, const StateSpec*> weights_;
  std::map<std::string, int> fed_, returned_;  // The batch size that each input and result holds.
};

Session::Session(const Graph& graph, const Options& options, const std::vector<StepSpec>& steps)
    : core_(std::make_unique<SessionCore>(
          *contents_of(graph), SessionJob(*contents_of(graph), options, steps), options)) {}
Session::Session(Session&& other) noexcept = default;
Session& Session::operator=(Session&& other) noexcept = default;
Session::~Session() = default;

const PlanSummary& Session::summary() const { return core_->summary; }

void Session::feed(const std::string& input, std::span<const float> values) {
  core_->feed(input, values);
}
void Session::feed(const std::string& input, std::span<const std::int64_t> values) {
  core_->feed(input, values);
}
void Session::feed(const std::string& input, std::span<const std::int32_t> values) {
  core_->feed(input, values);
}
void Session::feed(const std::string& input, std::span<const std::uint8_t> values) {
  core_->feed(input, values);
}
void Session::feed_gradient(const std::string& layer, std::span<const float> values) {
  core_->feed_gradient(layer, values);
}

double Session::step(const std::string& step) { return core_->step(core_->step_named(step)); }
bool Session::update(const std::string& step) { return core_->update(core_->step_named(step)); }
std::optional<double> Session::evaluate(const std::string& step) {
  return core_->evaluate(core_->step_named(step));
}
double Session::forward(const std::string& step) { return core_->forward(core_->step_named(step)); }
void Session::backward(const std::string& step) { core_->backward(core_->step_named(step)); }

HostTensor Session::output(const std::string& layer) { return core_->output(layer); }
HostTensor Session::gradient(const std::string& parameter, const std::string& step) {
  return core_->gradient(parameter, core_->step_named(step));
}

std::vector<std::string> Session::parameter_names() const {
  std::vector<std::string> names;
  for (const StateSpec& spec : core_->state().specs()) {
    if (spec.is_weight()) names.push_back(spec.name);
  }
  return names;
}
HostTensor Session::parameter(const std::string& name) {
  return core_->copy_of(core_->weight_named(name));
}
void Session::set_parameter(const std::string& name, std::span<const float> values) {
  core_->set_parameter(name, values);
}

double Session::learning_rate(const std::string& step) const {
  return core_->step_named(step).job.learning_rate;
}
void Session::set_learning_rate(double rate, const std::string& step) {
  if (!(rate >= 0 && rate <= kNonNegative.most))
    throw InputError(fmt::format("the learning rate must be finite and at least 0, not {}.", rate));
  core_->step_named(step).job.learning_rate = rate;
}
std::int64_t Session::steps_done(const std::string& step) const {
  return core_->step_named(step).steps;
}

void Session::save_weights(const std::filesystem::path& path) { core_->state().save_weights(path); }
void Session::load_weights(const std::filesystem::path& path) {
  core_->load_weights(path, /*partly=*/false);
}
WeightsReport Session::load_matching_weights(const std::filesystem::path& path) {
  return core_->load_weights(path, /*partly=*/true);
}
void Session::save_checkpoint(const std::filesystem::path& path) { core_->save_checkpoint(path); }

}  // namespace ooc
