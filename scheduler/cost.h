// The cost model: how long launches and transfers take on a Target.
#pragma once

#include "scheduler/stream.h"
#include "scheduler/target.h"

namespace ooc {

/// `scratch_bytes` is what the kernel is given.
Effort launch_effort(const Target& target, const Op& op, Regions regions, Bytes scratch_bytes);

double compute_seconds(const Target& target, const Effort& effort);

/// `requests` is the number of separate runs of bytes, which matters on a disk.
double transfer_seconds(const Target& target, Stream stream, Bytes bytes, std::int64_t requests);

}  // namespace ooc
