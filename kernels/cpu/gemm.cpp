#include "kernels/cpu/gemm.h"

#include <dnnl.h>

#include <algorithm>
#include <array>
#include <limits>
#include <string>

#include "kernels/cpu/packed_gemm.h"
#include "kernels/cpu/parallel.h"
#include "ooc/error.h"

#if DNNL_CPU_THREADING_RUNTIME == DNNL_RUNTIME_OMP
// Declared here because each compiler has an omp.h of its own, which other tools cannot parse.
extern "C" void omp_set_num_threads(int count);
#endif

namespace ooc::kernels::cpu {
namespace {

constexpr std::int64_t kPackedDepth = 128;
constexpr std::int64_t kPackedColumns = 64;
constexpr std::int64_t kDeepElements = 16384;  // Of a deep product's result, at a time.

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

void multiply_shallow(const MatrixProduct& product) {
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

/// Floats would lose the later terms of a deep product, so its parts are added in double precision.
void multiply_deep(const MatrixProduct& product, std::int64_t part_depth) {
  alignas(64) std::array<float, kDeepElements> part;
  alignas(64) std::array<double, kDeepElements> sums;
  const std::int64_t elements = product.rows * product.columns;
  std::fill_n(sums.begin(), elements, 0);
  for (std::int64_t k = 0; k < product.depth; k += part_depth) {
    multiply_shallow({product.rows,
                      product.columns,
                      std::min(part_depth, product.depth - k),
                      product.a.from(0, k),
                      product.b.from(k, 0),
                      {part.data(), product.columns}});
    for (std::int64_t i = 0; i < elements; ++i) sums[i] += part[i];
  }
  for (std::int64_t i = 0; i < elements; ++i) {
    float& result = *product.c.from(i / product.columns, i % product.columns).data;
    result = static_cast<float>(product.accumulates ? result + sums[i] : sums[i]);
  }
}

struct BlockSize {
  std::int64_t height = 0;
  std::int64_t width = 0;
};

/// Few and large blocks copy least.
BlockSize packed_blocks(const MatrixProduct& product, std::int64_t batches) {
  constexpr std::int64_t kCopyCost = 24;  // Of an element, in products.
  const std::int64_t threads = thread_count();
  BlockSize best;
  std::int64_t least = std::numeric_limits<std::int64_t>::max();
  const std::int64_t fewest = ceil_div(product.columns, kBlockColumns);
  for (std::int64_t down = 1; down <= threads; ++down) {
    for (std::int64_t across = fewest; across < fewest + threads; ++across) {
      const BlockSize size{ceil_div(product.rows, down),
                           ceil_div<std::int64_t>(product.columns, 32 * across) * 32};
      const std::int64_t rounds =
          ceil_div(batches * down * ceil_div(product.columns, size.width), threads);
      const std::int64_t cost =
          rounds * (size.height * size.width + kCopyCost * (size.height + size.width));
      if (cost >= least) continue;
      least = cost;
      best = size;
    }
  }
  return best;
}

}  // namespace

void gemm(const MatrixProduct& product) {
  if (suits_packing(product)) return multiply_packed(product);
  // In a thin product over pixels, oneDNN may add each term straight to the result.
  const bool adds_one_by_one = product.a.transposed && !is_tall(product);
  const std::int64_t part_depth = adds_one_by_one ? 1024 : 8192;
  if (product.depth <= (adds_one_by_one ? kPackedDepth : part_depth))
    return multiply_shallow(product);
  const std::int64_t height = std::min(product.rows, kDeepElements / kPackedColumns);
  const std::int64_t width = kDeepElements / height / kPackedColumns * kPackedColumns;
  for (std::int64_t row = 0; row < product.rows; row += height) {
    for (std::int64_t column = 0; column < product.columns; column += width) {
      multiply_deep(
          {std::min(height, product.rows - row), std::min(width, product.columns - column),
           product.depth, product.a.from(row, 0), product.b.from(0, column),
           product.c.from(row, column), product.accumulates},
          part_depth);
    }
  }
}

void multiply(const Products& products) {
  constexpr std::int64_t kBlock = 512;
  constexpr std::int64_t kProductsPerJob = 1 << 18;
  const MatrixProduct& first = products.first;
  const bool packs = suits_packing(first);
  const BlockSize size = packs ? packed_blocks(first, Products::count(products.batches))
                               : BlockSize{ceil_div(first.rows, ceil_div(first.rows, kBlock)),
                                           std::min(first.columns, kBlock / 2)};
  const std::int64_t height = size.height;
  const std::int64_t width = size.width;
  const std::int64_t down = ceil_div(first.rows, height);
  const std::int64_t across = ceil_div(first.columns, width);
  const std::int64_t terms = Products::count(products.terms);
  const auto multiply_block = [&](std::int64_t block) {
    const std::int64_t row = block / across % down * height;
    const std::int64_t column = block % across * width;
    for (std::int64_t term = 0; term < terms; ++term) {
      const MatrixProduct p = products.at(block / across / down, term);
      const MatrixProduct part{std::min(height, p.rows - row),
                               std::min(width, p.columns - column),
                               p.depth,
                               p.a.from(row, 0),
                               p.b.from(0, column),
                               p.c.from(row, column),
                               p.accumulates};
      packs ? multiply_packed(part) : gemm(part);
    }
  };
  parallel_ranges(Products::count(products.batches) * down * across,
                  ceil_div(kProductsPerJob, height * width * first.depth * terms),
                  [&](std::int64_t begin, std::int64_t end) {
                    for (std::int64_t block = begin; block < end; ++block) multiply_block(block);
                  });
}

}  // namespace ooc::kernels::cpu
