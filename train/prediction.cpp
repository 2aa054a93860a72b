#include <fmt/format.h>

#include <algorithm>
#include <future>
#include <set>
#include <utility>

#include "base/hints.h"
#include "data/file_pairs.h"
#include "data/loader.h"
#include "data/sample_check.h"
#include "ooc/error.h"
#include "ooc/predictor.h"
#include "runtime/launch.h"
#include "train/model_state.h"
#include "train/planning.h"
#include "train/prediction_outputs.h"

namespace ooc {
namespace {

/// Enough samples that moving the weights and starting a batch cost little beside the rest.
int ample_batch_size(const Program& one_sample) {
  constexpr Bytes kWeightsShare = 8;
  constexpr Bytes kLeastBytes = 64 * kMiB;
  constexpr Bytes kMostSamples = 256;
  Bytes weights = 0;
  Bytes activations = 0;
  for (const Tensor& tensor : one_sample.tensors) {
    (tensor.role == Role::state ? weights : activations) += tensor.shape.bytes();
  }
  const Bytes wanted = std::max(kWeightsShare * weights, kLeastBytes);
  return static_cast<int>(std::min(ceil_div(wanted, activations), kMostSamples));
}

/// Each size is planned anew, which would say the same things again.
Options without_repeated_notices(Options options) {
  options.on_notice = [notify = notifier_of(options),
                       said = std::make_shared<std::set<std::string>>()](std::string_view text) {
    if (said->emplace(text).second) notify(text);
  };
  return options;
}

/// Has the leader `write` a result, whose rows it asks of the process that holds them.
void pass_to_leader(ProcessGroup& processes, int owner, const ResultRows& rows,
                    const std::function<void(const ResultRows&)>& write) {
  constexpr int kNoMoreRows = -1;
  const auto pass_row = [&](int wanted, std::span<float> values) {
    const int row = processes.gather_values(wanted).front();
    if (row == kNoMoreRows) return false;
    if (processes.rank() == owner) rows.read(row, values);
    processes.send_to_leader(values, owner);
    return true;
  };
  std::exception_ptr failure;
  if (processes.is_leader()) {
    try {
      write({rows.shape, pass_row});
    } catch (const Error&) {
      failure = std::current_exception();
    }
  }
  std::vector<float> values(rows.shape.elements() / rows.shape.d / rows.shape.h);
  while (pass_row(kNoMoreRows, values)) {
  }
  processes.together([&] {
    if (failure) std::rethrow_exception(failure);
  });
}

/// A group of samples with its plan.
struct GroupPlan {
  Network network;
  int batch_size = 0;
  std::unique_ptr<Dataset> dataset;
  Planned planned;
};

/// A group under way. A last batch that is short runs as a full one, since samples do not affect
/// each other. No process's share of it is larger than of a full one.
class GroupRun {
 public:
  GroupRun(const SampleGroup& group, GroupPlan plan, const Options& options)
      : group_(group),
        output_(plan.network.output.shape),
        engine_(std::move(plan.planned.device), std::move(plan.planned.plans),
                plan.planned.summary.spill_dir),
        dataset_(std::move(plan.dataset)),
        loader_(*dataset_, group.model.inputs, {.batch_size = plan.batch_size, .shuffle = false},
                engine_) {
    ModelState(std::move(plan.network.state), plan.network.counters, engine_)
        .initialize_to_predict(options.weights);
    engine_.report_progress_to(options.on_progress);
    loader_.end_after(loader_.batches_per_epoch());
    loader_.report_waits_to(options.on_notice);
  }

  [[nodiscard]] bool is_done() const { return samples_done_ == group_.count; }

  /// Returns the number of samples. The last call waits for all results to be written. Each process
  /// writes its own, unless they go to one file, whose `writer` only the leader has.
  int step(const PredictionInputs& inputs, ResultWriter* writer, bool is_one_file) {
    ProcessGroup& processes = engine_.processes();
    const Batch batch = loader_.take(batches_done_++);
    engine_.run(
        0, {{.random_key = static_cast<std::uint64_t>(group_.sample(samples_done_))}, batch.slot});
    const auto finish_writing = [&] {
      if (writing_.valid()) writing_.get();
    };
    processes.together(finish_writing);
    const auto rows_at = [this, &inputs, batch, first = samples_done_](int index) {
      return result(batch.slot, index - batch.share.begin,
                    inputs.kept_size(group_, group_.sample(first + index)));
    };
    const auto write = [this, &inputs, writer, first = samples_done_](int index,
                                                                      const ResultRows& rows) {
      const std::int64_t sample = group_.sample(first + index);
      writer->write(sample, scaled(rows, inputs.result_size(group_, sample)));
    };
    if (is_one_file && processes.count() > 1) {
      for (int owner = 0, index = 0; index < batch.size; ++index) {
        while (!engine_.division().share_of(batch.size, owner).contains(index)) ++owner;
        pass_to_leader(processes, owner, rows_at(index),
                       [&](const ResultRows& rows) { write(index, rows); });
      }
    } else {
      writing_ = std::async(std::launch::async, [rows_at, write, share = batch.share] {
        for (int index = share.begin; index < share.end; ++index) write(index, rows_at(index));
      });
    }
    samples_done_ += batch.size;
    if (is_done()) processes.together(finish_writing);
    return batch.size;
  }

 private:
  [[nodiscard]] ResultRows result(int slot, std::int64_t index, Extent kept) const {
    const Home& home = engine_.homes().of(Role::output, kPredictionOutput);
    const Strides strides = Strides::dense(output_);
    return {
        {1, kept.rows, kept.columns, output_.c, kept.planes, output_.v},
        [this, &home, slot, index, strides, kept](int row, std::span<float> values) {
          engine_.read(
              {home, index * strides.n + row / kept.rows * strides.d + row % kept.rows * strides.h,
               slot},
              values);
        }};
  }

  const SampleGroup& group_;
  Shape output_;
  Engine engine_;
  std::unique_ptr<Dataset> dataset_;
  Loader loader_;
  std::int64_t batches_done_ = 0;
  std::int64_t samples_done_ = 0;
  std::future<void> writing_;  // Last, so that it is waited for before the rest goes.
};

}  // namespace

/// Samples of each size get a plan and reservations of their own, one size after another.
class Prediction {
 public:
  Prediction(const Graph& graph, const std::vector<std::string>& sources,
             const std::filesystem::path& output, Options options)
      : file_(contents_of(graph)),
        output_(output),
        options_(without_repeated_notices(std::move(options))),
        inputs_(*file_, sources, notifier_of(options_)) {
    const std::vector<SampleGroup>& groups = inputs_.groups();
    check_source_of_weights();
    // Rows are never cut, so the widest samples may need more than the largest.
    const auto widest = std::ranges::max_element(
        groups, {}, [](const SampleGroup& group) { return group.model.inputs.front().shape(1).w; });
    if (widest != groups.begin()) static_cast<void>(plan_group(*widest));
    GroupPlan first = plan_group(groups.front());
    summary_ = first.planned.summary;
    run_.emplace(groups.front(), std::move(first), options_);
    // In turn, since each tries out the same files.
    for (int rank = 0; rank < (names_hdf5(output) ? 1 : processes_.count()); ++rank) {
      processes_.together([&] {
        if (rank == processes_.rank()) writer_ = open_results(*file_, inputs_, output, options_);
      });
    }
    if (names_hdf5(output)) check_samples();
  }

  [[nodiscard]] const PlanSummary& summary() const { return summary_; }
  [[nodiscard]] std::int64_t samples() const { return inputs_.count(); }
  [[nodiscard]] std::int64_t samples_done() const { return samples_done_; }

  void step() {
    if (broken_) throw RunError("an earlier batch failed, so the results would have a gap.");
    if (samples_done_ == samples()) return;
    broken_ = true;
    if (run_->is_done()) {
      run_.reset();
      const SampleGroup& group = inputs_.groups()[++group_];
      run_.emplace(group, plan_group(group), options_);
    }
    const std::int64_t done =
        samples_done_ + run_->step(inputs_, writer_.get(), names_hdf5(output_));
    if (done == samples()) processes_.in_leader([&] { writer_->finish(); });
    samples_done_ = done;
    broken_ = false;
  }

 private:
  void check_source_of_weights() const {
    if (options_.partial_weights)
      throw InputError("prediction needs all of the weights. Turn partial_weights off.");
    require_weights(file_->model, options_, "prediction");
  }

  /// An HDF5 file is kept only if it is whole, so a bad sample must not wait for its turn.
  void check_samples() const {
    for (const SampleGroup& group : inputs_.groups()) {
      const std::unique_ptr<Dataset> dataset = inputs_.open(group);
      SampleCheck sample_check(*dataset, group.model.inputs);
      for (std::int64_t sample = 0; sample < group.count; ++sample) sample_check.add(sample);
    }
  }

  [[nodiscard]] GroupPlan plan_batch(const SampleGroup& group, int batch_size) const {
    GroupPlan plan{{}, batch_size, inputs_.open(group)};
    Model model = group.model;
    keep_as_bytes(model.inputs, {plan.dataset.get()});
    plan.network = build_prediction(model, batch_size, group.margin());
    PlanRequest request{
        .state = plan.network.state,
        .result = plan.network.output.shape,
        .loader_bytes = Loader::working_bytes(*plan.dataset) + inputs_.working_bytes(),
        .one_batch = group.count <= batch_size};
    for (const std::int64_t sample : group.samples) {
      const Extent size = inputs_.result_size(group, sample);
      request.result.h = std::max(request.result.h, size.rows);
      request.result.w = std::max(request.result.w, size.columns);
    }
    if (!names_hdf5(output_))
      request.loader_bytes +=
          tiled_writing_bytes(file_->model, inputs_, group, request.result, options_);
    request.programs.push_back(std::move(plan.network.program));
    plan.planned = plan_on_backend(std::move(request), file_->memory, options_);
    return plan;
  }

  [[nodiscard]] GroupPlan plan_group(const SampleGroup& group) const {
    try {
      return plan_best_batch(group);
    } catch (const BudgetError& error) {
      if (inputs_.files().empty()) throw;
      throw BudgetError("for images of the size of " + inputs_.files()[group.sample(0)].front() +
                        ", " + with_hints(error));
    }
  }

  [[nodiscard]] GroupPlan plan_best_batch(const SampleGroup& group) const {
    const auto evened = [&](std::int64_t size) {
      return static_cast<int>(ceil_div(group.count, ceil_div(group.count, size)));
    };
    if (options_.batch_size) {
      const std::int64_t size = checked_batch_size(*options_.batch_size);
      return plan_batch(group, static_cast<int>(std::min(size, group.count)));
    }
    const Program one_sample = build_prediction(group.model, 1, group.margin()).program;
    for (int size = evened(std::int64_t{ample_batch_size(one_sample)} * processes_.count());
         size > 1; size = evened(ceil_div(size, 4))) {
      try {
        return plan_batch(group, size);
      } catch (const BudgetError&) {
        continue;  // A smaller batch has a smaller minimum.
      }
    }
    return plan_batch(group, 1);
  }

  ProcessGroup& processes_ = current_processes();
  std::shared_ptr<const GraphFile> file_;
  std::filesystem::path output_;
  Options options_;
  PredictionInputs inputs_;
  PlanSummary summary_;
  std::unique_ptr<ResultWriter> writer_;
  std::optional<GroupRun> run_;
  std::size_t group_ = 0;
  std::int64_t samples_done_ = 0;
  bool broken_ = false;
};

Predictor::Predictor(const Graph& graph, const std::vector<std::string>& inputs,
                     const std::filesystem::path& output, const Options& options)
    : prediction_(std::make_unique<Prediction>(graph, inputs, output, options)) {}
Predictor::Predictor(Predictor&& other) noexcept = default;
Predictor& Predictor::operator=(Predictor&& other) noexcept = default;
Predictor::~Predictor() = default;

const PlanSummary& Predictor::summary() const { return prediction_->summary(); }
std::int64_t Predictor::samples() const { return prediction_->samples(); }
std::int64_t Predictor::samples_done() const { return prediction_->samples_done(); }
void Predictor::step() { prediction_->step(); }

}  // namespace ooc
