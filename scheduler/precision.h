#pragma once

#include "graph/program.h"
#include "scheduler/target.h"

namespace ooc {

/// For a program that `uses_bf16`: each result that `Op::allows_rounding` is kept and moved as
/// bf16, and widened again inside its readers. Sums, weights and their gradients stay fp32. On
/// tensor cores, matrix products get bf16 factors. Any other program comes back as it is.
Program with_its_precision(Program program, const Target& target);

}  // namespace ooc
