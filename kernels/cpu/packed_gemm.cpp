#include "kernels/cpu/packed_gemm.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <memory>
#include <span>

#include "base/bytes.h"
#include "kernels/cpu/parallel.h"

namespace ooc::kernels::cpu {
namespace {

constexpr std::int64_t kBlockDepth = 288;
constexpr std::int64_t kGroupRows = 48;  // Of a, packed together. They fill whole cache lines.

struct alignas(64) Packed {
  std::array<float, kBlockDepth * kBlockColumns> b;
  std::array<float, kBlockDepth * kGroupRows> a;
};

/// What is needed next comes from memory a cache line at a time, between the terms of a tile. In
/// bursts, it would stall the arithmetic.
constexpr int kTermsPerLine = 4;
using Lines = std::array<const float*, kBlockDepth / kTermsPerLine>;

/// Goes through the cache lines of a block, as it lies in memory.
struct LineWalk {
  Matrix block;
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  std::int64_t row = 0;
  std::int64_t column = 0;

  /// Returns the end of what it has listed.
  Lines::iterator list(Lines::iterator next, Lines::iterator end) {
    for (; next != end && row < rows; ++next) {
      *next = block.data + row * block.pitch + column;
      column += kPanelColumns;
      if (column < columns) continue;
      column = 0;
      ++row;
    }
    return next;
  }
};

/// kRows rows by kVectors vectors of the result stay in registers.
template <int kLanes, int kRows, int kVectors>
class PackedProduct {
 public:
  static void run(const MatrixProduct& whole, Packed& packed) {
    const std::int64_t depth = ceil_div(whole.depth, ceil_div(whole.depth, kBlockDepth));
    const std::int64_t across = ceil_div(whole.columns, kBlockColumns);
    const std::int64_t width = ceil_div(whole.columns, across * kColumns) * kColumns;
    for (std::int64_t column = 0; column < whole.columns; column += width) {
      for (std::int64_t k = 0; k < whole.depth; k += depth) {
        run_block({whole.rows, std::min(width, whole.columns - column),
                   std::min(depth, whole.depth - k), whole.a.from(0, k), whole.b.from(k, column),
                   whole.c.from(0, column), whole.accumulates || k > 0},
                  packed);
      }
    }
  }

 private:
  static constexpr std::int64_t kColumns = std::int64_t{kLanes} * kVectors;
  struct Vector {
    float lanes [[gnu::vector_size(kLanes * sizeof(float))]];
  };
  using Sums = std::array<std::array<Vector, kVectors>, kRows>;

  /// Lays `count` columns of m out as panels of kWidth, the last filled up with zeros.
  template <std::int64_t kWidth>
  static void pack(Matrix m, std::int64_t depth, std::int64_t count, float* panels) {
    const std::int64_t whole = count / kWidth * kWidth;
    if (whole < count) std::fill_n(panels + whole * depth, depth * kWidth, 0.0F);
    for (std::int64_t j = 0; m.transposed && j < count; j += kWidth) {
      copy_transposed(m.from(0, j).transpose(), std::min(kWidth, count - j), depth,
                      {panels + j * depth, kWidth}, false);
    }
    for (std::int64_t k = 0; !m.transposed && k < depth; ++k) {
      const float* const row = m.data + k * m.pitch;
      for (std::int64_t j = 0; j < count; j += kPanelColumns)
        __builtin_prefetch(row + 6 * m.pitch + j);
      for (std::int64_t j = 0; j < whole; j += kWidth)
        std::memcpy(panels + j * depth + k * kWidth, row + j, kWidth * sizeof(float));
      std::copy(row + whole, row + count, panels + whole * depth + k * kWidth);
    }
  }

  static void run_block(const MatrixProduct& block, Packed& packed) {
    pack<kColumns>(block.b, block.depth, block.columns, packed.b.data());
    const std::int64_t group = block.a.transposed ? kGroupRows : kRows;
    for (std::int64_t row = 0; row < block.rows; row += group) {
      MatrixProduct part = block;
      part.rows = std::min(group, block.rows - row);
      part.a = block.a.from(row, 0);
      part.c = block.c.from(row, 0);
      if (block.a.transposed) {
        pack<kRows>(part.a.transpose(), part.depth, part.rows, packed.a.data());
        run_rows<1, kRows>(part, packed);
        continue;
      }
      for (std::int64_t i = 0; i < kRows; ++i)  // Spare rows repeat the last.
        std::copy_n(part.a.from(std::min(i, part.rows - 1), 0).data, part.depth,
                    &packed.a[i * kBlockDepth]);
      run_rows<kBlockDepth, 1>(part, packed);
    }
  }

  /// The two steps lead through the packed a.
  template <std::int64_t kDown, std::int64_t kAcross>
  static void run_rows(const MatrixProduct& part, const Packed& packed) {
    LineWalk next = part.a.transposed ? LineWalk{part.a.from(kGroupRows, 0), part.depth, kGroupRows}
                                      : LineWalk{part.a.from(kRows, 0), kRows, part.depth};
    const std::int64_t tiles =
        ceil_div(part.columns, kColumns) * ceil_div<std::int64_t>(part.rows, kRows);
    const std::int64_t share =
        ceil_div(next.rows * ceil_div<std::int64_t>(next.columns, kPanelColumns), tiles);
    for (std::int64_t row = 0; row < part.rows; row += kRows) {
      for (std::int64_t column = 0; column < part.columns; column += kColumns) {
        const MatrixProduct tile{std::min<std::int64_t>(kRows, part.rows - row),
                                 std::min(kColumns, part.columns - column),
                                 part.depth,
                                 {},
                                 {},
                                 part.c.from(row, column),
                                 part.accumulates};
        Lines lines;
        lines.fill(packed.a.data());
        LineWalk{tile.c, tile.rows, tile.columns}.list(
            next.list(lines.begin(), lines.begin() + std::min(share, std::ssize(lines) / 2)),
            lines.end());
        multiply_tile<kDown, kAcross>(&packed.a[row * part.depth], &packed.b[column * part.depth],
                                      tile, lines);
      }
    }
  }

  template <std::int64_t kDown, std::int64_t kAcross>
  static void multiply_tile(const float* a, const float* b, const MatrixProduct& tile,
                            const Lines& lines) {
    Sums sums{};
    const auto add_term = [&] {
      std::array<Vector, kVectors> factors;
#pragma GCC unroll 16
      for (int v = 0; v < kVectors; ++v) {
        std::memcpy(&factors[v].lanes, b + v * kLanes, sizeof(Vector));
      }
#pragma GCC unroll 16
      for (int row = 0; row < kRows; ++row) {
#pragma GCC unroll 16
        for (int v = 0; v < kVectors; ++v) sums[row][v].lanes += a[row * kDown] * factors[v].lanes;
      }
      a += kAcross;
      b += kColumns;
    };
    for (const float* line : std::span(lines).first(tile.depth / kTermsPerLine)) {
      __builtin_prefetch(line, 0, 2);
#pragma GCC unroll 4
      for (int term = 0; term < kTermsPerLine; ++term) add_term();
    }
    for (std::int64_t left = tile.depth % kTermsPerLine; left > 0; --left) add_term();

    alignas(64) std::array<float, kRows * kColumns> edge;
    const bool is_whole = tile.rows == kRows && tile.columns == kColumns;
    const Matrix to = is_whole ? tile.c : Matrix{edge.data(), kColumns};
#pragma GCC unroll 16
    for (int row = 0; row < kRows; ++row) {
#pragma GCC unroll 16
      for (int v = 0; v < kVectors; ++v) {
        float* const place = to.data + row * to.pitch + v * kLanes;
        Vector old{};
        if (is_whole && tile.accumulates) std::memcpy(&old.lanes, place, sizeof old);
        old.lanes += sums[row][v].lanes;
        std::memcpy(place, &old.lanes, sizeof old);
      }
    }
    if (!is_whole) store_edge(edge.data(), tile);
  }

  static void store_edge(const float* edge, const MatrixProduct& tile) {
    for (std::int64_t row = 0; row < tile.rows; ++row) {
      float* const c = tile.c.from(row, 0).data;
      for (std::int64_t j = 0; j < tile.columns; ++j)
        c[j] = edge[row * kColumns + j] + (tile.accumulates ? c[j] : 0);
    }
  }
};

}  // namespace

bool suits_packing(const MatrixProduct& product) {
  constexpr std::int64_t kThick = 64;
  constexpr std::int64_t kDeepest = 1 << 16;  // Beyond, the blocks' sums need double precision.
  return std::min({product.rows, product.columns, 4 * product.depth}) >= kThick &&
         product.depth <= kDeepest;
}

void multiply_packed(const MatrixProduct& product, VectorWidth width) {
  thread_local const auto packed = std::make_unique<Packed>();
  if (width == VectorWidth::bits128) return PackedProduct<4, 6, 2>::run(product, *packed);
  if (width == VectorWidth::bits256)
    return vectorized([&] { PackedProduct<8, 6, 2>::run(product, *packed); });
  widely_vectorized([&] { PackedProduct<16, 12, 2>::run(product, *packed); });
}

}  // namespace ooc::kernels::cpu
