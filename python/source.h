#pragma once

#include <memory>

#include "graph/weight_source.h"

namespace ooc::python {

/// What Python holds of a WeightSource.
struct Source {
  std::shared_ptr<const WeightSource> elements;
};

}  // namespace ooc::python
