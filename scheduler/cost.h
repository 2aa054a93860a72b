// The cost model: how long launches and transfers take on a Target.
#pragma once

#include "scheduler/launches.h"
#include "scheduler/stream.h"
#include "scheduler/target.h"

namespace ooc {

/// The call needs no addresses.
Effort launch_effort(const Target& target, const Call& call);
Effort launch_effort(const Target& target, const Launch& launch);

double compute_seconds(const Target& target, const Effort& effort);

struct TaskGraph;
/// Of a task on either stream.
double task_seconds(const Target& target, const TaskGraph& graph, int task);
/// What a task on the network stream sends to the other processes.
Bytes sent_bytes(const TaskGraph& graph, int task);

/// `requests` is the number of separate runs of bytes, which matters on a disk.
double transfer_seconds(const Target& target, Stream stream, Bytes bytes, std::int64_t requests);

// Rough figures for a node that is not yet cut, by which the search ranks what to try.
Effort whole_effort(const Node& node);
/// To upload all that its tasks read.
double fetch_seconds(const Target& target, const FusedProgram& program, const Node& node);

}  // namespace ooc
