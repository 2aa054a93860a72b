#include "train/session_core.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cmath>
#include <nlohmann/json.hpp>
#include <utility>

#include "base/hints.h"
#include "base/random.h"
#include "base/text.h"
#include "data/host_batches.h"
#include "ooc/error.h"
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

}  // namespace

SessionCore::SessionCore(const GraphFile& file, SessionJob job, const Options& options)
    : job_(&jobs_.emplace_back(std::move(job))),
      facts_(std::move(job_->facts)),
      seed_(options.seed.value_or(file.train.seed)),
      engine_(std::move(job_->planned.device), std::move(job_->planned.plans), summary().spill_dir),
      state_(job_->state, job_->counters, engine_, file.model.file) {
  engine_.report_progress_to(options.on_progress);
  index_job();
  if (job_->planned.uses_bf16) facts_.training["the precision bf16"] = {{"\"precision\"", "bf16"}};
  for (auto& entry : steps_) {
    if (const auto& schedule = entry.second.job->schedule)
      entry.second.rates = schedule->base_rates();
  }
  if (options.resume) {
    resume(open_checkpoint(*options.resume));
  } else {
    state_.initialize(seed_, options);
  }
  agree_with_others();
}

void SessionCore::agree_with_others() {
  ProcessGroup& processes = engine_.processes();
  if (processes.count() == 1) return;
  const nlohmann::ordered_json facts = facts_json(facts_);
  processes.require_same(facts.dump() + std::to_string(seed_),
                         "their data, their settings or their seed",
                         "Give all of them the same graph, files and options.");
  std::string position;
  for (const auto& entry : steps_) position += std::to_string(entry.second.batches) + ' ';
  processes.require_same(position, "the checkpoint that they resume from",
                         "Put it in a folder that all of their machines can read.");
  state_.adopt_leaders_weights();
}

void SessionCore::require_same_batch(const Pass& pass, const StepInputs& inputs, int slot) {
  constexpr double kRounding = 1e-6;
  const auto require_same = [&](const BatchDigest& own, const std::string& what) {
    const std::vector<BatchDigest> all = engine_.processes().gather_values(own);
    for (std::size_t rank = 1; rank < all.size(); ++rank) {
      if (!(std::abs(all[rank].sum - all[0].sum) > kRounding * all[0].size)) continue;
      throw InputError(fmt::format(
          "processes 0 and {} differ in {}. Give each the whole batch, and ooc divides it: use the "
          "same seed in all, and no sampler that divides the data.",
          rank, what));
    }
  };
  require_same({inputs.learning_rate, inputs.learning_rate}, "their learning rate");
  for (const auto& [input, digest] : digests_[slot]) {
    if (pass.inputs.contains(input))
      require_same(digest, job_->inputs.contains(input)
                               ? fmt::format(R"(their batch of "{}")", input)
                               : "their loss or its targets");
  }
}

RunningStep& SessionCore::step_named(const std::string& name) {
  return named(steps_, name, "step");
}

void SessionCore::feed(const std::string& name, const BatchReader& values) {
  write_input(named(job_->inputs, name, "input"), values);
  note_change({name});
}

void SessionCore::feed_next(const std::string& name, const BatchReader& values) {
  write_input(named(job_->inputs, name, "input"), values, /*is_next=*/true);
}

bool SessionCore::take_next() {
  if (next_.empty()) return false;
  fed_ = std::exchange(next_, {});
  slot_ = 1 - slot_;
  for (auto& entry : steps_) entry.second.is_paused = false;
  return true;
}

void SessionCore::feed_gradient(const std::string& layer, std::span<const float> values) {
  const auto waits_for_it = [&](const auto& entry) {
    return entry.second.is_paused && std::ranges::count(entry.second.job->pauses_at, layer) > 0;
  };
  if (std::ranges::none_of(steps_, waits_for_it)) {
    throw InputError(fmt::format(
        R"(no step has paused at "{}". List it in pauses_at, and call forward first.)", layer));
  }
  write_input({gradient_name_of(layer), job_->results.at(layer).dims()}, reader_of(values));
}

double SessionCore::step(RunningStep& step) {
  if (!step.job->pauses_at.empty())
    throw InputError(
        "this step pauses. Call forward, feed_gradient and backward in place of step.");
  if (step.job->train.plans.empty()) {
    throw InputError(step.job->schedule
                         ? "these sizes are planned for evaluate alone. Call switch_to."
                         : "this step has no loss or no optimizer, so it can only be evaluated.");
  }
  return train(step, {batch_size_of(step.job->train), slot_});
}

double SessionCore::train(RunningStep& step, LoadedBatch batch) {
  StepInputs inputs = inputs_of(step);
  run(step.job->train, inputs, batch);
  step.accumulated = 0;
  step.has_gradients = false;
  const double loss =
      double{checked_loss(engine_, batch.slot, inputs.step)} / step.job->batches_per_run;
  step.batches += step.job->batches_per_run;
  inputs.batch += step.job->batches_per_run - 1;
  step.has_gradients = true;
  if (inputs.batch < step.job->batches_per_step) {
    step.accumulated = inputs.batch;
  } else {
    finish_step(step, inputs);
  }
  return loss;
}

bool SessionCore::update(RunningStep& step) {
  if (step.accumulated == 0) return false;
  StepInputs inputs = inputs_of(step);
  inputs.batch = std::exchange(step.accumulated, 0);
  finish_step(step, inputs);
  return true;
}

std::optional<double> SessionCore::evaluate(const RunningStep& step) {
  const StepJob& job = *step.job;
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
  return read_scalar(engine_, kLossOutput, slot_);
}

double SessionCore::forward(RunningStep& step) {
  if (step.job->pauses_at.empty())
    throw InputError("this step does not pause. List layers in its pauses_at, or call step.");
  if (step.job->forward.plans.empty())
    throw InputError("these sizes are planned for evaluate alone. Call switch_to.");
  run(step.job->forward, inputs_of(step));
  for (const std::string& layer : step.job->pauses_at) fed_.erase(gradient_name_of(layer));
  step.is_paused = true;
  return read_scalar(engine_, kLossOutput, slot_);
}

void SessionCore::backward(RunningStep& step) {
  if (!step.is_paused) {
    throw InputError(
        "this step has not paused, or an input or a parameter that it reads has changed since. "
        "Call forward again.");
  }
  train(step, {batch_size_of(step.job->train), slot_});
  step.is_paused = false;
}

HostTensor SessionCore::output(const std::string& layer) {
  const OutputSpec& result = named(job_->results, layer, "layer among the steps' outputs");
  if (!returned_.contains(layer))
    throw InputError(fmt::format("\"{}\" has no result yet. Run its step first.", layer));
  HostTensor tensor{result.dims(),
                    std::vector<float>(returned_[layer].size * result.shape.elements())};
  tensor.shape.insert(tensor.shape.begin(), returned_[layer].size);
  const Division& division = engine_.division();
  const auto part_of = [&](int rank) {
    const Range share = division.share_of(returned_[layer].size, rank);
    return std::span(tensor.values)
        .subspan(share.begin * result.shape.elements(), share.size() * result.shape.elements());
  };
  read_batch(engine_, engine_.homes().of(Role::output, output_name_of(layer)),
             returned_[layer].slot, result.shape, part_of(division.rank));
  for (int rank = 0; rank < division.processes(); ++rank)
    engine_.processes().broadcast(part_of(rank), rank);
  return tensor;
}

const StateSpec& SessionCore::weight_named(const std::string& name) const {
  return *named(weights_, name, "parameter");
}

HostTensor SessionCore::copy_of(const StateSpec& spec) {
  HostTensor tensor{spec.dims, std::vector<float>(spec.shape.elements())};
  state_.export_tensor(spec, [&](std::int64_t first, std::span<float> values) {
    std::ranges::copy(values, &tensor.values[first]);
  });
  return tensor;
}

HostTensor SessionCore::gradient(const std::string& parameter, const RunningStep& step) {
  const auto spec = std::ranges::find(
      state_.specs(), gradient_state_of(weight_named(parameter).name, step.job->tag),
      &StateSpec::name);
  if (spec == state_.specs().end()) {
    throw InputError(fmt::format(
        R"(this step keeps no gradient of "{}". It must train it, with keeps_gradients.)",
        parameter));
  }
  if (!step.has_gradients) throw InputError("there is no gradient yet. Run the step first.");
  return copy_of(*spec);
}

void SessionCore::set_parameter(const std::string& name, std::span<const float> values) {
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

WeightsReport SessionCore::load_weights(const std::filesystem::path& path, bool partly) {
  WeightsReport report;
  engine_.processes().together([&] { report = state_.load_weights(path, partly); });
  state_.adopt_leaders_weights();
  for (auto& entry : steps_) entry.second.is_paused = false;
  return report;
}

void SessionCore::set_position(const nlohmann::ordered_json& position) {
  position_ = position.dump();
}

void SessionCore::save_checkpoint(const std::filesystem::path& path,
                                  const nlohmann::ordered_json* loop) {
  nlohmann::ordered_json steps;
  for (const auto& [name, step] : steps_) {
    steps[name] = {{"steps", step.steps},
                   {"batches", step.batches},
                   {"accumulated", step.accumulated},
                   {"lr", step.rates.front()}};
    if (step.rates.size() > 1)
      steps[name]["group_lrs"] = std::vector(step.rates.begin() + 1, step.rates.end());
  }
  nlohmann::ordered_json progress{{"session", {{"seed", seed_}, {"steps", steps}}},
                                  {"facts", facts_json(facts_)}};
  if (!position_.empty()) progress["trainer"] = nlohmann::ordered_json::parse(position_);
  if (loop != nullptr) progress["loop"] = *loop;
  state_.save_checkpoint(path, progress, is_amid_step());
}

bool SessionCore::is_amid_step() const {
  return std::ranges::any_of(steps_,
                             [](const auto& entry) { return entry.second.accumulated > 0; });
}

void SessionCore::resume(const Checkpoint& checkpoint) {
  const Fields& progress = checkpoint.progress;
  if (progress.has("trainer")) position_ = progress.spelled("trainer");
  const SavedSession saved = read_saved_session(progress);
  seed_ = saved.seed;
  for (auto& [name, step] : steps_) {
    const auto found = saved.steps.find(name);
    if (found == saved.steps.end()) {
      progress.fail(fmt::format(
          "it was written by a session with {}. Start a new run from its weights "
          "with {}.",
          name.empty() ? "named steps" : fmt::format("no step \"{}\"", name), hint("weights")));
    }
    step.steps = found->second.steps;
    step.batches = found->second.batches;
    step.accumulated = found->second.accumulated;
    const std::vector<double>& rates = found->second.rates;
    if (rates.empty() || !step.job->schedule) continue;
    step.rates = rates.size() == step.rates.size()
                     ? rates
                     : step.job->schedule->in_proportion_to(rates.front());
  }
  state_.initialize(checkpoint, is_amid_step());
  changes_ = changes_since(progress, facts_);
}

void SessionCore::write_input(const InputSpec& input, const BatchReader& values, bool is_next) {
  const Shape sample = input.shape(1);
  const std::int64_t size = values.count / sample.elements();
  if (values.count % sample.elements() != 0 || std::ranges::count(job_->batch_sizes, size) == 0) {
    throw InputError(fmt::format(
        "\"{}\" takes {} samples of the shape {}, each of {} values, but was given "
        "{} values. For "
        "another batch size, call switch_to, or list it in the step's other_batch_sizes.",
        input.name, fmt::join(job_->batch_sizes, " or "), describe_dims(input.dims),
        sample.elements(), values.count));
  }
  std::map<std::string, int>& sizes = is_next ? next_ : fed_;
  sizes.erase(input.name);
  const std::optional<int> ignored = SampleSpec{{input}, job_->ignored_labels}.ignored_label(0);
  const int slot = is_next ? 1 - slot_ : slot_;
  BatchDigest digest;
  write_batch(engine_, engine_.homes().of(Role::input, input.name), slot, sample,
              engine_.division().own_share(static_cast<int>(size)), values,
              [&](int index, std::span<const float> band) {
                if (!engine_.division().is_alone()) digest.add(index, band);
                if (const auto problem = find_bad_value(input, ignored, band))
                  throw InputError(fmt::format("sample {} {}", index, *problem));
              });
  digests_[slot][input.name] = digest;
  sizes[input.name] = static_cast<int>(size);
}

void SessionCore::note_change(const std::set<std::string>& names) {
  for (auto& entry : steps_) {
    const Pass& pass = entry.second.job->forward;
    const auto is_read = [&](const std::string& name) {
      return pass.inputs.contains(name) || pass.state_read.contains(name);
    };
    if (entry.second.is_paused && std::ranges::any_of(names, is_read))
      entry.second.is_paused = false;
  }
}

int SessionCore::batch_size_of(const Pass& pass) const {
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

void SessionCore::run(const Pass& pass, const StepInputs& inputs, LoadedBatch batch) {
  if (!engine_.division().is_alone()) require_same_batch(pass, inputs, batch.slot);
  engine_.run(pass.plans.at(batch.size), {inputs, batch.slot, batch.timeline});
  for (const std::string& layer : pass.returned) returned_[layer] = batch;
  note_change(pass.state_written);
}

StepInputs SessionCore::inputs_of(const RunningStep& step) const {
  return {step.rates.front(), step.steps + 1, step.accumulated + 1,
          Random(seed_).fork("layers").fork(step.job->tag).bits(step.batches),
          std::span(step.rates).subspan(1)};
}

void SessionCore::finish_step(RunningStep& step, const StepInputs& inputs) {
  if (step.job->batches_per_step > 1) {
    run(step.job->update, inputs);
    require_open_gate(engine_, slot_, inputs.step);
  }
  state_.count_batches(step.job->counters, inputs.batch);
  ++step.steps;
}

}  // namespace ooc
