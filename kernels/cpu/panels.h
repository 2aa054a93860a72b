// A matrix product that copies neither operand. A library's GEMM repacks both on every call, which
// costs a third of the time at the sizes that convolutions multiply.
#pragma once

#include "kernels/matrix.h"

namespace ooc::kernels::cpu {

/// One cache line.
inline constexpr int kPanelColumns = 16;

enum class VectorWidth { bits128, bits256, bits512 };

/// The widest that this CPU has.
VectorWidth best_vector_width();

/// `product.b` is not transposed, and is the first of several *panels* of kPanelColumns columns,
/// `panel_stride` elements apart. The last is read in full. Runs on the calling thread.
/// A width above the best is made up of narrower vectors, so that any CPU can test it.
void multiply_panels(const MatrixProduct& product, std::int64_t panel_stride,
                     VectorWidth width = best_vector_width());

/// Sets `to` to the transpose of `from`, which has these rows and columns, or `adds` that to it.
/// Neither is marked as transposed.
void copy_transposed(Matrix from, std::int64_t rows, std::int64_t columns, Matrix to, bool adds);

}  // namespace ooc::kernels::cpu
