#pragma once

// A matrix product for large operands. A block of b is packed once and stays in the second cache,
// while a few rows of a at a time pass through the first.

#include "kernels/cpu/panels.h"

namespace ooc::kernels::cpu {

/// Of the block of b. A product of at most so many columns reads a only once.
inline constexpr std::int64_t kBlockColumns = 384;

/// Whether the product is thick enough in each direction to pay for the copies.
bool suits_packing(const MatrixProduct& product);

/// Runs on the calling thread. The bits do not depend on how rows and columns are divided.
void multiply_packed(const MatrixProduct& product, VectorWidth width = best_vector_width());

}  // namespace ooc::kernels::cpu
