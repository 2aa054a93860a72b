#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "ooc/graph_builder.h"
#include "ooc/options.h"
#include "ooc/plan.h"

namespace ooc {

class CallerLoop;

/// A batch that need not exist whole, such as a slide in a file.
struct BatchReader {
  std::int64_t count = 0;  ///< Of its values.
  /// Fills consecutive values from the one at `first` on, in the order that `Session::feed` takes.
  std::function<void(std::int64_t first, std::span<float> values)> read;
};

/// One way to train the graph. Whatever is left empty is the graph's own.
struct StepSpec {
  std::string name = {};  ///< What the session's functions call it. One step needs none.
  std::vector<OpSpec> losses = {};
  std::optional<OpSpec> optimizer = {};
  /// The layers or modules whose parameters it updates. Empty for all.
  std::vector<std::string> trains = {};
  /// The layers whose results `Session::output` is to give.
  std::vector<std::string> outputs = {};
  /// Layers at which it pauses for a loss of the caller's own. They are outputs too. Such a step
  /// has only the `losses` listed here, and not the graph's.
  std::vector<std::string> pauses_at = {};
  /// Lets `Session::gradient` give what it computed. That takes as much memory as the parameters.
  bool keeps_gradients = false;
  std::optional<int> accumulate = {};
  std::optional<double> clip_grad_norm = {};
  /// Sizes to plan for besides the usual one, such as that of an epoch's last batch.
  std::vector<int> other_batch_sizes = {};
  /// More sizes, for `Session::evaluate` alone.
  std::vector<int> evaluation_batch_sizes = {};
  /// More outputs, which only `Session::evaluate` gives. Training does not download them.
  std::vector<std::string> evaluation_outputs = {};
};

/// A copy in the caller's memory, in PyTorch's order.
struct HostTensor {
  std::vector<std::int64_t> shape;
  std::vector<float> values;
};

/// The names in which a file of weights and a graph differ, sorted. Batch norm's counts of batches
/// are never among them.
struct WeightsReport {
  std::vector<std::string> missing;     ///< The graph has them, and the file does not.
  std::vector<std::string> unexpected;  ///< The file has them, and the graph does not.
  std::vector<std::string> mismatched;  ///< Both have them, in different shapes.
};

/// Trains on batches from the caller's memory. Its steps share the parameters and the budgets, and
/// each has its own optimizer. Use one from one thread at a time, except for `feed_next`.
///
/// A wrong name, size or order of calls throws InputError, and changes no parameter. So does a loss
/// or a clipped norm that is not finite, with RunError.
class Session {
 public:
  /// Plans every step, reserves all memory and disk, and sets the parameters. A step with no
  /// optimizer can only be evaluated. Throws InputError, BudgetError or RunError.
  explicit Session(const Graph& graph, const Options& options = {},
                   const std::vector<StepSpec>& steps = {{}});
  Session(Session&& other) noexcept;
  Session& operator=(Session&& other) noexcept;
  ~Session();

  /// Its figures for a step are those of taking each step once.
  [[nodiscard]] const PlanSummary& summary() const;

  /// Copies in a batch of one input, as samples, channels, rows, columns. Values are used as they
  /// are, and their number gives the batch size. They stay until the input is fed again.
  void feed(const std::string& input, std::span<const float> values);
  void feed(const std::string& input, std::span<const std::int64_t> values);
  void feed(const std::string& input, std::span<const std::int32_t> values);
  void feed(const std::string& input, std::span<const std::uint8_t> values);
  void feed(const std::string& input, const BatchReader& values);

  /// Copies in the batch after the present one. One other thread may call it while `step`,
  /// `update`, `evaluate`, `forward` or `backward` runs.
  void feed_next(const std::string& input, std::span<const float> values);
  void feed_next(const std::string& input, std::span<const std::int64_t> values);
  void feed_next(const std::string& input, const BatchReader& values);
  /// Makes those inputs the present ones, and forgets all others. Returns false, and does nothing,
  /// if there are none.
  bool take_next();

  /// Goes on with another batch size, or with other input shapes, for which `graph` is the same
  /// model with the same weights. The state stays where it is, and the plans of 32 sizes are kept.
  /// Unless it `trains`, the size is planned for `evaluate` alone. If it throws, the earlier sizes
  /// and the state remain. Either way, inputs must be fed again.
  void switch_to(const Graph& graph, int batch_size, bool trains = true);

  /// Trains on what was fed, and returns the loss. With `accumulate`, the last of every so many
  /// calls updates the parameters.
  double step(const std::string& step = {});
  /// Updates the parameters from the batches accumulated so far, as at the end of an epoch. Returns
  /// whether there were any.
  bool update(const std::string& step = {});

  /// The forward pass with running statistics and no dropout. It returns the loss, if all of the
  /// loss's inputs have been fed for this batch size, and else nothing.
  std::optional<double> evaluate(const std::string& step = {});

  /// The first half of a step that pauses. It returns the sum of the step's own losses.
  double forward(const std::string& step = {});
  /// Gives the gradient of the caller's loss by the result of a layer at which a step has paused.
  void feed_gradient(const std::string& layer, std::span<const float> values);
  /// The second half. It repeats the forward pass, so that the pause holds no memory. Nothing that
  /// the pass reads may have changed meanwhile.
  void backward(const std::string& step = {});
  /// Between the two halves: adds the caller's loss to what metrics.csv and a schedule see.
  void report_loss(double loss);

  /// From the latest call that had this layer among its outputs.
  [[nodiscard]] HostTensor output(const std::string& layer);
  /// From the step's latest call, before any clipping.
  [[nodiscard]] HostTensor gradient(const std::string& parameter, const std::string& step = {});

  /// As in PyTorch's `state_dict`, with the running statistics but not the counts of batches.
  [[nodiscard]] std::vector<std::string> parameter_names() const;
  [[nodiscard]] HostTensor parameter(const std::string& name);
  void set_parameter(const std::string& name, std::span<const float> values);

  [[nodiscard]] double learning_rate(const std::string& step = {}) const;
  /// The rates of the optimizer's "groups" follow, in the proportions that it gives them.
  void set_learning_rate(double rate, const std::string& step = {});
  /// The optimizer's own rate, and then that of each of its "groups".
  [[nodiscard]] std::vector<double> learning_rates(const std::string& step = {}) const;
  void set_learning_rates(const std::vector<double>& rates, const std::string& step = {});
  /// Lets each optimizer's "schedule" set its rates, until one is set by hand. The run is meant to
  /// end after so many epochs and updates in all. Only "cosine" without "T_max" needs to know that.
  void follow_schedule(std::int64_t epochs = 0, std::int64_t steps = 0);
  /// Updates so far.
  [[nodiscard]] std::int64_t steps_done(const std::string& step = {}) const;

  /// Updates from any accumulated batches, and moves the schedules on. Returns whether the loss is
  /// the lowest so far. With `Options::out`, such weights are saved as the best.
  bool end_epoch(std::optional<double> validation_loss = {});
  [[nodiscard]] std::int64_t epochs_done() const;
  /// As `Trainer::finish`. The rows of metrics.csv are the updates of the first step that trains.
  void finish();

  /// As `Trainer::save_weights`.
  void save_weights(const std::filesystem::path& path);
  /// From a safetensors file or a checkpoint. The optimizers keep their state.
  void load_weights(const std::filesystem::path& path);
  /// The same, but takes only what fits by name and shape, and leaves the other parameters as they
  /// are. Throws InputError if nothing fits.
  WeightsReport load_matching_weights(const std::filesystem::path& path);
  /// The parameters and each step's optimizer, rate, count and accumulated batches, for
  /// `Options::resume`.
  void save_checkpoint(const std::filesystem::path& path);

 private:
  std::unique_ptr<CallerLoop> loop_;
};

}  // namespace ooc
