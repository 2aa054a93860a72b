// A state tensor as a whole, whatever each of several processes holds of it. See `Spread`.
#pragma once

#include "model/network.h"
#include "runtime/engine.h"

namespace ooc {

/// Takes this process's part of consecutive elements, which it may change.
void write_state(const Engine& engine, const StateSpec& spec, std::int64_t first,
                 std::span<float> values);

/// Unless the tensor is whole in each process, all must call this together.
void read_state(const Engine& engine, const StateSpec& spec, std::int64_t first,
                std::span<float> values);

}  // namespace ooc
