#pragma once

#include <memory>

#include "graph/shape.h"
#include "graph/weight_source.h"
#include "model/model.h"

namespace ooc {

/// A source in PyTorch's order, as one in the order of `shape`. Only a filter's differ.
std::shared_ptr<const WeightSource> in_stored_order(std::shared_ptr<const WeightSource> source,
                                                    const Shape& shape);

/// Reads a source's elements as floats.
Transfer floats_of(std::shared_ptr<const WeightSource> source);

}  // namespace ooc
