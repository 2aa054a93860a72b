#pragma once

#include "graph/ops/normalization.h"
#include "graph/ops/window.h"

namespace ooc {

struct PoolGeometry {
  Window rows, columns;
  Range counted_rows, counted_columns;  ///< Of x and perhaps its padding: what an average counts.
  /// What `rows` slides along. A volume is pooled in each plane, and then along `Axis::d`.
  int rows_axis = Axis::h;

  /// What the average of the window at (row, column) divides by.
  [[nodiscard]] constexpr int divisor(int row, int column) const {
    return rows.x_under({row, row + 1}).within(counted_rows).size() *
           columns.x_under({column, column + 1}).within(counted_columns).size();
  }
};

/// (x) -> one value per window. With a `norm`, it takes the inputs of Normalize and pools its
/// result.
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
  [[nodiscard]] std::shared_ptr<const Op> absorbing(const Op& producer,
                                                    std::size_t input) const override;
  void differentiate(Backward& backward) const override;

  Kind kind;
  PoolGeometry geometry;
  std::optional<NormForm> norm;
};

/// (dy) -> dx for an average, and (dy, winners) -> dx for a maximum. If it `adds`, one more
/// input is added to dx.
struct PoolGradient final : NamedOp<PoolGradient> {
  static constexpr std::string_view kName = "pool_gradient";
  PoolGradient(PoolGeometry geometry, bool has_winners, bool adds = false)
      : geometry(geometry), has_winners(has_winners), adds(adds) {}
  [[nodiscard]] Traits traits() const override { return {.recomputable = true}; }
  [[nodiscard]] Box region(Shapes shapes, std::size_t operand, const Work& work) const override;
  [[nodiscard]] bool works_in_place(std::size_t input) const override {
    return input == windowed_inputs();
  }
  [[nodiscard]] std::shared_ptr<const Op> with_addend() const override;
  [[nodiscard]] std::size_t windowed_inputs() const { return has_winners ? 2 : 1; }

  PoolGeometry geometry;
  bool has_winners;
  bool adds;
};

}  // namespace ooc
