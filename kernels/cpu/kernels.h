// The CPU backend's arithmetic, as the runtime sees it.
#pragma once

#include <vector>

#include "kernels/call.h"

namespace ooc::kernels::cpu {

/// Runs the call to its end, on all cores.
void execute(const Call& call);

/// Of every operator that has a kernel, on any backend.
std::vector<std::string_view> kernel_names();

/// The rule for `Target::extra_scratch`.
Bytes extra_scratch(const Op& op, Regions regions, Bytes tile_bytes);

/// See Target::runs_whole.
bool runs_whole(const Op& op, Regions regions, Bytes tile_bytes);

/// See Target::effort.
Effort effort(const Call& call, Regions regions);

}  // namespace ooc::kernels::cpu
