#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "ooc/graph.h"
#include "ooc/options.h"
#include "ooc/plan.h"

namespace ooc {

class Prediction;

/// Runs a trained graph over any number of samples, inside the budgets, and writes its results.
/// Use one from one thread at a time.
class Predictor {
 public:
  /// `inputs` is one HDF5 file, or image files, folders and patterns with `*`. If the layers read
  /// several inputs, it has one pattern for each. `output` is an HDF5 file if it ends in ".h5", and
  /// otherwise a folder for PNG files. The weights come from `Options::weights`, or else
  /// from the imported model. Throws InputError, BudgetError or RunError.
  Predictor(const Graph& graph, const std::vector<std::string>& inputs,
            const std::filesystem::path& output, const Options& options);
  Predictor(Predictor&& other) noexcept;
  Predictor& operator=(Predictor&& other) noexcept;
  ~Predictor();

  /// Of one batch of the largest samples.
  [[nodiscard]] const PlanSummary& summary() const;

  [[nodiscard]] std::int64_t samples() const;
  [[nodiscard]] std::int64_t samples_done() const;

  /// Predicts one batch, or does nothing if all are done. Results are written while the next batch
  /// runs, and the output is whole once the last call returns.
  void step();

 private:
  std::unique_ptr<Prediction> prediction_;
};

}  // namespace ooc
