// What the host reads back after a plan has run.
#pragma once

#include "runtime/engine.h"

namespace ooc {

float read_scalar(const Engine& engine, const char* output, int slot);

/// After a training batch or an update. Throws RunError if it was left out for not being finite.
void require_open_gate(const Engine& engine, int slot, std::int64_t step);

/// After a training batch. Throws RunError likewise.
float checked_loss(const Engine& engine, int slot, std::int64_t step);

}  // namespace ooc
