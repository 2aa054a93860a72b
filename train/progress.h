// How far a training run has come: all that a checkpoint holds beside the tensors.
#pragma once

#include <nlohmann/json_fwd.hpp>

#include "data/subsets.h"
#include "model/rate_schedule.h"
#include "ooc/trainer.h"

namespace ooc {

/// What gives a position in an epoch its meaning.
struct EpochLayout {
  std::int64_t samples = 0;
  int batch_size = 0;
  int batches_per_step = 0;

  [[nodiscard]] std::int64_t batches() const { return (samples + batch_size - 1) / batch_size; }
  [[nodiscard]] std::int64_t steps() const {
    return (batches() + batches_per_step - 1) / batches_per_step;
  }
  friend bool operator==(const EpochLayout&, const EpochLayout&) = default;
};

struct Progress {
  std::uint64_t seed = 0;  ///< With the position, this fixes every later random draw.
  EpochLayout layout;
  std::string plan;  ///< Tells plans apart that may round differently.
  RunClock done;
  std::int64_t steps_in_epoch = 0;
  double losses_in_epoch = 0;  ///< Their sum. NaN if another client took some of those steps.
  Plateau plateau;
  std::optional<Validation> validation;  ///< The latest.
  std::optional<double> best_loss;
  std::int64_t validation_samples = 0;
  std::optional<HoldOutRule> held_out;
  /// Where the run was meant to end. Checkpoints from before `held_out` have none.
  std::optional<RunClock> end;

  [[nodiscard]] std::int64_t batches_done() const {
    return done.epochs * layout.batches() + steps_in_epoch * layout.batches_per_step;
  }
};

/// Moves on through the data, past steps that another client has taken.
void skip_to_step(Progress& progress, std::int64_t steps);

/// What every client of a session resumes from.
struct SavedSession {
  struct Step {
    std::int64_t steps = 0;
    std::int64_t batches = 0;
    int accumulated = 0;
    std::optional<double> learning_rate;
  };
  std::uint64_t seed = 0;
  std::map<std::string, Step> steps;
};

/// Also from a checkpoint that has only a trainer's position. Throws InputError.
SavedSession read_saved_session(const Fields& fields);

/// After so many steps if they are given, and else after so many epochs.
RunClock end_of_run(const Progress& progress, int epochs, std::optional<std::int64_t> steps);

/// The "trainer" of a checkpoint.
nlohmann::ordered_json position_json(const Progress& progress);

/// From a checkpoint that has a "trainer". Throws InputError.
Progress read_progress(const Fields& fields);

}  // namespace ooc
