#pragma once

// Finds the band in an attention mask, so that blocks of scores outside it can be skipped.

#include <optional>

#include "model/trace/trace.h"

namespace ooc {

/// Whether a score counts for nothing once this is added to it, as with the lowest float.
constexpr bool hides_score(float addend) { return addend <= -1e30F; }

struct SplitMask {
  Band band;
  std::optional<TraceId> rest;  ///< Still to be added inside the band.
};

/// Knows causal and sliding-window masks as constants and as comparisons of positions, also where
/// they are joined with others. Any other mask is all `rest`.
SplitMask split_mask(Trace& trace, TraceId mask, std::int64_t queries, std::int64_t keys);

}  // namespace ooc
