#pragma once

#include <cstdint>

namespace ooc::kernels {

/// A row-major matrix. If `transposed`, it stands for the transpose of what is in memory.
struct Matrix {
  float* data = nullptr;
  std::int64_t pitch = 0;  ///< Elements from one row in memory to the next.
  bool transposed = false;

  [[nodiscard]] Matrix transpose() const { return {data, pitch, !transposed}; }
  [[nodiscard]] Matrix from(std::int64_t row, std::int64_t column) const {
    return {data + (transposed ? column * pitch + row : row * pitch + column), pitch, transposed};
  }
};

/// c = a * b, or c += a * b, where a is rows x depth, b is depth x columns, and c is not
/// transposed.
struct MatrixProduct {
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  std::int64_t depth = 0;
  Matrix a, b, c;
  bool accumulates = false;
};

/// The product, or its transpose if that is what the result's memory holds.
inline MatrixProduct upright(const MatrixProduct& p) {
  if (!p.c.transposed) return p;
  return {p.columns,       p.rows,          p.depth,      p.b.transpose(),
          p.a.transpose(), p.c.transpose(), p.accumulates};
}

}  // namespace ooc::kernels
