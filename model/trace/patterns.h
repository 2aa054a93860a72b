#pragma once

// Finds the operators that models spell out in several operations. Each function adds the operator
// and returns it, or else returns nothing. What it replaces is dropped unless something reads it.

#include <optional>

#include "model/trace/trace.h"

namespace ooc {

/// SiLU and the GELUs in any spelling, a gated product, an RMS norm, the weight and the bias of a
/// norm, and the rotary embedding. It does not try the operands in the other order.
std::optional<TraceId> match_combination(Trace& trace, traced::Combine kind, TraceId a, TraceId b);

/// Attention, if `shares` is a softmax of scaled and masked products, with or without dropout.
std::optional<TraceId> match_attention(Trace& trace, TraceId shares, TraceId v, const Dims& result);

}  // namespace ooc
