#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>

#include "ooc/graph.h"
#include "ooc/options.h"
#include "ooc/plan.h"

namespace ooc {

/// How the model does on the validation data. Which of the measures it has depends on the target.
struct Validation {
  double loss = 0;
  std::optional<double> accuracy;
  std::optional<double> mean_iou;
  std::optional<double> psnr;  ///< In decibels, for a peak of 1.
};

struct StepResult {
  std::int64_t step = 0;   ///< Counts from 1.
  std::int64_t epoch = 0;  ///< Counts from 1.
  double loss = 0;
  double seconds = 0;  ///< Wall time, including any wait for data, but not validation.
  double learning_rate = 0;
  std::optional<Validation> validation;  ///< After an epoch's last step, if there is such data.
  bool is_best = false;                  ///< Whether its loss is the lowest so far.
};

/// Trains a graph on its data, inside the budgets. Use one from one thread at a time.
class Trainer {
 public:
  /// Plans, checks the samples, reserves all memory and disk, and sets the weights, so that bad
  /// input is found here and not in a later step. Throws InputError, BudgetError or RunError.
  explicit Trainer(const Graph& graph, const Options& options = {});
  Trainer(Trainer&& other) noexcept;
  Trainer& operator=(Trainer&& other) noexcept;
  ~Trainer();

  [[nodiscard]] const PlanSummary& summary() const;

  /// `Options::steps`, or else the steps in the graph's epochs. `step` may be called more often
  /// than that.
  [[nodiscard]] std::int64_t planned_steps() const;
  /// With those before the checkpoint that it resumed from.
  [[nodiscard]] std::int64_t steps_done() const;

  /// One optimizer update on the next batch, or on as many as the graph accumulates. If a loss or
  /// the norm for clipping is not finite it throws RunError, and the weights are as they were
  /// before the call.
  StepResult step();

  /// Writes a safetensors file that PyTorch's `load_state_dict` takes, or, to a path that ends
  /// in ".onnx", the imported model with the current weights. An existing file is replaced only
  /// once the new one is whole. Throws RunError if a weight is not finite.
  void save_weights(const std::filesystem::path& path);

  /// Writes all that `Options::resume` needs to go on with the same results, with the same care.
  void save_checkpoint(const std::filesystem::path& path);

  /// With `Options::out`: saves the weights, a checkpoint and the report there. Steps may follow.
  void finish();

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace ooc
