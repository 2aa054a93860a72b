#pragma once

#include "graph/op.h"
#include "graph/ops/window.h"

namespace ooc {

struct PoolGeometry {
  Window rows, columns;
  Range counted_rows, counted_columns;  ///< Of x and perhaps its padding: what an average counts.

  /// What the average of the window at (row, column) divides by.
  [[nodiscard]] constexpr int divisor(int row, int column) const {
    return rows.x_under({row, row + 1}).within(counted_rows).size() *
           columns.x_under({column, column + 1}).within(counted_columns).size();
  }
};

/// (x) -> one value per window.
struct Pool final : NamedOp<Pool> {
  static constexpr std::string_view kName = "pool";
  enum class Kind {
    average,
    maximum,
    winner,  ///< The number of the first tap that holds the maximum, counted row by row.
  };

  Pool(Kind kind, PoolGeometry geometry) : kind(kind), geometry(geometry) {}
  [[nodiscard]] Traits traits() const override { return {.recomputable = kind == Kind::winner}; }
  [[nodiscard]] Box region(Shapes shapes, std::size_t operand, const Work& work) const override;
  void differentiate(Backward& backward) const override;

  Kind kind;
  PoolGeometry geometry;
};

/// (dy) -> dx for an average, and (dy, winners) -> dx for a maximum.
struct PoolGradient final : NamedOp<PoolGradient> {
  static constexpr std::string_view kName = "pool_gradient";
  explicit PoolGradient(PoolGeometry geometry) : geometry(geometry) {}
  [[nodiscard]] Traits traits() const override { return {.recomputable = true}; }
  [[nodiscard]] Box region(Shapes shapes, std::size_t operand, const Work& work) const override;

  PoolGeometry geometry;
};

}  // namespace ooc
