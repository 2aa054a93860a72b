#include "kernels/cpu/gemm.h"

#include <dnnl.h>

#include <algorithm>
#include <array>
#include <string>

#include "kernels/cpu/panels.h"
#include "ooc/error.h"

#if DNNL_CPU_THREADING_RUNTIME == DNNL_RUNTIME_OMP
// Declared here because each compiler has an omp.h of its own, which other tools cannot parse.
extern "C" void omp_set_num_threads(int count);
#endif

namespace ooc::kernels::cpu {
namespace {

constexpr std::int64_t kPackedDepth = 128;
constexpr std::int64_t kPackedColumns = 64;

void pack_panel(Matrix b, std::int64_t depth, std::int64_t columns, float* panel) {
  if (columns < kPanelColumns) std::fill_n(panel, depth * kPanelColumns, 0.0F);
  for (std::int64_t k = 0; k < depth; ++k, panel += kPanelColumns) {
    if (!b.transposed && columns >= kPanelColumns) {
      std::copy_n(b.from(k, 0).data, kPanelColumns, panel);
      continue;
    }
    for (int j = 0; j < std::min<std::int64_t>(columns, kPanelColumns); ++j)
      panel[j] = *b.from(k, j).data;
  }
}

/// Copies b into panels, a part at a time, and leaves a where it is.
void multiply_packing_b(const MatrixProduct& product) {
  alignas(64) std::array<float, kPackedDepth * kPackedColumns> panels;
  for (std::int64_t k = 0; k < product.depth; k += kPackedDepth) {
    const std::int64_t depth = std::min(kPackedDepth, product.depth - k);
    for (std::int64_t column = 0; column < product.columns; column += kPackedColumns) {
      const std::int64_t columns = std::min(kPackedColumns, product.columns - column);
      for (std::int64_t j = 0; j < columns; j += kPanelColumns) {
        pack_panel(product.b.from(k, column + j), depth, columns - j, &panels[j * depth]);
      }
      multiply_panels({product.rows,
                       columns,
                       depth,
                       product.a.from(0, k),
                       {panels.data(), kPanelColumns},
                       product.c.from(0, column),
                       product.accumulates || k > 0},
                      depth * kPanelColumns);
    }
  }
}

/// Whether there are enough rows to pay for copying b. oneDNN transposes faster.
bool is_tall(const MatrixProduct& product) {
  return product.rows >= (product.b.transposed ? 512 : 48) && product.columns >= kPanelColumns / 2;
}

}  // namespace

void gemm(const MatrixProduct& product) {
  if (is_tall(product)) return multiply_packing_b(product);
#if DNNL_CPU_THREADING_RUNTIME == DNNL_RUNTIME_OMP
  omp_set_num_threads(1);  // Per thread. Otherwise OpenMP's pool competes with oneTBB's.
#endif
  const auto& [rows, columns, depth, a, b, c, accumulates] = product;
  const dnnl_status_t status =
      dnnl_sgemm(a.transposed ? 'T' : 'N', b.transposed ? 'T' : 'N', rows, columns, depth, 1,
                 a.data, a.pitch, b.data, b.pitch, accumulates ? 1 : 0, c.data, c.pitch);
  if (status != dnnl_success) {
    throw RunError("oneDNN's sgemm failed with status " + std::to_string(status));
  }
}

}  // namespace ooc::kernels::cpu
