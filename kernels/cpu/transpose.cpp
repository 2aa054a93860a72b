#include <array>
#include <cstring>

#include "kernels/cpu/panels.h"
#include "kernels/cpu/parallel.h"

namespace ooc::kernels::cpu {
namespace {

constexpr int kSide = 8;

struct Eight {
  float lanes [[gnu::vector_size(kSide * sizeof(float))]];
};

/// In registers, by three rounds of shuffles.
inline void transpose_square(const float* from, std::int64_t from_pitch, float* to,
                             std::int64_t to_pitch, bool adds) {
  std::array<Eight, kSide> x;
  std::array<Eight, kSide> y;
#pragma GCC unroll 8
  for (int i = 0; i < kSide; ++i) std::memcpy(&x[i].lanes, from + i * from_pitch, sizeof(Eight));
#pragma GCC unroll 4
  for (int i = 0; i < kSide; i += 2) {
    y[i].lanes = __builtin_shufflevector(x[i].lanes, x[i + 1].lanes, 0, 8, 1, 9, 4, 12, 5, 13);
    y[i + 1].lanes =
        __builtin_shufflevector(x[i].lanes, x[i + 1].lanes, 2, 10, 3, 11, 6, 14, 7, 15);
  }
#pragma GCC unroll 4
  for (int pair = 0; pair < 4; ++pair) {
    const int i = pair / 2 * 4 + pair % 2;
    x[2 * pair].lanes =
        __builtin_shufflevector(y[i].lanes, y[i + 2].lanes, 0, 1, 8, 9, 4, 5, 12, 13);
    x[2 * pair + 1].lanes =
        __builtin_shufflevector(y[i].lanes, y[i + 2].lanes, 2, 3, 10, 11, 6, 7, 14, 15);
  }
#pragma GCC unroll 4
  for (int i = 0; i < 4; ++i) {
    y[i].lanes = __builtin_shufflevector(x[i].lanes, x[i + 4].lanes, 0, 1, 2, 3, 8, 9, 10, 11);
    y[i + 4].lanes =
        __builtin_shufflevector(x[i].lanes, x[i + 4].lanes, 4, 5, 6, 7, 12, 13, 14, 15);
  }
#pragma GCC unroll 8
  for (int i = 0; i < kSide; ++i) {
    if (adds) {
      std::memcpy(&x[i].lanes, to + i * to_pitch, sizeof(Eight));
      y[i].lanes += x[i].lanes;
    }
    std::memcpy(to + i * to_pitch, &y[i].lanes, sizeof(Eight));
  }
}

}  // namespace

void copy_transposed(Matrix from, std::int64_t rows, std::int64_t columns, Matrix to, bool adds) {
  const std::int64_t square_rows = rows / kSide * kSide;
  const std::int64_t square_columns = columns / kSide * kSide;
  vectorized([&] {
    for (std::int64_t i = 0; i < square_rows; i += kSide) {
      for (std::int64_t j = 0; j < square_columns; j += kSide)
        transpose_square(from.data + i * from.pitch + j, from.pitch, to.data + j * to.pitch + i,
                         to.pitch, adds);
    }
  });
  for (std::int64_t i = square_columns == columns ? square_rows : 0; i < rows; ++i) {
    for (std::int64_t j = i < square_rows ? square_columns : 0; j < columns; ++j) {
      float& result = to.data[j * to.pitch + i];
      result = from.data[i * from.pitch + j] + (adds ? result : 0);
    }
  }
}

}  // namespace ooc::kernels::cpu
