#pragma once

#include <span>

#include "scheduler/tiling.h"

namespace ooc {

/// Cuts nodes into thinner bands wherever that lets an operator with `Traits::dense_inputs` read a
/// stored result where it lies, through routing operators too, instead of gathering it.
void align_cuts(const FusedProgram& program, std::span<Split> splits);

}  // namespace ooc
