#include "model/rate_schedule.h"

#include <algorithm>
#include <climits>
#include <cmath>
#include <numbers>

#include "model/layers/parts.h"
#include "model/parameter_groups.h"

namespace ooc {

RateSchedule::RateSchedule(const Fields& optimizer) : is_given_(optimizer.has("schedule")) {
  constexpr Bounds kCount{0, INT_MAX};
  constexpr Bounds kLength{1, INT_MAX};
  const ParameterGroups groups(optimizer);
  for (const Fields& group : groups.settings()) base_rates_.push_back(read_learning_rate(group));
  if (!is_given_) return;
  const Fields fields = optimizer.object("schedule");
  kind_ = static_cast<Kind>(fields.choice("op", {"warmup", "step", "cosine", "plateau"}));
  switch (kind_) {
    case Kind::warmup:
      fields.allow_only({"op", "warmup_steps"});
      static_cast<void>(fields.integer("warmup_steps", kCount));
      break;
    case Kind::step:
      fields.allow_only({"op", "warmup_steps", "interval", "step_size", "gamma"});
      period_ = fields.integer("step_size", kLength);
      decay_ = fields.number("gamma", kFraction, 0.1);
      break;
    case Kind::cosine:
      fields.allow_only({"op", "warmup_steps", "interval", "T_max", "eta_min"});
      period_ = fields.integer("T_max", kLength, 0);
      least_rate_ = fields.number("eta_min", kNonNegative, 0);
      break;
    case Kind::plateau:
      fields.allow_only(
          {"op", "warmup_steps", "factor", "patience", "threshold", "cooldown", "min_lr"});
      decay_ = fields.number("factor", kFraction, 0.1);
      period_ = fields.integer("patience", kCount, 10);
      threshold_ = fields.number("threshold", kFraction, 1e-4);
      cooldown_ = fields.integer("cooldown", kCount, 0);
      least_rate_ = fields.number("min_lr", kNonNegative, 0);
      break;
  }
  warmup_steps_ = fields.integer("warmup_steps", kCount, 0);
  counts_steps_ = fields.choice("interval", {"epoch", "step"}, "epoch") == 1;
}

std::vector<double> RateSchedule::rates(RunClock now, RunClock end, const Plateau& plateau) const {
  std::vector<double> rates = base_rates_;
  for (double& rate : rates) rate = scheduled(rate, now, end, plateau);
  return rates;
}

std::vector<double> RateSchedule::in_proportion_to(double rate) const {
  const double base = base_rates_.front();
  std::vector<double> rates = base_rates_;
  for (double& group : rates) {
    if (group == base || base > 0) group = group == base ? rate : group * (rate / base);
  }
  return rates;
}

double RateSchedule::scheduled(double rate, RunClock now, RunClock end,
                               const Plateau& plateau) const {
  const std::int64_t time = counts_steps_ ? now.steps : now.epochs;
  if (kind_ == Kind::step) {
    const std::int64_t decays = time / period_;
    rate *= std::pow(decay_, decays);
  } else if (kind_ == Kind::cosine) {
    const std::int64_t whole_run =
        std::max<std::int64_t>(counts_steps_ ? end.steps : end.epochs, 1);
    const double share =
        static_cast<double>(time) / static_cast<double>(period_ > 0 ? period_ : whole_run);
    rate =
        std::lerp(least_rate_, rate, (1 + std::cos(std::numbers::pi * std::min(share, 1.0))) / 2);
  } else if (kind_ == Kind::plateau) {
    rate = std::max(rate * plateau.factor, std::min(least_rate_, rate));
  }
  return now.steps < warmup_steps_ ? rate * static_cast<double>(now.steps + 1) / warmup_steps_
                                   : rate;
}

void RateSchedule::end_epoch(double loss, Plateau& plateau) const {
  if (kind_ != Kind::plateau) return;
  ++plateau.idle_epochs;
  if (!plateau.best_loss || loss < *plateau.best_loss * (1 - threshold_)) {
    plateau.best_loss = loss;
    plateau.idle_epochs = 0;
  }
  if (plateau.cooldown_left > 0) {
    --plateau.cooldown_left;
    plateau.idle_epochs = 0;
  }
  if (plateau.idle_epochs > period_) {
    plateau.factor *= decay_;
    plateau.cooldown_left = cooldown_;
    plateau.idle_epochs = 0;
  }
}

}  // namespace ooc
