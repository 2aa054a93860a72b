// Orders and parts of a data set.
#pragma once

#include "base/random.h"
#include "data/dataset.h"

namespace ooc {

/// Not std::shuffle, whose result differs between standard libraries.
void shuffle(std::span<std::int64_t> samples, const Random& random);

/// Which samples are held out for validation. Each has a key from 0 to below 1, which depends on
/// its name alone, so neither the seed nor the other samples move it.
struct HoldOutRule {
  /// For a new run: the samples with the lowest keys.
  static HoldOutRule by_name(const Dataset& whole, double share);
  /// The split of the runs whose checkpoints hold no rule.
  static HoldOutRule by_position(const Dataset& whole, double share);
  /// How many samples those two hold out.
  static std::int64_t count(std::int64_t samples, double share);

  [[nodiscard]] bool holds(double key) const;

  double share = 0;  ///< As the graph gives it.
  /// Samples with a lower key are held out. It is 0 unless they are too many to list: with a list,
  /// a trained sample that is renamed can never be held out.
  double bound = 0;
  std::vector<double> keys;  ///< Of held-out samples. Sorted.
};

struct DataSplit {
  std::unique_ptr<Dataset> train;
  std::unique_ptr<Dataset> validation;  ///< May be null.
  std::optional<HoldOutRule> rule;      ///< If the second is a share of the first.
};

/// A part with no samples is null. Only one of the parts may be read at a time.
DataSplit hold_out(std::unique_ptr<Dataset> whole, HoldOutRule rule);

}  // namespace ooc
