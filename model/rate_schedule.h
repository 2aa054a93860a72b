// The learning rate as a function of how far training has come.
#pragma once

#include <cstdint>
#include <optional>

#include "base/fields.h"

namespace ooc {

/// What a plateau schedule remembers.
struct Plateau {
  double factor = 1;  ///< On the optimizer's own rate.
  std::optional<double> best_loss;
  int idle_epochs = 0;
  int cooldown_left = 0;
};

struct RunClock {
  std::int64_t steps = 0;  ///< Done.
  std::int64_t epochs = 0;
};

class RateSchedule {
 public:
  /// Reads "lr", "schedule" and each group's "lr". Throws InputError.
  explicit RateSchedule(const Fields& optimizer);

  /// For the step that follows `now`, in a run that is meant to last until `end`: the optimizer's
  /// own rate, and then that of each group.
  [[nodiscard]] std::vector<double> rates(RunClock now, RunClock end, const Plateau& plateau) const;
  /// The same with no schedule.
  [[nodiscard]] const std::vector<double>& base_rates() const { return base_rates_; }
  /// Those, scaled so that the first is `rate`.
  [[nodiscard]] std::vector<double> in_proportion_to(double rate) const;
  [[nodiscard]] bool is_given() const { return is_given_; }

  /// Whether the rates depend on where the run ends.
  [[nodiscard]] bool spans_the_run() const { return kind_ == Kind::cosine && period_ == 0; }

  [[nodiscard]] bool can_end_at(RunClock end) const {
    return !spans_the_run() || (counts_steps_ ? end.steps : end.epochs) > 0;
  }

  void end_epoch(double loss, Plateau& plateau) const;

 private:
  enum class Kind { warmup, step, cosine, plateau };

  [[nodiscard]] double scheduled(double rate, RunClock now, RunClock end,
                                 const Plateau& plateau) const;

  bool is_given_;
  Kind kind_ = Kind::warmup;
  std::vector<double> base_rates_;
  double least_rate_ = 0;
  int warmup_steps_ = 0;
  bool counts_steps_ = false;
  int period_ = 0;  // In steps or epochs. 0 for the whole run.
  double decay_ = 1;
  double threshold_ = 0;
  int cooldown_ = 0;
};

}  // namespace ooc
