// Data parallelism as a pass: from the program for a whole batch to that of one process.
#pragma once

#include "graph/division.h"
#include "graph/program.h"

namespace ooc {

/// The first axis of the program's inputs.
int batch_size_of(const Program& program);

/// Together, the processes' programs compute what `whole` does, to rounding. Each runs the nodes
/// that work sample by sample on its own samples, and exchanges whatever is summed over them. A
/// node that mixes samples in any other way runs whole in every process.
///
/// Inputs and outputs hold the process's share, or room for one sample if it has none. The loss
/// and the gate are those of the whole batch. State is held as its `Spread` says.
Program divide(const Program& whole, const Division& division);

}  // namespace ooc
