// A *stage* is a run of nodes in which none needs a sum over all the bands of another. Whatever the
// tiling, its nodes could run band by band together, and what a later stage reads must wait whole.
#pragma once

#include <vector>

#include "scheduler/fuse.h"

namespace ooc {

/// By node, from 0 up. The updates are in the last stage, though they run when they can.
std::vector<int> find_stages(const FusedProgram& program);

}  // namespace ooc
