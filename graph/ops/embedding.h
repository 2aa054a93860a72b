// A table has its rows along n. Ids are of type i32, and have one channel.
#pragma once

#include <climits>

#include "graph/autodiff.h"

namespace ooc {

/// The loops run along the axes of y, and the depth loop along the table's rows.
template <class Derived>
class TableOp : public NamedOp<Derived> {
 public:
  [[nodiscard]] Traits traits() const final { return {.adjacent_channels = true}; }
  [[nodiscard]] LoopNest loops(Shapes shapes) const final {
    LoopNest nest = LoopNest::over(shapes[3 - Derived::kTable], shapes[Derived::kTable].n);
    std::swap(nest.cuts[Axis::c], nest.cuts[kDepthLoop]);  // Whole rows are one run of bytes.
    return nest;
  }
  [[nodiscard]] Box region(Shapes shapes, std::size_t operand, const Work& work) const final {
    if (operand != Derived::kTable) return Op::region(shapes, operand, work);
    return {work[kDepthLoop], {0, 1}, {0, 1}, work[Axis::c]};
  }
};

/// (ids, dy) -> the table's gradient. Each row adds its terms in the order of the ids.
struct EmbeddingGradient final : TableOp<EmbeddingGradient> {
  static constexpr std::string_view kName = "embedding_gradient";
  static constexpr std::size_t kTable = 2;
  explicit EmbeddingGradient(int fixed_row) : fixed_row(fixed_row) {}

  int fixed_row;
};

/// (ids, table) -> y, the row of each id. An id that has no row gives zeros if it is `allowed`, and
/// else NaN.
struct Embedding final : TableOp<Embedding> {
  static constexpr std::string_view kName = "embedding";
  static constexpr std::size_t kTable = 1;
  explicit Embedding(int fixed_row, Range allowed = {INT_MIN, INT_MAX})
      : fixed_row(fixed_row), allowed(allowed) {}
  void differentiate(Backward& backward) const override {
    backward.give(1, EmbeddingGradient(fixed_row), {backward.input(0), backward.output_gradient()});
  }

  int fixed_row;  ///< It gets no gradient. -1 for none.
  Range allowed;
};

}  // namespace ooc
