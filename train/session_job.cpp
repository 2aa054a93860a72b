#include "train/session_job.h"

#include <fmt/format.h>

#include <utility>

#include "base/limits.h"
#include "base/text.h"
#include "data/bands.h"
#include "formats/json/json_file.h"
#include "model/warnings.h"
#include "ooc/error.h"

namespace ooc {
namespace {

void check_trained_names(const Model& model, const Fields& step) {
  std::vector<std::string> layers;
  for (const LayerSpec& layer : model.layers) {
    layers.push_back(layer.name);
    for (const auto& entry : layer.given) layers.push_back(entry.second.name);
  }
  for (const std::string& name : model.session.trained) {
    if (std::ranges::any_of(layers,
                            [&](const std::string& layer) { return is_part_of(layer, name); }))
      continue;
    step.fail(fmt::format(R"(it trains "{}", but no layer or module has that name. {})", name,
                          suggest(name, layers)));
  }
}

Model model_of_step(Model model, const StepSpec& spec) {
  Settings numbers{{"accumulate", spec.accumulate.value_or(model.batches_per_step)}};
  if (spec.clip_grad_norm) numbers.emplace_back("clip_grad_norm", *spec.clip_grad_norm);
  const Fields step =
      parse_json(Setting(numbers).json(),
                 spec.name.empty() ? "the step" : fmt::format("the step \"{}\"", spec.name));
  model.batches_per_step = step.integer("accumulate", {1, limits::kBatchesPerStep});
  if (spec.clip_grad_norm)
    model.largest_gradient_norm = step.number("clip_grad_norm", {.least = 1e-30});
  if (!spec.losses.empty() || !spec.pauses_at.empty()) model.losses.clear();
  for (const OpSpec& loss : spec.losses)
    model.losses.push_back(parse_json(setting_of(loss).json(), step.where() + ": loss"));
  if (spec.optimizer)
    model.optimizer = parse_json(setting_of(*spec.optimizer).json(), step.where() + ": optimizer");
  std::set<std::string> returned(spec.outputs.begin(), spec.outputs.end());
  const std::set<std::string> paused_at(spec.pauses_at.begin(), spec.pauses_at.end());
  returned.insert(paused_at.begin(), paused_at.end());
  std::vector<std::string> withheld;
  for (const std::string& layer : spec.evaluation_outputs) {
    if (returned.insert(layer).second) withheld.push_back(layer);
  }
  if (model.traced) {  // A trace that gives the loss leaves the other outputs out.
    std::erase_if(returned, [&](const std::string& name) {
      return std::ranges::count(model.layers, name, &LayerSpec::name) == 0;
    });
  }
  if (returned.empty() && model.losses.empty()) returned.insert(model.layers.back().name);
  model.session = {spec.name.empty() ? "" : "@" + spec.name,
                   spec.trains,
                   {returned.begin(), returned.end()},
                   {paused_at.begin(), paused_at.end()},
                   withheld,
                   spec.keeps_gradients,
                   /*skips_unused_layers=*/true};
  check_trained_names(model, step);
  return model;
}

void require_same_state(std::span<const StateSpec> state, std::span<const StateSpec> earlier,
                        const Model& model) {
  for (const StateSpec& spec : state) {
    const auto known = std::ranges::find(earlier, spec.name, &StateSpec::name);
    const bool is_known = known != earlier.end() && known->kind != StateSpec::Kind::internal;
    if (spec.kind == StateSpec::Kind::internal ? !is_known : is_known && known->shape == spec.shape)
      continue;
    throw InputError(fmt::format(
        R"({}: with these inputs, the model needs "{}" in the shape {}, but it {}. Keep the inputs' sizes.)",
        model.source, spec.name, describe_dims(spec.dims),
        is_known ? "has the shape " + describe_dims(known->dims) : "has none"));
  }
}

void add_batch_sizes(std::span<const int> more, std::vector<int>& sizes) {
  for (const int size : more) {
    if (std::ranges::count(sizes, checked_batch_size(size)) == 0) sizes.push_back(size);
  }
}

void note_tensors(const Program& program, Pass& pass) {
  for (const Node& node : program.nodes) {
    for (const TensorId input : node.inputs) {
      const Tensor& tensor = program.tensors[input];
      if (tensor.role == Role::input) pass.inputs.insert(tensor.name);
      if (tensor.role == Role::state) pass.state_read.insert(tensor.name);
    }
    if (!program.updates_state(node)) continue;
    for (const TensorId output : node.outputs)
      pass.state_written.insert(program.tensors[output].name);
  }
}

}  // namespace

StepJob SessionJob::add_training(PlanRequest& request, const Model& model,
                                 std::span<const int> sizes) {
  StepJob step{.pauses_at = model.session.paused_at,
               .tag = model.session.tag,
               .batches_per_step = model.batches_per_step,
               .batches_per_run = model.traced ? model.traced->joined_batches : 1};
  for (const int size : sizes) {
    const bool is_usual = size == sizes.front();
    const int runs = is_usual ? model.batches_per_step : 0;
    step.counters = add_pass(request, build_training_step(model, size), size, step.train, runs);
    if (is_usual && model.batches_per_step > 1)
      add_pass(request, build_update(model, size), size, step.update, 1);
    if (!step.pauses_at.empty())
      add_pass(request, build_forward(model, size, false), size, step.forward, runs);
  }
  if (model.optimizer && (!model.losses.empty() || !step.pauses_at.empty()))
    step.schedule.emplace(*model.optimizer);
  for (const InputSpec& input : model.inputs) inputs[input.name] = input;
  return step;
}

void SessionJob::add_evaluation(PlanRequest& request, const Model& model,
                                std::span<const int> sizes, StepJob& step) {
  if (model.traced && model.traced->use == TracedModel::Use::training) return;
  Model lossless = model;
  lossless.losses.clear();
  for (const int size : sizes) {
    const int runs = static_cast<int>(size == sizes.front() && step.train.plans.empty());
    if (!model.losses.empty())
      add_pass(request, build_forward(model, size, true), size, step.evaluate, runs);
    if (!model.session.returned.empty()) {
      add_pass(request, build_forward(lossless, size, true), size, step.predict,
               model.losses.empty() ? runs : 0);
    }
  }
}

// The update does not depend on the batches' sizes.
void SessionJob::add_update_alone(PlanRequest& request, const Model& model, int size,
                                  StepJob& step) {
  const bool has_gradients = !model.traced || model.traced->use != TracedModel::Use::evaluation;
  if (step.schedule && model.batches_per_step > 1 && has_gradients)
    step.counters = add_pass(request, build_update(model, 2), size, step.update, 0);
}

std::vector<CounterSpec> SessionJob::add_pass(PlanRequest& request, Network network, int batch_size,
                                              Pass& pass, int runs) {
  std::set<std::string> known;
  for (const StateSpec& spec : state) known.insert(spec.name);
  for (StateSpec& spec : network.state) {
    if (!known.contains(spec.name)) state.push_back(std::move(spec));
  }
  counters.insert(counters.end(), network.counters.begin(), network.counters.end());
  ignored_labels.merge(network.ignored_labels);
  batch_sizes.insert(batch_size);
  pass.returned.clear();
  for (const auto& [layer, result] : network.returned) {
    pass.returned.push_back(layer);
    results[layer] = result;
    request.loader_bytes = std::max(request.loader_bytes, band_of(result.shape).bytes());
  }
  note_tensors(network.program, pass);
  pass.plans[batch_size] = request.programs.size();
  request.runs_per_step.resize(request.programs.size());
  request.programs.push_back(std::move(network.program));
  request.runs_per_step.push_back(runs);
  return std::move(network.counters);
}

SessionJob::SessionJob(const GraphFile& file, const Options& options,
                       const std::vector<StepSpec>& specs, const EarlierPlans* earlier,
                       bool may_train) {
  if (specs.empty())
    throw InputError("a session needs a step. Leave the list out to take the graph's own.");
  for (const std::string& remark : file.model.remarks) notifier_of(options)(remark);
  for (const std::string& warning : warnings_about_losses(file.model))
    notifier_of(options)(warning);
  if (const std::optional<TracedModel>& traced = file.model.traced) {
    trace_serial = traced->serial;
    may_train = may_train && traced->use != TracedModel::Use::evaluation;
  }
  PlanRequest request{.earlier = earlier};
  std::vector<Model> trained;
  for (const StepSpec& spec : specs) {
    if (steps.contains(spec.name))
      throw InputError(
          fmt::format("two steps are named \"{}\". Give each its own name.", spec.name));
    std::vector sizes{checked_batch_size(options.batch_size.value_or(file.train.batch_size))};
    add_batch_sizes(spec.other_batch_sizes, sizes);
    const std::size_t training_sizes = sizes.size();
    add_batch_sizes(spec.evaluation_batch_sizes, sizes);
    const Model model = model_of_step(file.model, spec);
    const bool trains =
        may_train && (!spec.pauses_at.empty() || (model.optimizer && !model.losses.empty()));
    steps[spec.name] =
        add_training(request, model, std::span(sizes).first(trains ? training_sizes : 0));
    add_evaluation(request, model, sizes, steps[spec.name]);
    if (!trains) add_update_alone(request, model, sizes.front(), steps[spec.name]);
    if (trains) trained.push_back(model);
    add_step_facts(model, spec.name, facts);
  }
  for (const std::string& warning : warnings_about_weights(trained)) notifier_of(options)(warning);
  add_network_facts(file.model, facts.measure);
  for (auto& entry : facts.training) entry.second.erase(R"("lr")");  // A checkpoint brings its own.
  if (earlier != nullptr) require_same_state(state, earlier->state, file.model);
  request.state = state;
  request.loader_bytes = std::max(request.loader_bytes, largest_band_bytes(file.model.inputs));
  planned = plan_on_backend(std::move(request), file.memory, options);
}

bool SessionJob::serves(const Model& model, int batch_size, bool trains) const {
  const auto is_planned = [&](const InputSpec& input) {
    return inputs.contains(input.name) && inputs.at(input.name).dims == input.dims;
  };
  const auto has_plan = [&](const auto& entry) {
    const StepJob& step = entry.second;
    const Pass& forward = step.evaluate.plans.empty() ? step.predict : step.evaluate;
    return (trains && step.schedule ? step.train : forward).plans.contains(batch_size);
  };
  return (!model.traced || model.traced->serial == trace_serial) &&
         std::ranges::all_of(model.inputs, is_planned) && std::ranges::all_of(steps, has_plan);
}

}  // namespace ooc
