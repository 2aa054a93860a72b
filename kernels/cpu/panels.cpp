#include "kernels/cpu/panels.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "kernels/cpu/parallel.h"

namespace ooc::kernels::cpu {
namespace {

/// The part of c that stays in registers: kRows rows of kPanels panels.
template <int kLanes, int kRows, int kPanels>
class RegisterBlock {
 public:
  static void multiply(const MatrixProduct& block, std::int64_t panel_stride) {
    const std::int64_t a_down = block.a.transposed ? 1 : block.a.pitch;
    const std::int64_t a_across = block.a.transposed ? block.a.pitch : 1;
    const float* a = block.a.data;
    const float* b = block.b.data;
    std::array<Row, kRows> sums{};
#pragma GCC unroll 2
    for (std::int64_t left = block.depth; left > 0; --left, a += a_across, b += block.b.pitch) {
      Row factors;
#pragma GCC unroll 16
      for (int v = 0; v < kVectors; ++v) {
        const int column = v * kLanes;
        factors[v] = load(b + column / kPanelColumns * panel_stride + column % kPanelColumns);
      }
#pragma GCC unroll 16
      for (int row = 0; row < kRows; ++row) {
#pragma GCC unroll 16
        for (int v = 0; v < kVectors; ++v) sums[row][v].lanes += a[row * a_down] * factors[v].lanes;
      }
    }
#pragma GCC unroll 16
    for (int row = 0; row < kRows; ++row) {
#pragma GCC unroll 16
      for (int v = 0; v < kVectors; ++v) {
        store(sums[row][v], block.c.data + row * block.c.pitch + v * kLanes,
              block.columns - v * kLanes, block.accumulates);
      }
    }
  }

 private:
  static constexpr int kVectors = kPanels * kPanelColumns / kLanes;
  struct Vector {
    float lanes [[gnu::vector_size(kLanes * sizeof(float))]];
  };
  using Row = std::array<Vector, kVectors>;

  static Vector load(const float* source) {
    Vector vector;
    std::memcpy(&vector.lanes, source, sizeof vector);
    return vector;
  }

  static void store(Vector sum, float* target, std::int64_t columns, bool accumulates) {
    if (columns >= kLanes) [[likely]] {
      if (accumulates) sum.lanes += load(target).lanes;
      std::memcpy(target, &sum.lanes, sizeof sum);
      return;
    }
    std::array<float, kLanes> values;
    std::memcpy(values.data(), &sum.lanes, sizeof sum);
    for (int i = 0; i < columns; ++i) target[i] = accumulates ? target[i] + values[i] : values[i];
  }
};

/// Takes blocks of kRows rows for as long as it can, and then a smaller one.
template <int kLanes, int kRows, int kPanels>
void multiply_rows(MatrixProduct strip, std::int64_t panel_stride) {
  for (; strip.rows >= kRows; strip.rows -= kRows) {
    RegisterBlock<kLanes, kRows, kPanels>::multiply(strip, panel_stride);
    strip.a = strip.a.from(kRows, 0);
    strip.c = strip.c.from(kRows, 0);
  }
  if constexpr (kRows > 1) multiply_rows<kLanes, kRows - 1, kPanels>(strip, panel_stride);
}

/// The same for the panels.
template <int kLanes, int kRows, int kPanels>
void multiply_columns(MatrixProduct part, std::int64_t panel_stride) {
  for (; part.columns > (kPanels - 1) * kPanelColumns; part.columns -= kPanels * kPanelColumns) {
    multiply_rows<kLanes, kRows, kPanels>(part, panel_stride);
    part.b.data += kPanels * panel_stride;
    part.c.data += kPanels * kPanelColumns;
  }
  if constexpr (kPanels > 1) multiply_columns<kLanes, kRows, kPanels / 2>(part, panel_stride);
}

/// A part of a panel stays in the first cache, and a part of a in the second.
template <int kLanes, int kRows, int kPanels>
void multiply_in_parts(const MatrixProduct& product, std::int64_t panel_stride) {
  constexpr std::int64_t kDepth = 256;
  constexpr std::int64_t kHeight = 192;
  for (std::int64_t k = 0; k < product.depth; k += kDepth) {
    for (std::int64_t row = 0; row < product.rows; row += kHeight) {
      multiply_columns<kLanes, kRows, kPanels>(
          {std::min(kHeight, product.rows - row), product.columns,
           std::min(kDepth, product.depth - k), product.a.from(row, k), product.b.from(k, 0),
           product.c.from(row, 0), product.accumulates || k > 0},
          panel_stride);
    }
  }
}

}  // namespace

VectorWidth best_vector_width() {
#ifdef __x86_64__
  if (has_avx512()) return VectorWidth::bits512;
  if (has_avx2()) return VectorWidth::bits256;
#endif
  return VectorWidth::bits128;
}

void multiply_panels(const MatrixProduct& product, std::int64_t panel_stride, VectorWidth width) {
  if (width == VectorWidth::bits128) return multiply_in_parts<4, 3, 1>(product, panel_stride);
  if (width == VectorWidth::bits256) {
    return vectorized([&] { multiply_in_parts<8, 6, 1>(product, panel_stride); });
  }
  const auto widest = [&] { multiply_in_parts<16, 6, 4>(product, panel_stride); };
#ifdef __x86_64__
  if (best_vector_width() == width) return run_with_avx512(widest);
#endif
  widest();
}

}  // namespace ooc::kernels::cpu
