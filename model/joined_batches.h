#pragma once

#include "graph/program.h"

namespace ooc {

/// Makes a forward pass run on `count` batches, which lie one after the other in its inputs. Each
/// node runs for all of them before the next starts, so one pass over the weights serves them all.
/// Returns the sum of their losses. No node may write state or an output.
TensorId join_batches(Program& program, TensorId loss, int count);

}  // namespace ooc
