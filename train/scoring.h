#pragma once

#include "data/image.h"
#include "data/loader.h"
#include "ooc/trainer.h"
#include "train/job.h"
#include "train/scores.h"

namespace ooc {

/// Thumbnails of one sample.
struct Preview {
  std::optional<Image> input;
  Image target;
  Image prediction;
};

/// Runs the model as it predicts, over samples in their own order. It changes no state. No other
/// loader may be at work meanwhile.
class Scoring {
 public:
  Scoring(ScoringJob job, const Model& model, Dataset& samples, Engine& engine);

  /// The job must be one for validation. `on_batch` is told how many samples are done.
  ScoreSheet score(const std::function<void(std::int64_t)>& on_batch = {});

  /// Of the first few samples, from no more than `batches`. Empty unless the results are images.
  std::vector<Preview> previews(std::int64_t batches);

 private:
  /// Runs the first `batches`, and calls visit(batch) after each.
  void run(std::int64_t batches, const std::function<void(Batch)>& visit);
  [[nodiscard]] Preview preview(int row, int slot) const;

  ScoringJob job_;
  std::vector<InputSpec> read_inputs_;  // By the layers.
  Dataset& samples_;
  std::vector<InputSpec> inputs_;
  Engine& engine_;
};

}  // namespace ooc
