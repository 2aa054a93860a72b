#include "train/job.h"

#include <set>
#include <utility>

#include "data/bands.h"
#include "data/loader.h"
#include "data/thumbnail.h"
#include "model/framing.h"
#include "model/warnings.h"
#include "ooc/error.h"

namespace ooc {
namespace {

TrainSettings apply_options(TrainSettings settings, const Options& options) {
  settings.batch_size = checked_batch_size(options.batch_size.value_or(settings.batch_size));
  settings.seed = options.seed.value_or(settings.seed);
  if (options.steps && *options.steps < 0) throw InputError("the steps must not be negative.");
  return settings;
}

std::size_t add_program(PlanRequest& request, Program program) {
  request.programs.push_back(std::move(program));
  return request.programs.size() - 1;
}

/// Predicting from HDF5 takes two bands and the samples' order.
Bytes array_reading_bytes(const Model& model) {
  return 2 * largest_band_bytes(model.inputs) + 64 * kKiB;
}

}  // namespace

ScoringJob add_scoring(PlanRequest& request, const Model& model, const Dataset* validation,
                       int batch_size) {
  const Network whole = build_scoring(model, 1);
  ScoringJob scoring{{}, whole.output, whole.meaning};
  std::optional<Extent> preview_size;
  std::set sizes{batch_size};
  if (validation != nullptr) {
    sizes = {static_cast<int>(std::min<std::int64_t>(batch_size, validation->size())),
             static_cast<int>((validation->size() - 1) % batch_size + 1)};
    request.loader_bytes += 2 * band_of(whole.output.shape).bytes();
  } else if (whole.meaning.target.is_spatial()) {
    preview_size = thumbnail_size(Extent::of(whole.output.shape));
  } else {
    return scoring;
  }
  for (const int size : sizes) {
    Network network = build_scoring(model, size, preview_size);
    scoring.output = network.output;
    scoring.plans[size] = add_program(request, std::move(network.program));
  }
  return scoring;
}

Job::Job(std::shared_ptr<const GraphFile> graph, const Options& options, const CardProfile* card,
         int processes)
    : file(std::move(graph)),
      settings(apply_options(file->train, options)),
      notify(notifier_of(options)) {
  Model model = file->model;
  for (const std::string& remark : model.remarks) notify(remark);
  const Network network = build_training_step(model, settings.batch_size);
  data = open_data(*file, network.ignored_labels, settings.batch_size, notify, options.resume);
  if (!settings.augmentation.is_any())
    keep_as_bytes(model.inputs, {data.train.get(), data.validation.get()});
  for (const std::string& warning : warnings_about(model)) notify(warning);
  const std::int64_t samples = data.train->size();
  settings.batch_size = static_cast<int>(std::min<std::int64_t>(settings.batch_size, samples));
  std::vector sizes{settings.batch_size};
  if (const auto rest = static_cast<int>(samples % settings.batch_size); rest > 0)
    sizes.push_back(rest);

  PlanRequest request{.loader_bytes = Loader::working_bytes(*data.train) +
                                      Augmenter::working_bytes(settings.augmentation, model.inputs),
                      .card = card,
                      .wants_true_times = true,
                      .processes = processes};
  if (data.validation) request.loader_bytes += Loader::working_bytes(*data.validation);
  steps[""] = add_training(request, model, sizes);
  request.state = state;
  request.runs_per_step.front() =
      static_cast<int>(std::min<std::int64_t>(model.batches_per_step, layout().batches()));
  scoring = add_scoring(request, model, data.validation.get(), settings.batch_size);
  // The minimum also serves predicting.
  request.loader_bytes = std::max(request.loader_bytes, array_reading_bytes(model));
  for (const int batch_size : std::set{1, settings.batch_size}) {
    Network prediction = build_prediction(without_targets(model), batch_size);
    request.result = prediction.output.shape;
    request.covered.push_back(std::move(prediction.program));
  }
  planned = plan_on_backend(std::move(request), file->memory, options);
}

std::optional<double> Job::seconds_to_load_step() const {
  if (std::holds_alternative<SyntheticSource>(file->data.train)) return {};
  const std::optional<double> seconds =
      seconds_to_read_sample(*data.train, file->model.inputs.size());
  const std::int64_t share = planned.plans.division.own_share(settings.batch_size).size();
  const std::int64_t samples = std::min(data.train->size(), share * file->model.batches_per_step);
  return seconds ? std::optional(*seconds * static_cast<double>(samples)) : std::nullopt;
}

Planned plan_prediction(const GraphFile& file, const Options& options, const CardProfile* card,
                        int processes) {
  for (const std::string& remark : file.model.remarks) notifier_of(options)(remark);
  const Model model = without_targets(file.model);
  Network network = build_prediction(model, checked_batch_size(options.batch_size.value_or(1)));
  PlanRequest request{.state = std::move(network.state),
                      .result = network.output.shape,
                      .loader_bytes = array_reading_bytes(model),
                      .card = card,
                      .wants_true_times = true,
                      .processes = processes};
  add_program(request, std::move(network.program));
  return plan_on_backend(std::move(request), file.memory, options);
}

PlanSummary plan(const Graph& graph, const Options& options) {
  const std::shared_ptr<const GraphFile> file = contents_of(graph);
  if (file->model.losses.empty()) return plan_prediction(*file, options).summary;
  return Job(graph, options).planned.summary;
}

}  // namespace ooc
