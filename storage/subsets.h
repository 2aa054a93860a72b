// Orders and parts of a data set.
#pragma once

#include "graph/random.h"
#include "storage/dataset.h"

namespace ooc {

/// Not std::shuffle, whose result differs between standard libraries.
void shuffle(std::span<std::int64_t> samples, const Random& random);

struct DataSplit {
  std::unique_ptr<Dataset> train;
  std::unique_ptr<Dataset> validation;  ///< May be null.
};

/// Sets aside a share of at least one sample, and always the same ones, whatever the run's seed.
/// The set needs two samples. Only one of the parts may be read at a time.
DataSplit hold_out(std::unique_ptr<Dataset> whole, double share);

}  // namespace ooc
