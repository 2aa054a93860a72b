#pragma once

#include "scheduler/fuse.h"

namespace ooc {

/// The same program, with some stored results of the forward pass computed again where the backward
/// pass first needs them, so that they need not be kept or moved meanwhile. Those are the ones that
/// are no smaller than their inputs, take at most `flops_per_byte`, and do not follow straight from
/// another of them. Empty if there is none.
std::optional<Program> with_recomputation(const FusedProgram& program, double flops_per_byte);

}  // namespace ooc
