#pragma once

#include "kernels/call.h"

namespace ooc::doctor {

/// Runs a call whose views have any strides by the CPU's kernels, which know only channels last.
void execute_repacked(const Call& call);

}  // namespace ooc::doctor
