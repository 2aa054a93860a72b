#pragma once

#include "kernels/products.h"

namespace ooc::kernels::cpu {

/// Runs on the calling thread only: the callers divide the work.
void gemm(const MatrixProduct& product);

/// On all cores.
void multiply(const Products& products);

}  // namespace ooc::kernels::cpu
