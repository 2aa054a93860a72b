// What several processes settle before they plan, and check afterwards.
#pragma once

#include "model/network.h"
#include "runtime/backend.h"
#include "runtime/processes.h"
#include "scheduler/planner.h"

namespace ooc {

/// By `Options::shares`, or else by the speeds of the processes' devices. `count` may be that of a
/// group which is only planned for. Throws InputError.
Division choose_division(ProcessGroup& processes, int count, const OpenBackend& backend,
                         const Options& options);

/// Connects the cards by NCCL if each process has one of its own. Returns what will carry messages.
std::string connect_devices(ProcessGroup& processes, Device& device);

void set_network(Target& target, const ProcessGroup& processes, const Options& options);

/// For the programs of whole batches. Throws InputError.
void require_same_programs(ProcessGroup& processes, std::span<const Program> programs);
/// That all plans have the same messages in the same order.
void require_same_messages(ProcessGroup& processes, std::span<const Plan> plans);

/// The host memory through which a divided program's messages pass.
Bytes message_staging_bytes(const Program& program);

Bytes optimizer_bytes(std::span<const StateSpec> state, const Division& division);

}  // namespace ooc
