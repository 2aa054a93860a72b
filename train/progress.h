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

/// What any loop that has epochs keeps of them.
struct EpochState {
  RunClock done;
  std::int64_t steps_in_epoch = 0;
  double losses_in_epoch = 0;  ///< Their sum. NaN if another client took some of those steps.
  Plateau plateau;
  std::optional<double> best_loss;

  void add_step(double loss) {
    ++done.steps;
    ++steps_in_epoch;
    losses_in_epoch += loss;
  }
  /// Returns whether this validation loss is the lowest so far.
  bool compare_with_best(double loss);
  /// The schedule sees the validation loss if there is one, and else the epoch's mean loss.
  void end_epoch(const RateSchedule& schedule, std::optional<double> validation_loss);
  void forget_best() {
    best_loss.reset();
    plateau.best_loss.reset();
  }
};

nlohmann::ordered_json epochs_json(const EpochState& state);
/// Throws InputError.
EpochState read_epochs(const Fields& fields);

/// A Trainer's position in its data.
struct Progress : EpochState {
  std::uint64_t seed = 0;  ///< With the position, this fixes every later random draw.
  EpochLayout layout;
  std::string plan;                      ///< Tells plans apart that may round differently.
  std::optional<Validation> validation;  ///< The latest.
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
    std::vector<double> rates;  ///< The optimizer's, and then each group's. It may be empty.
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
