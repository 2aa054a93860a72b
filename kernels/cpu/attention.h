#pragma once

#include "graph/ops/attention.h"
#include "kernels/call.h"

namespace ooc::kernels::cpu {

/// A mask's gradient is left to the operator's parts.
inline bool has_kernel(const Attention& op) {
  return op.pass != Attention::Pass::backward_with_mask;
}

/// On all cores. A block of scores stays in the cache from its product to its last use.
void attend(const Attention& op, const Call& call);

}  // namespace ooc::kernels::cpu
