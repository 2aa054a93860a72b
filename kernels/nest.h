// The loops of a launch, in their simplest form. Every backend's launchers start from it, so none
// of them knows what an axis means or which layout an operand has.
#pragma once

#include <span>

#include "kernels/operands.h"

namespace ooc::kernels {

inline constexpr std::size_t kMostArrays = 10;

using Offsets = std::array<std::int64_t, kMostArrays>;  ///< By array, in elements.

struct Loop {
  std::int64_t size = 1;
  Offsets strides{};
};

/// Innermost first.
class Loops {
 public:
  void add_outer(const Loop& loop) { loops_.at(count_++) = loop; }
  void add_inner(const Loop& loop);
  /// Removes the innermost. With none, it returns a loop of size 1.
  Loop take_inner();

  [[nodiscard]] std::span<const Loop> all() const { return {loops_.data(), count_}; }
  [[nodiscard]] std::int64_t size() const;
  [[nodiscard]] Offsets offsets_at(std::int64_t index) const;

 private:
  std::array<Loop, kMostAxes> loops_;
  std::size_t count_ = 0;
};

/// Axes are ordered as one operand lies in memory, and neighbours that all operands cross evenly
/// are merged.
struct Nest {
  std::array<Array, kMostArrays> arrays;
  std::size_t array_count = 0;

  Loops planes;  ///< Along which a parameter or a reduction's result moves.
  Loops rows;    ///< Along which none does.
  Loop columns;  ///< The innermost axis, of either kind.

  /// In the order of the last operand.
  static Nest of_map(const AxisSizes& sizes, std::span<const Array> operands);
  /// In the order of the first operand. The results are one more array, the last.
  static Nest of_reduction(const AxisSizes& sizes, std::span<const Array> operands,
                           const Results& results);

  /// Whether a parameter or the results move along the loop.
  [[nodiscard]] bool moves_parameter(const Loop& loop) const;
  /// Whether the first `operands` arrays can be loaded and stored as aligned vectors of this many
  /// columns.
  [[nodiscard]] bool suits_vectors(int width, std::size_t operands) const;
};

}  // namespace ooc::kernels
