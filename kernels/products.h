// A MatMul launch as a batch of plain matrix products.
#pragma once

#include <vector>

#include "graph/ops/matmul.h"
#include "kernels/call.h"
#include "kernels/matrix.h"

namespace ooc::kernels {

/// Repeats a product, with each of its matrices a, b and c moved by a stride.
struct Repeat {
  std::int64_t count = 1;
  std::array<std::int64_t, 3> strides{};
};

struct Products {
  MatrixProduct first;
  std::vector<Repeat> batches;  ///< Each has a result of its own. The longest is first.
  std::vector<Repeat> terms;    ///< These add up to one result.

  /// If so, a and b hold bf16. Their pointers here still step by floats, so see `factor_address`.
  bool has_bf16_factors = false;

  /// Merges into the matrices whichever loops it can, so that they are few and large.
  static Products of(const MatMul& op, const Call& call);

  [[nodiscard]] static std::int64_t count(std::span<const Repeat> repeats);
  /// A term after the first accumulates.
  [[nodiscard]] MatrixProduct at(std::int64_t batch, std::int64_t term) const;
  /// Where a factor of a product from `at` lies, given the same factor of `first`.
  [[nodiscard]] const void* factor_address(const Matrix& factor, const Matrix& of_first) const {
    return reinterpret_cast<const std::byte*>(of_first.data) +
           (factor.data - of_first.data) * (has_bf16_factors ? 2 : 4);
  }
};

}  // namespace ooc::kernels
