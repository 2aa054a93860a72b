#pragma once

#include <functional>
#include <span>
#include <vector>

#include "model/network.h"
#include "ooc/trainer.h"

namespace ooc {

struct ClassScore {
  int label = 0;
  std::int64_t targets = 0;  ///< How many pixels, or samples, have this label.
  double iou = 0;
  double dice = 0;
};

struct ScoreSheet {
  Validation overall;
  std::vector<ClassScore> classes;  ///< Those that occur among the targets or the predictions.
};

/// Sums up how predictions compare with their targets, over all pixels of all samples.
class Scores {
 public:
  /// Numbers that are probabilities count as two classes, unless the model `reconstructs` its
  /// input.
  Scores(OutputMeaning meaning, int channels, bool reconstructs);

  /// Whole pixels.
  void add(std::span<const float> predictions, std::span<const float> targets);

  /// `sum` replaces each total by its sum over the processes.
  void add_up(const std::function<void(std::span<double>)>& sum);

  [[nodiscard]] ScoreSheet result(double loss) const;

 private:
  struct ClassCounts {
    std::int64_t right = 0;
    std::int64_t either = 0;  // Predicted, or wanted, or both.
    std::int64_t wanted = 0;
  };

  void count(int predicted, int wanted);
  void add_labels(std::span<const float> predictions, std::span<const float> labels);

  OutputMeaning meaning_;
  int channels_;
  std::vector<ClassCounts> classes_;  // Empty for plain numbers.
  double squared_error_ = 0;
  std::int64_t counted_ = 0;
};

}  // namespace ooc
