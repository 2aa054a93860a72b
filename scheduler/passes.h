// Cuts a program in two, for a caller who does something else between the two passes.
#pragma once

#include <span>

#include "graph/program.h"
#include "scheduler/target.h"

namespace ooc {

struct Passes {
  Program forward;
  Program backward;
  /// Outputs of the one and inputs of the other, in the order in which they are computed.
  std::vector<Tensor> saved;
};

/// The backward pass writes the `gradients`, and the forward pass all else. Only what a single plan
/// would store is saved, and in the same precision. The backward pass computes the rest again.
Passes split_into_passes(Program whole, std::span<const TensorId> gradients, const Target& target);

}  // namespace ooc
