#pragma once

#include <span>

#include "scheduler/fuse.h"
#include "scheduler/target.h"

namespace ooc {

/// The same program, with some stored results computed again so that they need not be kept or moved
/// meanwhile. Empty if there is none. They are of two kinds:
/// - Results of the forward pass, once more where the backward pass first needs them. Those are the
///   ones that are no smaller than their inputs, take at most `flops_per_byte`, and do not follow
///   straight from another of them.
/// - Those `in_each_stage`, of either pass, in every later stage that reads them.
/// With several `segments`, the forward pass is cut into that many of about one size. Of all but
/// the last, only what later ones read is kept, and the rest is of the first kind whatever it
/// costs.
std::optional<Program> with_recomputation(const FusedProgram& program, double flops_per_byte,
                                          std::span<const TensorId> in_each_stage = {},
                                          int segments = 1);

/// The results that a later stage could compute sooner than fetch. The largest gain is first.
std::vector<TensorId> cheaper_to_repeat(const FusedProgram& program, const Target& target);

/// The results that a later stage reads, and that are many times as large as what they are made
/// from.
std::vector<TensorId> expansions(const FusedProgram& program);

}  // namespace ooc
