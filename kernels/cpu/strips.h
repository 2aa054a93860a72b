// The CPU's `map` and `reduce`, apart from the functor's own loop. A nest is cut into *strips* of
// elements that lie side by side for every operand, so that loop vectorises whatever the strides.
// An operand that is broadcast or scattered goes through a small buffer.
#pragma once

#include <functional>

#include "kernels/nest.h"

namespace ooc::kernels::cpu {

/// Gets the start of the strip for each operand, and its length.
using MapStrip = std::function<void(void* const* operands, int length)>;
/// Also gets the first and the second total of each of the strip's elements.
template <class Total>
using ReduceStrip = std::function<void(Total* first, Total* second, void* const* operands, int)>;

void map_strips(Nest nest, const MapStrip& body);

/// For DoubleSum and Largest.
template <class Total>
void reduce_strips(Nest nest, const Results& results, int totals, const ReduceStrip<Total>& body);

}  // namespace ooc::kernels::cpu
