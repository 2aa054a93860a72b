#include "train/evaluation.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <utility>

#include "data/file_pairs.h"
#include "ooc/error.h"
#include "train/model_state.h"

namespace ooc {
namespace {

DataSource source_of(const Model& model, const std::vector<std::string>& sources) {
  if (sources.size() == 1 && names_hdf5(sources.front())) return ArraySource{sources.front()};
  if (sources.size() == model.inputs.size()) return PatternSource{{}, sources};
  std::vector<std::string> names;
  names.reserve(model.inputs.size());
  for (const InputSpec& input : model.inputs) names.push_back(input.name);
  throw InputError(fmt::format(
      R"(--input takes one HDF5 file, or a pattern for each of "{}" in that order, but was given {}. Put each pattern in quotes.)",
      fmt::join(names, R"(", ")"), sources.size()));
}

DataSplit open_samples(const GraphFile& file, const std::vector<std::string>& sources,
                       const Network& network, const Options& options) {
  const Notify notify = notifier_of(options);
  if (sources.empty()) {
    DataSplit data =
        open_data(file, network.ignored_labels, file.train.batch_size, notify, options.resume);
    if (!data.validation) {
      throw InputError(file.model.source +
                       R"(: its "data" has no validation samples. Name some with --input.)");
    }
    prepare_data(data, notify);
    return data;
  }
  const SampleSpec spec{file.model.inputs, network.ignored_labels, file.data.fit};
  DataSplit data{.validation = open_dataset(source_of(file.model, sources), spec, 1, notify)};
  MaskReadings readings;
  data.validation->prepare(readings, notify);
  return data;
}

}  // namespace

Evaluation::Evaluation(const GraphFile& file, const std::vector<std::string>& sources,
                       const Options& options) {
  Model model = file.model;
  if (model.losses.empty()) {
    throw InputError(model.source +
                     R"(: it has no "loss", which would say what to compare with what. Add one.)");
  }
  require_weights(model, options, "evaluation");
  data_ = open_samples(file, sources, build_scoring(model, 1), options);
  keep_as_bytes(model.inputs, {data_.validation.get()});
  Network network = build_scoring(model, 1);

  PlanRequest request{.state = network.state,
                      .loader_bytes = Loader::working_bytes(*data_.validation)};
  if (data_.train) request.loader_bytes += data_.train->working_bytes();
  ScoringJob job =
      add_scoring(request, model, data_.validation.get(),
                  checked_batch_size(options.batch_size.value_or(file.train.batch_size)));
  request.runs_per_step.assign(request.programs.size(), 0);
  request.runs_per_step.back() = 1;  // The full batch.
  Planned planned = plan_on_backend(std::move(request), file.memory, options);
  summary_ = std::move(planned.summary);
  engine_.emplace(std::move(planned.device), std::move(planned.plans), summary_.spill_dir);
  engine_->report_progress_to(options.on_progress);
  ModelState(std::move(network.state), network.counters, *engine_)
      .initialize_to_predict(options.weights);
  scoring_.emplace(std::move(job), model, *data_.validation, *engine_);
}

}  // namespace ooc
